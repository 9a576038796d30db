"""One image or question as a `tf.train.Example`: its features, and how they are encoded."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from vlc_jax.records.schema import IMAGE_SIDE, Widths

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
