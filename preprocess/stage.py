"""A stage of preparation: a function of one item, computed in chunks and cached on disk.

A stage's folder is named after its settings, and each result after its item. So a changed setting
redoes only the stages that name it, and data sets share whatever items they have in common.
"""

import logging
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tqdm import tqdm

from preprocess.workers import Workers
from vlc_jax.errors import InputError
from vlc_jax.files import digest, write_json, write_whole
from vlc_jax.records import tfrecord

log = logging.getLogger(__name__)

# Takes a chunk of items. An InputError in place of a result fails that item alone.
type Compute = Callable[[list[Any]], Sequence[Any]]
# Raise this when a stage's code changes what it computes.
REVISION = 1


class Stage:
    def __init__(
        self,
        cache: Path,
        workers: Workers,
        name: str,
        settings: Any,
        load: Callable[[], Compute],
        chunk: int,
    ) -> None:
        """`load` makes the function, and with it any model; it is not called if all is cached."""
        self.name, self.settings, self.load, self.chunk = name, settings, load, chunk
        self.workers = workers
        self.id = digest([REVISION, settings])
        self.folder = cache / "stages" / f"{name}-{self.id}"
        self._places: dict[str, tuple[Path, int]] = {}
        self._chunks_seen: set[Path] = set()

    def run(self, items: Iterable[Hashable]) -> None:
        """Computes the items that are not cached, and reports all that failed at the end."""
        started, unique = time.perf_counter(), list(dict.fromkeys(items))
        self._find_chunks()
        # Cut before leaving out cached items: the batches, and so their rounding, are then the
        # same after a kill and for any number of processes.
        chunks = [unique[at : at + self.chunk] for at in range(0, len(unique), self.chunk)]
        mine = chunks[self.workers.rank :: self.workers.count]
        todo = [missing for chunk in mine if (missing := self._missing(chunk))]
        count = sum(map(len, todo))
        failures = self._compute(todo, count) if todo else []

        if failures := [one for some in self.workers.meet(failures) for one in some]:
            listed = "\n".join(failures)
            raise InputError(f"{len(failures)} failed; the rest is done and kept.\n{listed}")
        self._find_chunks()
        if self._missing(unique):
            raise InputError(
                f"{self.folder} lacks others' results. All must share one cache folder."
            )
        if self.workers.is_leader:
            seconds = time.perf_counter() - started
            log.info(
                "%s: %d items, %d computed here, %.1f s", self.name, len(unique), count, seconds
            )

    def __getitem__(self, item: Hashable) -> Any:
        path, offset = self._places[digest(item)]
        with path.open("rb") as file:
            return _DECODER.decode(tfrecord.read_record(file, path, offset))

    def _missing(self, items: list[Hashable]) -> list[Hashable]:
        return [item for item in items if digest(item) not in self._places]

    def _compute(self, chunks: list[list[Hashable]], count: int) -> list[str]:
        compute, failures = self.load(), []
        write_json(self.folder / "settings.json", self.settings, indent=2)
        quiet = not self.workers.is_leader
        with tqdm(
            desc=self.name, total=count, leave=False, delay=1, mininterval=2, disable=quiet
        ) as bar:
            for chunk in chunks:
                results = {}
                for item, result in zip(chunk, compute(chunk), strict=True):
                    if isinstance(result, InputError):
                        failures.append(str(result))
                    else:
                        results[digest(item)] = _ENCODER.encode(result)
                # The first record lists the others, so that finding an item reads no result.
                sizes = _ENCODER.encode({key: len(payload) for key, payload in results.items()})
                path = self.folder / f"{digest(list(results))}.chunk"
                write_whole(path, tfrecord.frame([sizes, *results.values()]))
                bar.update(len(chunk))
        return failures

    def _find_chunks(self) -> None:
        for path in sorted(set(self.folder.glob("*.chunk")) - self._chunks_seen):
            self._chunks_seen.add(path)
            try:
                with path.open("rb") as file:
                    sizes = tfrecord.read_record(file, path, 0)
            except InputError:  # As a power cut leaves it. Its items are computed again.
                path.unlink(missing_ok=True)
                self._chunks_seen.remove(path)
                continue
            offset = len(sizes) + tfrecord.OVERHEAD
            for key, size in _DECODER.decode(sizes).items():
                self._places.setdefault(key, (path, offset))
                offset += size + tfrecord.OVERHEAD


def _pack_array(array: np.ndarray) -> msgspec.msgpack.Ext:
    return msgspec.msgpack.Ext(
        0, msgspec.msgpack.encode([array.dtype.str, array.shape, array.tobytes()])
    )


def _unpack_array(code: int, packed: memoryview) -> np.ndarray:
    dtype, shape, values = msgspec.msgpack.decode(packed)
    return np.frombuffer(values, dtype).reshape(shape)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_pack_array)
_DECODER = msgspec.msgpack.Decoder(ext_hook=_unpack_array)
