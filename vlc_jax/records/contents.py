"""Everything that goes into records, whether they are then written or read from memory."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vlc_jax.config.settings import KEPT_INFERENCES, PREPARING, Config
from vlc_jax.records.schema import (
    FORMAT_VERSION,
    Manifest,
    SpecialTokens,
    SplitSummary,
    VocabularyFile,
    Widths,
)
from vlc_jax.vqa import bounds
from vlc_jax.vqa.questions import Question


@dataclasses.dataclass
class Contents:
    config: Config
    inputs: dict[str, str]
    widths: Widths
    special_tokens: SpecialTokens
    vocabulary: VocabularyFile
    splits: Mapping[str, Sequence[Question]]
    # Each image's name and the digest of its file. Questions point into this order.
    images: dict[str, str]
    # These make one record at a time, with the features in schema.py.
    image_record: Callable[[str], dict[str, Any]]
    question_record: Callable[[Question], dict[str, Any]]
    embeddings: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    selector: Path | None = None

    def manifest(self, fingerprint: str) -> Manifest:
        return Manifest(
            format_version=FORMAT_VERSION,
            fingerprint=fingerprint,
            dataset=self.config.dataset,
            inputs=self.inputs,
            settings=preparing_settings(self.config),
            widths=self.widths,
            special_tokens=self.special_tokens,
            splits={split: self._summary(split) for split in self.splits},
            images=len(self.images),
            notes=self.notes,
        )

    def _summary(self, split: str) -> SplitSummary:
        dataset, questions = self.config.dataset, self.splits[split]
        if split == "train" or not questions[0].answers:
            return SplitSummary(len(questions))
        return SplitSummary(
            len(questions),
            bounds.reachable(dataset, self.vocabulary.answers, questions),
            bounds.question_only(dataset, self.splits.get("train", []), questions),
        )


def preparing_settings(config: Config) -> dict[str, Any]:
    return {key: msgspec.to_builtins(getattr(config, key)) for key in PREPARING}


def index_row(table: str, record: Any) -> dict[str, int]:
    """What batches are planned from, without reading the record."""
    if table == "images":
        return {"regions": len(record["boxes"]) if "boxes" in record else 0}
    mentions = record["mentions_answer"]
    return {
        "image": record["image"],
        "word_pieces": len(record["word_pieces"]),
        "first_mention": mentions.index(1) if 1 in mentions else KEPT_INFERENCES,
    }


def index_columns(rows: Sequence[dict[str, int]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows], np.int64) for name in rows[0]}
