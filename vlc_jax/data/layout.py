"""Turns examples into VLC-BERT's tokens, a whole batch at once to spare NumPy calls."""

from collections.abc import Sequence

import numpy as np

from vlc_jax.models.vlc_bert import Role, TokenType
from vlc_jax.records.schema import SpecialTokens

QUESTION, REGIONS = 1, -2  # The two runs whose lengths vary.


class Layout:
    """An example is a fixed series of runs. The tokens of a run have one type and one role."""

    def __init__(self, special: SpecialTokens, fused: bool) -> None:
        commonsense = [
            (0, TokenType.COMMONSENSE, Role.FUSED),
            (special.sep, TokenType.COMMONSENSE, Role.WORD),
        ]
        self.runs = np.array(
            [
                (special.cls, TokenType.QUESTION, Role.WORD),
                (0, TokenType.QUESTION, Role.WORD),
                (special.sep, TokenType.QUESTION, Role.WORD),
                *(commonsense if fused else []),
                (special.mask, TokenType.ANSWER, Role.WORD),
                (special.sep, TokenType.ANSWER, Role.WORD),
                (0, TokenType.IMAGE, Role.REGION),
                (0, TokenType.IMAGE, Role.END),
            ]
        )

    def text_lengths(self, word_pieces: np.ndarray) -> np.ndarray:
        """The tokens before the regions. The last two of them are [MASK] [SEP]."""
        return word_pieces + len(self.runs) - 3

    def tokens(self, questions: Sequence[np.ndarray], regions: np.ndarray) -> dict[str, np.ndarray]:
        """Each token's fields, one example after another."""
        lengths = np.ones((len(questions), len(self.runs)), int)
        lengths[:, QUESTION], lengths[:, REGIONS] = [*map(len, questions)], regions
        example, run = np.indices(lengths.shape).reshape(2, -1).repeat(lengths.ravel(), axis=1)
        word, token_type, role = self.runs[run].T
        word[run == QUESTION] = np.concatenate(questions)
        text_length = self.text_lengths(lengths[:, QUESTION])[example]
        position = np.minimum(ranges(0, lengths.sum(axis=1)), text_length) + (role == Role.END)
        return {"word": word, "token_type": token_type, "role": role, "position": position}


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, joined."""
    return np.arange(lengths.sum()) + np.repeat(starts + lengths - lengths.cumsum(), lengths)


def geometry(boxes: np.ndarray, sizes: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """From corners in pixels to centre and size, as fractions of each box's image."""
    first, last = boxes[:, :2], boxes[:, 2:]
    centre = (first + last) / 2
    centre[:, 0] = np.where(mirrored, sizes[:, 0] - 1 - centre[:, 0], centre[:, 0])
    return np.hstack([centre / sizes, (last - first) / sizes])
