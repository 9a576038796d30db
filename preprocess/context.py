"""What every stage of one job shares: settings, folders, processes and pretrained models."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from preprocess.freshness import Stamps, stamps
from preprocess.stage import Compute, Stage
from preprocess.workers import Workers
from vlc_jax.config import Config
from vlc_jax.errors import InputError
from vlc_jax.files import digest, file_digest
from vlc_jax.hub import model_file
from vlc_jax.vqa.datasets.base import how_to_fetch

# What the loaders read. A sentence embedder has more in numbered folders, such as 1_Pooling.
MODEL_FOLDERS = ("", "[0-9]*_*/")
WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
SETTING_FILES = ("config.json", "preprocessor_config.json", "modules.json")


class Pretrained(NamedTuple):
    source: str  # A path, or a name on Hugging Face.
    # Tells a local model from an earlier one in the same place.
    stamps: Any = None


@dataclasses.dataclass
class Context:
    config: Config
    data: Path
    cache: Path
    workers: Workers
    # Keep each stage's model in memory for the next question, as `ask` does.
    keep_loaded: bool = False
    # Every file that the result depends on, as it was before it was read.
    sources: Stamps = dataclasses.field(default_factory=dict)
    # What the stages measured or resolved, for the records' manifest.
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The fine-tuned selector, once there is one; `notes["selector"]` names it.
    selector: Path | None = None

    def depends_on(self, files: Iterable[Path]) -> None:
        self.sources |= stamps(files)

    def local(self, name: str) -> Pretrained | None:
        """A model at a path, which may be relative to the data folder."""
        path = next((path for path in (self.data / name, Path(name)) if path.exists()), None)
        if path is None:
            return None
        path = path.resolve()
        files = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
        self.depends_on(files)
        return Pretrained(str(path), stamps(files))

    def by_weights(self, name: str) -> str:
        """A name that, for a local model, follows its files rather than its path."""
        model = self.local(name)
        if model is None:
            return name
        return f"weights {digest([*map(file_digest, _loaded_files(Path(model.source)))])}"

    def find(self, name: str, setting: str) -> Pretrained:
        """Checks now that a model can be had, rather than hours later when its stage starts."""
        model = self.local(name)
        if model is None and name == "comet":
            raise InputError(f"{self.data / name} is missing. {how_to_fetch(name, self.data)}")
        model = model or Pretrained(name)
        model_file(model.source, "config.json", setting)
        return model

    def stage(self, name: str, settings: Any, load: Callable[[], Compute], chunk: int) -> Stage:
        def load_or_explain() -> Compute:
            try:
                return load()
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot load the model of the stage '{name}': {error}") from error

        loader = functools.cache(load_or_explain) if self.keep_loaded else load_or_explain
        return Stage(self.cache, self.workers, name, settings, loader, chunk)


def _loaded_files(model: Path) -> list[Path]:
    def matching(*patterns: str) -> list[Path]:
        places = [folder + pattern for folder in MODEL_FOLDERS for pattern in patterns]
        return sorted(file for place in places for file in model.glob(place))

    if model.is_file():
        return [model]
    return [*next(filter(None, map(matching, WEIGHT_FILES)), []), *matching(*SETTING_FILES)]
