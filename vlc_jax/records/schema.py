"""What the records hold. docs/records.md describes the same for people."""

import math
from typing import Any

import msgspec

FORMAT_VERSION = 1
MANIFEST = "records.json"
SELECTOR = "selector"  # The folder of the fine-tuned selector, in records and in runs.
BY_WEIGHTS = "by_weights"  # The note that repeats `inputs` with local models' digests for names.
SHARD_SIZES = {"images": 1024, "questions": 4096}
ALL_IMAGES = "train"  # TFDS wants a split name, and reserves "all".
IMAGE_SIDE = 224
MOST_REGIONS = 500
MOST_WORD_PIECES = 256


class SpecialTokens(msgspec.Struct, frozen=True):
    cls: int
    sep: int
    mask: int


class Widths(msgspec.Struct, frozen=True):
    """The sizes that a model takes from its records; 0 for what they lack."""

    word_pieces: int
    features: int
    embedding: int


class SplitSummary(msgspec.Struct, frozen=True, omit_defaults=True):
    questions: int
    # Percent, for splits with answers: see vqa/bounds.py.
    reachable: float | None = None
    question_only: float | None = None


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    # Changes whenever any record or the vocabulary does.
    fingerprint: str
    dataset: str
    # The models behind each kind of input; a run needs the same ones that it was trained with.
    inputs: dict[str, str]
    settings: dict[str, Any]
    widths: Widths
    special_tokens: SpecialTokens
    splits: dict[str, SplitSummary]
    images: int
    # What the stages measured or resolved, such as the decoding settings.
    notes: dict[str, Any]
    # Of the index and the vocabulary, by file. The shards carry their own.
    checksums: dict[str, int] = {}
    # The fingerprint without the questions that have no answers, and their images. No run learns
    # from those or is scored on them, so they may come and go.
    answered_fingerprint: str | None = None

    def matches(self, fingerprint: str | None) -> bool:
        """Whether a run that was trained on `fingerprint` finds all of that here, unchanged."""
        return fingerprint in (self.fingerprint, self.answered_fingerprint or self.fingerprint)


class VocabularyFile(msgspec.Struct, frozen=True):
    answers: list[str]
    word_pieces: list[list[int]]


def shard_name(table: str, split: str, shard: int, records: int) -> str:
    shards = math.ceil(records / SHARD_SIZES[table])
    return f"{table}/{table}-{split}.tfrecord-{shard:05}-of-{shards:05}"
