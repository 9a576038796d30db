"""A run's folder: what it was trained from, on, and with."""

import functools
import importlib.metadata
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from etils import epath

from vlc_jax.config import Config, override
from vlc_jax.errors import InputError
from vlc_jax.files import exists, read_json, read_text, write_json
from vlc_jax.records.reader import check_version
from vlc_jax.records.schema import Widths

FORMAT_VERSION = 1
MANIFEST = "run.json"
METRICS = "metrics.jsonl"
PACKAGES = ("vlc-jax", "jax", "flax", "optax", "orbax-checkpoint")


class Ancestor(msgspec.Struct, frozen=True):
    run: str
    id: str
    # The step whose weights were taken, if it had not finished by then.
    unfinished_at: int | None = None


class RunManifest(msgspec.Struct, frozen=True):
    # Names the recipe: the same settings, records and parent give the same id.
    id: str
    config: Config
    widths: Widths
    # The models behind the inputs that the weights depend on; see the records' manifest.
    inputs: dict[str, str]
    # The records' fingerprint, or None for imported weights, whose history is unknown.
    records: str | None
    records_folder: str | None = None
    # The records' notes: what `ask` needs to run the same stages.
    prepared: dict[str, Any] = {}
    # The digest of a ViT that the weights depend on, but do not include.
    frozen_vit: str | None = None
    # The parent first.
    ancestors: list[Ancestor] = []
    has_unknown_history: bool = False
    has_masked_word_head: bool = False
    # "pytorch" for a run of the baseline.
    trainer: str = "jax"
    format_version: int = FORMAT_VERSION
    versions: dict[str, str] = msgspec.field(
        default_factory=lambda: {name: importlib.metadata.version(name) for name in PACKAGES}
    )


class Run:
    def __init__(self, folder: epath.PathLike, sets: Sequence[str] = ()) -> None:
        self.folder = epath.Path(folder)
        if not exists(self.folder / MANIFEST):
            raise InputError(f"{folder} is not a run: it has no {MANIFEST}.")
        check_version(self.folder / MANIFEST, FORMAT_VERSION)
        self.manifest = read_json(self.folder / MANIFEST, RunManifest)
        self.config = override(self.manifest.config, sets)

    @staticmethod
    def create(
        folder: epath.Path, manifest: RunManifest, answers: Sequence[str], images: Iterable[str]
    ) -> None:
        """The manifest goes first: it lets `train` take up a folder that a kill left half made."""
        write_json(folder / MANIFEST, manifest, indent=2)
        write_json(folder / "answers.json", answers)
        write_json(folder / "trained_images.json", sorted(images))

    @functools.cached_property
    def answers(self) -> list[str]:
        return read_json(self.folder / "answers.json", list[str])

    @functools.cached_property
    def trained_images(self) -> set[str]:
        """The names and the digests of the images that this run and its ancestors trained on."""
        return read_json(self.folder / "trained_images.json", set[str])


def check_empty(folder: epath.Path) -> None:
    if exists(folder) and (
        not folder.is_dir() or any(not entry.name.startswith(".") for entry in folder.iterdir())
    ):
        raise InputError(f"{folder} is not empty, and is never overwritten. Choose a new folder.")


def read_metrics(folder: epath.Path) -> list[dict[str, Any]]:
    if not (folder / METRICS).exists():
        return []
    return msgspec.json.Decoder().decode_lines(read_text(folder / METRICS))
