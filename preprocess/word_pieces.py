"""BERT's word pieces for questions and answers."""

from collections.abc import Sequence

import numpy as np
from transformers import AutoTokenizer

from preprocess.context import Context
from vlc_jax.config import settings
from vlc_jax.config.bert import bert_config
from vlc_jax.errors import InputError, some_of
from vlc_jax.files import digest
from vlc_jax.records.schema import MOST_WORD_PIECES, SpecialTokens
from vlc_jax.vqa.mirror import mirror_words
from vlc_jax.vqa.questions import Question

# A few odd questions must not stop a large data set, but a language that BERT cannot spell must.
MOST_UNREADABLE = 0.01


class WordPieces:
    def __init__(self, context: Context) -> None:
        bert = context.find(context.config.text.bert, "text.bert")
        if isinstance(context.config.model, settings.VLCBert):
            bert_config(bert.source)  # Training would refuse another architecture, hours later.
        # A question that spells out "[MASK]" is text like any other.
        tokenizer = AutoTokenizer.from_pretrained(bert.source, split_special_tokens=True)
        self._name, self._tokenizer = context.config.text.bert, tokenizer
        self.count = len(tokenizer)
        self.special = SpecialTokens(
            tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id
        )
        self.description = f"{self.count} word pieces, {digest(tokenizer.get_vocab())[:8]}"

    def check(self, questions: Sequence[Question], source: object) -> None:
        if long := [f"{q.id} ({fault})" for q in questions if (fault := self._excess(q.text))]:
            raise InputError(f"{source} has unusable questions: {some_of(long)}.")
        unreadable = [question.id for question in questions if self._is_unreadable(question.text)]
        if len(unreadable) > MOST_UNREADABLE * len(questions):
            raise InputError(
                f"{source} has questions in a script that {self._name} cannot read: "
                f"{some_of(unreadable)}. Name multilingual models in text.bert and text.embedder."
            )

    def fault_of(self, text: str) -> str | None:
        if excess := self._excess(text):
            return excess
        if self._is_unreadable(text):
            return f"is in a script that {self._name} cannot read"
        return None

    def of_question(self, text: str) -> np.ndarray:
        """Two columns: as asked, and as it reads when the image is mirrored."""
        plain, swapped = self._pieces(text), mirror_words(text)
        mirrored = plain if swapped == text else self._pieces(swapped)
        return np.array([plain, mirrored if len(mirrored) == len(plain) else plain], np.int32).T

    def of_answer(self, answer: str) -> list[int]:
        return self._pieces(answer) or [self._tokenizer.unk_token_id]

    def _excess(self, text: str) -> str | None:
        # A word piece takes at least a byte, so most questions need no tokenising.
        count = len(self._pieces(text)) if len(text.encode()) > MOST_WORD_PIECES else 0
        if count > MOST_WORD_PIECES:
            return f"has {count} word pieces, and the limit is {MOST_WORD_PIECES}"
        return None

    def _is_unreadable(self, text: str) -> bool:
        """Whether [UNK] makes up half or more, so that different questions would look alike."""
        if text.isascii():
            return False
        pieces = self._pieces(text)
        return 2 * pieces.count(self._tokenizer.unk_token_id) >= len(pieces)

    def _pieces(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
