"""What the binary models see of each image. A frozen backbone computes that once, ahead of them."""

import contextlib
import functools
import logging
import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from vlc_jax.cache import cache_folder
from vlc_jax.config import settings
from vlc_jax.data.order import in_batches
from vlc_jax.data.pairs import read_pixels
from vlc_jax.data.prefetch import prefetch
from vlc_jax.files import digest, write_whole
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Blueprint, Weights
from vlc_jax.models.binary import BinaryConfig, view
from vlc_jax.models.compiling import jit
from vlc_jax.models.hardware import resolve_dtype
from vlc_jax.models.vit import Encoded, ViT, ViTSizes
from vlc_jax.records.reader import Records, Table
from vlc_jax.weights.pretrained import read_vit, vit_digest

log = logging.getLogger(__name__)

IMAGES_A_DEVICE = 32
# Raise this when the ViT or `view` changes what it computes.
REVISION = 1


class Views:
    def __init__(self, model: BinaryConfig, vit: ViTSizes | None) -> None:
        """Without a ViT, the records hold a backbone's grid of features."""
        self.model, self.vit = model, vit
        self._encode: Callable[[Any], Encoded] | None = None

    def of(self, records: Records, images: np.ndarray, devices: Devices) -> np.ndarray:
        """The views of these images, in a file that memory caches as it can."""
        # Hosts encode together, so one that found its views stored would leave the others waiting.
        if not (self.vit and records.manifest.fingerprint and devices.share.hosts == 1):
            return self._compute([self.model], records.images, images, devices)[0]
        source = [REVISION, records.manifest.fingerprint, images.tolist(), self.vit_digest]
        with contextlib.suppress(OSError, ValueError):  # Absent, or cut short.
            return _stored(_path(source, self.model), self.model, self.vit, len(images))

        # The joint model's views are small, and spare it a pass of its own.
        joint = settings.BinaryJoint(dtype=self.model.dtype)
        models = {_path(source, model): model for model in (self.model, joint)}
        computed = self._compute([*models.values()], records.images, images, devices)
        for path, views in zip(models, computed, strict=True):
            try:
                write_whole(path, views.view(np.uint8).data)
            except OSError as error:
                log.warning("The ViT's outputs are not kept in %s: %s.", path, error.strerror)
        return computed[0]

    @functools.cached_property
    def vit_digest(self) -> str:
        return vit_digest(self.model.vit)

    def _compute(
        self, models: list[BinaryConfig], table: Table, images: np.ndarray, devices: Devices
    ) -> list[np.ndarray]:
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in models]
            for encoded in self._encoded(table, images, devices):
                batches = [np.asarray(_viewer(devices.replicated)(m, encoded)) for m in models]
                for file, batch in zip(files, batches, strict=True):
                    file.write(batch.tobytes())
            return [
                np.asarray(np.memmap(file, batch.dtype, "r", 0, (len(images), *batch.shape[1:])))
                for file, batch in zip(files, batches, strict=True)
            ]

    def _encoded(self, table: Table, images: np.ndarray, devices: Devices) -> Iterator[Encoded]:
        size = min(IMAGES_A_DEVICE, math.ceil(len(images) / devices.count)) * devices.count
        steps, read = in_batches(images, size), read_pixels if self.vit else _read_grids
        self._encode = self._encode or self._encoder(devices)

        def load(step: int) -> Any:
            return devices.shard(read(table, steps[step, devices.share.of(size)]))

        batches = prefetch(load, range(len(steps)))
        return map(self._encode, tqdm(batches, "encode images", len(steps), leave=False, delay=2))

    def _encoder(self, devices: Devices) -> Callable[[Any], Encoded]:
        if self.vit is None:
            # The whole image comes first, and its feature is the mean of the cells'.
            return jit(lambda grid: Encoded(grid[:, 1:], grid[:, 0]))
        blueprint, weights = pretrained_vit(self.model, self.vit)
        encode = jit(lambda weights, pixels: blueprint.bind(weights)(pixels))
        return functools.partial(encode, devices.replicate(blueprint.for_inference(weights)))


def pretrained_vit(model: BinaryConfig, sizes: ViTSizes) -> tuple[Blueprint, Weights]:
    blueprint = Blueprint(lambda rngs: ViT(sizes, model.dtype, rngs))
    return blueprint, read_vit(model.vit, sizes.layers, blueprint.shapes)


@functools.cache
def _viewer(sharding: jax.sharding.Sharding) -> Callable[[BinaryConfig, Encoded], jax.Array]:
    """Compiled apart from the backbone, so that it rounds alike whichever model asked first."""
    return jit(view, static_argnums=0, out_shardings=sharding)


def _path(source: list, model: BinaryConfig) -> Path:
    seen = model.grid if isinstance(model, settings.BinaryAttention) else "pooled"
    rounding = resolve_dtype(model.dtype), jax.devices()[0].device_kind
    return cache_folder() / "views" / digest([source, seen, rounding])


def _stored(path: Path, model: BinaryConfig, vit: ViTSizes, images: int) -> np.ndarray:
    shapes = (images, vit.grid**2, vit.width), (images, vit.width)
    encoded: Any = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    views = jax.eval_shape(functools.partial(view, model), Encoded(*encoded))
    return np.asarray(np.memmap(path, views.dtype, "r", 0, views.shape))


def _read_grids(images: Table, positions: np.ndarray) -> np.ndarray:
    return np.stack([image["features"] for image in images.read(positions)])
