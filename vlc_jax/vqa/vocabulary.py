"""The answers that a model chooses from, and its training targets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from vlc_jax.errors import InputError
from vlc_jax.files import read_json, read_text
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.scoring import CROWD

UNKNOWN = "<unk>"
MOST_ANSWERS = 200_000


def read_vocabulary(path: Path) -> list[str]:
    """Reads a JSON list, or one answer a line."""
    if path.suffix.lower() == ".json":
        answers = read_json(path, list[str])
    else:
        # An empty line inside the list keeps its place: VQA's usual list has the empty answer.
        answers = [line.strip() for line in read_text(path).rstrip().splitlines()]
    if not answers:
        raise InputError(f"{path} lists no answers.")
    return answers


def build_vocabulary(
    training: Iterable[Question], min_count: int | None = None, size: int | None = None
) -> list[str]:
    """The commonest training answers, ties in alphabetical order."""
    counts = Counter(answer for question in training for answer in question.answers)
    del counts[UNKNOWN]
    ranked = sorted(counts, key=lambda answer: (-counts[answer], answer))
    kept = [answer for answer in ranked if counts[answer] >= (min_count or 1)][:size]
    if len(kept) > MOST_ANSWERS:
        raise InputError(
            f"The training split has {len(kept):,} different answers, and the limit is "
            f"{MOST_ANSWERS:,}. Set vocabulary.size."
        )
    return [UNKNOWN, *kept]


def soft_targets(answers: Sequence[str]) -> dict[str, float]:
    """0.3, 0.6, 0.9 or 1 for an answer that one, two, three or more people gave."""
    credit = 0.3 if len(answers) >= CROWD else 1.0
    given = Counter(answers)
    return {answer: min(1.0, credit * given[answer]) for answer in given if answer != UNKNOWN}
