"""Reads a records folder at random, on disk or in a bucket."""

import collections
import contextlib
import functools
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from etils import epath

from vlc_jax.errors import InputError
from vlc_jax.files import (
    BUCKET_REQUESTS,
    exists,
    explained,
    is_remote,
    open_bucket,
    read_bytes,
    read_json,
)
from vlc_jax.records import tfrecord
from vlc_jax.records.examples import Record
from vlc_jax.records.schema import (
    ALL_IMAGES,
    FORMAT_VERSION,
    MANIFEST,
    SHARD_SIZES,
    Manifest,
    VocabularyFile,
    shard_name,
)
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.scoring import check_answered

READ_AHEAD = 64  # Records, and so at most as many open files.


class Versioned(msgspec.Struct):
    format_version: int


def check_version(manifest: epath.Path, newest: int) -> None:
    version = read_json(manifest, Versioned).format_version
    if version > newest:
        raise InputError(f"{manifest} has format {version}. Upgrade vlc-jax: it reads {newest}.")


class Records:
    def __init__(self, folder: epath.PathLike) -> None:
        self.folder = epath.Path(folder)
        if not exists(self.folder / MANIFEST):
            raise InputError(f"{folder} holds no records. Make them with `vlc-jax prepare`.")
        check_version(self.folder / MANIFEST, FORMAT_VERSION)
        self.manifest = read_json(self.folder / MANIFEST, Manifest)

    @functools.cached_property
    def vocabulary(self) -> VocabularyFile:
        return self._read_json("vocabulary.json", VocabularyFile)

    @functools.cached_property
    def embeddings(self) -> dict[str, np.ndarray]:
        """Of the "empty" string and, where there are choices, of the "answers"."""
        return self.read_arrays("index/embeddings.safetensors")

    @functools.cached_property
    def images(self) -> Table:
        return self._table("images", [ALL_IMAGES])

    @functools.cached_property
    def image_names(self) -> list[tuple[str, str]]:
        """Each image's name and the digest of its file."""
        return self._read_json("index/images.json", list[tuple[str, str]])

    def images_of(self, *splits: str) -> list[tuple[str, str]]:
        return [self.image_names[at] for at in np.unique(self.examples(*splits).index["image"])]

    def examples(self, *splits: str) -> Table:
        return self._table("questions", [self._known(split) for split in splits])

    def questions(self, *splits: str) -> list[Question]:
        """The same questions as `examples`, with what scoring needs and without the arrays."""
        names = [f"index/questions-{self._known(split)}.json" for split in splits]
        return [question for name in names for question in self._read_json(name, list[Question])]

    def check_answered(self, split: str) -> None:
        check_answered(self.questions(split), f"The {split} split of {self.folder}")

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        return safetensors.numpy.load(self._read(name))

    def _read_json[T](self, name: str, schema: type[T]) -> T:
        return msgspec.json.decode(self._read(name), type=schema)

    def _read(self, name: str) -> bytes:
        checksum = tfrecord.checksum(content := read_bytes(self.folder / name))
        if self.manifest.checksums.get(name, checksum) != checksum:
            raise InputError(
                f"{self.folder / name} is damaged, or is not the one that {MANIFEST} describes. "
                "Copy or prepare the records again."
            )
        return content

    def _table(self, name: str, splits: Sequence[str]) -> Table:
        return (BucketTable if is_remote(self.folder) else Table)(self, name, splits)

    def _known(self, split: str) -> str:
        if split not in self.manifest.splits:
            found = ", ".join(self.manifest.splits)
            raise InputError(f"{self.folder} has no split '{split}'. It has: {found}.")
        return split


class Table:
    """The records of one or more splits, by position. Several threads may read at once."""

    # The system reads ahead, so further threads would only fight over the interpreter.
    threads = 1

    def __init__(self, records: Records, name: str, splits: Sequence[str]) -> None:
        self._folder, self._name, self._widths = str(records.folder), name, records.manifest.widths
        indexes = [records.read_arrays(f"index/{name}-{split}.safetensors") for split in splits]
        self.index = {key: np.concatenate([one[key] for one in indexes]) for key in indexes[0]}
        # A record ends where the next starts. After a shard's last, that is 0, meaning the end.
        self._ends = np.roll(self.index["offset"], -1)
        self._shards: list[str] = []  # Of each record.
        for split, index in zip(splits, indexes, strict=True):
            count, size = len(index["offset"]), SHARD_SIZES[name]
            for first in range(0, count, size):
                shard = shard_name(name, split, first // size, count)
                self._shards += [shard] * min(size, count - first)

    def __len__(self) -> int:
        return len(self._shards)

    def __getitem__(self, position: int) -> Record:
        (record,) = self.read([position])
        return record

    def read(self, positions: Iterable[int]) -> Iterator[Record]:
        for some in itertools.batched(positions, READ_AHEAD, strict=False):
            yield from self._read_together(some)

    def _read_together(self, positions: Sequence[int]) -> Iterator[Record]:
        places = [(self._path(at), self._offset(at), int(self._ends[at])) for at in positions]
        with contextlib.ExitStack() as stack:
            paths = {path for path, _, _ in places}
            files = {path: stack.enter_context(io.FileIO(path)) for path in paths}
            # Announced first, the reads from a cold disk or a network overlap.
            if hasattr(os, "posix_fadvise"):
                for path, start, end in places:
                    length = max(0, end - start)
                    os.posix_fadvise(files[path].fileno(), start, length, os.POSIX_FADV_WILLNEED)
            for path, start, _ in places:
                payload = tfrecord.read_record(files[path], path, start)
                yield Record(self._name, payload, self._widths)

    def _path(self, position: int) -> str:
        return f"{self._folder}/{self._shards[position]}"

    def _offset(self, position: int) -> int:
        return int(self.index["offset"][position])


class BucketTable(Table):
    """Hides a bucket's latency: one request a record, for just its bytes, and many at once."""

    # Enough for the reads of several batches to share one wait.
    threads = 4

    def __init__(self, records: Records, name: str, splits: Sequence[str]) -> None:
        super().__init__(records, name, splits)
        self._bucket = open_bucket(records.folder)

    def read(self, positions: Iterable[int]) -> Iterator[Record]:
        """The requests start with the call, so that reads of two tables can overlap."""
        requests = map(self._request, positions)
        pending = collections.deque(itertools.islice(requests, BUCKET_REQUESTS))

        def records() -> Iterator[Record]:
            while pending:
                yield self._receive(*pending.popleft())
                pending.extend(itertools.islice(requests, 1))

        return records()

    def _request(self, position: int) -> tuple[int, Any]:
        span = slice(self._offset(position), int(self._ends[position]) or None)
        return position, self._bucket.read(self._shards[position], byte_range=span)

    def _receive(self, position: int, request: Any) -> Record:
        path, offset = self._path(position), self._offset(position)
        with explained(f"{path}: cannot read the record at byte {offset}"):
            reply = request.result()
        if reply.state == "missing":
            raise InputError(f"{path} is missing.")
        payload = tfrecord.next_record(io.BytesIO(reply.value), path, offset)
        return Record(self._name, payload, self._widths)
