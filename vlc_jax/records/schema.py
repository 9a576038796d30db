"""What the records hold. docs/records.md describes the same for people."""

import functools
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

FORMAT_VERSION = 1
MANIFEST = "records.json"
SELECTOR = "selector"  # The folder of the fine-tuned selector, in records and in runs.
IMAGE_SIDE = 224
MOST_REGIONS = 500
MOST_WORD_PIECES = 256

# A feature is a kind of value, or the dtype of a matrix that is stored as raw bytes.
FEATURES: dict[str, dict[str, Any]] = {
    "images": {
        "name": "text",
        "boxes": np.float32,
        "size": "numbers",
        "features": np.float16,
        "pixels": "png",
    },
    "questions": {
        "id": "text",
        "text": "text",
        "image": "number",
        "answers": "texts",
        "word_pieces": np.int32,
        "embedding": np.float16,
        "choice_embeddings": np.float16,
        "tags": "texts",
        "phrase": "text",
        "inferences": "texts",
        "inference_embeddings": np.float16,
        "mentions_answer": "numbers",
    },
}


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


class VocabularyFile(msgspec.Struct, frozen=True):
    answers: list[str]
    word_pieces: list[list[int]]


def matrix_columns(name: str, widths: Widths) -> int:
    # Word pieces have two columns: as asked, and with "left" and "right" swapped.
    return {"boxes": 4, "word_pieces": 2, "features": widths.features}.get(name, widths.embedding)


def tfds_features(table: str, example: Mapping[str, Any], widths: Widths) -> Any:
    """Describes, for TFDS, the features that this example has."""
    from tensorflow_datasets import features

    def describe(name: str) -> Any:
        match FEATURES[table][name]:
            case "text":
                return features.Text()
            case "texts":
                return features.Sequence(features.Text())
            case "number":
                return features.Scalar(np.int64)
            case "numbers":
                return features.Sequence(features.Scalar(np.int64))
            case "png":
                return features.Image(shape=(IMAGE_SIDE, IMAGE_SIDE, 3), encoding_format="png")
            case dtype:
                shape = (None, matrix_columns(name, widths))
                return features.Tensor(shape=shape, dtype=dtype, encoding="bytes")

    return features.FeaturesDict({name: describe(name) for name in example})


def serialize(features: Any, example: Mapping[str, Any]) -> bytes:
    """Equal examples give equal bytes. TFDS alone orders the features anew in each process."""
    message = _example_class().FromString(features.serialize_example(example))
    return message.SerializeToString(deterministic=True)


class Record:
    """A serialised example that decodes only the features asked for: a batch needs few of them.

    A list that the record lacks reads as empty.
    """

    def __init__(self, table: str, payload: bytes, widths: Widths) -> None:
        self._kinds = FEATURES[table]
        self._features = _example_class().FromString(payload).features.feature
        self._widths = widths

    def __contains__(self, name: str) -> bool:
        return name in self._features

    def __getitem__(self, name: str) -> Any:
        feature = self._features[name]
        match self._kinds[name]:
            case "text":
                return feature.bytes_list.value[0].decode()
            case "texts":
                return [value.decode() for value in feature.bytes_list.value]
            case "number":
                return feature.int64_list.value[0]
            case "numbers":
                return list(feature.int64_list.value)
            case "png":
                return feature.bytes_list.value[0]
            case dtype:
                values = np.frombuffer(feature.bytes_list.value[0], dtype)
                return values.reshape(-1, matrix_columns(name, self._widths))


@functools.cache
def _example_class() -> Any:
    from tensorflow_datasets.proto import tf_example_pb2

    return tf_example_pb2.Example
