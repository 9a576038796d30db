"""Tells, without reading any input, whether records are still what their inputs would give."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from vlc_jax.errors import InputError
from vlc_jax.files import read_json, write_json

SOURCES = "sources.json"
type Stamps = dict[str, tuple[int, int] | None]


class _Made(msgspec.Struct):
    job: str
    files: Stamps


def stamps(files: Iterable[Path | str]) -> Stamps:
    """Each file's size and time of change, or None if it is absent."""

    def stamp(file: str) -> tuple[int, int] | None:
        try:
            status = os.stat(file)  # noqa: PTH116 - twice as fast over 200,000 images.
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    return {file: stamp(file) for file in map(os.path.abspath, files)}


def is_fresh(records: Path, job: str) -> bool:
    try:
        made = read_json(records / SOURCES, _Made)
    except InputError:
        return False
    return made.job == job and made.files == stamps(made.files)


def remember(records: Path, job: str, inputs: Stamps) -> None:
    """The records' own files count too, so that a lost shard is made again."""
    own = [file for file in records.rglob("*") if file.is_file() and file.name != SOURCES]
    write_json(records / SOURCES, _Made(job, inputs | stamps(own)))
