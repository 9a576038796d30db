"""Reads a records folder at random, on disk or in a bucket."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from etils import epath

from vlc_jax.errors import InputError
from vlc_jax.files import is_remote, read_json
from vlc_jax.records import tfrecord
from vlc_jax.records.schema import FORMAT_VERSION, MANIFEST, Manifest, Record, VocabularyFile
from vlc_jax.vqa.questions import Question

SHARD_SIZES = {"images": 1024, "questions": 4096}
ALL_IMAGES = "train"  # TFDS wants a split name, and reserves "all".


class Versioned(msgspec.Struct):
    format_version: int


def check_version(manifest: epath.Path, newest: int) -> None:
    version = read_json(manifest, Versioned).format_version
    if version > newest:
        raise InputError(f"{manifest} has format {version}. Upgrade vlc-jax: it reads {newest}.")


def shard_name(table: str, split: str, shard: int, records: int) -> str:
    shards = math.ceil(records / SHARD_SIZES[table])
    return f"{table}/{table}-{split}.tfrecord-{shard:05}-of-{shards:05}"


class Records:
    def __init__(self, folder: epath.PathLike) -> None:
        self.folder = epath.Path(folder)
        if not (self.folder / MANIFEST).exists():
            raise InputError(f"{folder} holds no records. Make them with `vlc-jax prepare`.")
        check_version(self.folder / MANIFEST, FORMAT_VERSION)
        self.manifest = read_json(self.folder / MANIFEST, Manifest)

    @functools.cached_property
    def vocabulary(self) -> VocabularyFile:
        return read_json(self.folder / "vocabulary.json", VocabularyFile)

    @functools.cached_property
    def embeddings(self) -> dict[str, np.ndarray]:
        """Of the "empty" string and, where there are choices, of the "answers"."""
        return self.read_arrays("index/embeddings.safetensors")

    @functools.cached_property
    def images(self) -> "Table":
        return Table(self, "images", [ALL_IMAGES])

    @functools.cached_property
    def image_names(self) -> list[tuple[str, str]]:
        """Each image's name and the digest of its file."""
        return read_json(self.folder / "index/images.json", list[tuple[str, str]])

    def images_of(self, *splits: str) -> list[tuple[str, str]]:
        return [self.image_names[at] for at in np.unique(self.examples(*splits).index["image"])]

    def examples(self, *splits: str) -> "Table":
        return Table(self, "questions", [self._known(split) for split in splits])

    def questions(self, *splits: str) -> list[Question]:
        """The same questions as `examples`, with what scoring needs and without the arrays."""
        files = [self.folder / f"index/questions-{self._known(split)}.json" for split in splits]
        return [question for file in files for question in read_json(file, list[Question])]

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        try:
            return safetensors.numpy.load((self.folder / name).read_bytes())
        except safetensors.SafetensorError as error:
            raise InputError(f"{self.folder / name} is damaged: {error}.") from error

    def _known(self, split: str) -> str:
        if split not in self.manifest.splits:
            found = ", ".join(self.manifest.splits)
            raise InputError(f"{self.folder} has no split '{split}'. It has: {found}.")
        return split


class Table:
    """The records of one or more splits, by position. Several threads may read at once."""

    def __init__(self, records: Records, name: str, splits: Sequence[str]) -> None:
        self._name, self._widths = name, records.manifest.widths
        indexes = [records.read_arrays(f"index/{name}-{split}.safetensors") for split in splits]
        self.index = {key: np.concatenate([one[key] for one in indexes]) for key in indexes[0]}
        # A bucket answers slowly but takes many requests at once. On a disk, threads only cost.
        self._map: Any = ThreadPoolExecutor(64).map if is_remote(records.folder) else map
        self._paths: list[epath.Path] = []
        for split, index in zip(splits, indexes, strict=True):
            count, size = len(index["offset"]), SHARD_SIZES[name]
            for first in range(0, count, size):
                path = records.folder / shard_name(name, split, first // size, count)
                self._paths += [path] * min(size, count - first)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, position: int) -> Record:
        path = self._paths[position]
        with path.open("rb") as file:
            payload = tfrecord.read_record(file, path, int(self.index["offset"][position]))
        return Record(self._name, payload, self._widths)

    def read(self, positions: Iterable[int]) -> Iterator[Record]:
        return self._map(self.__getitem__, positions)
