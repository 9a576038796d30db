"""The binary models, and the backbone that runs once an image ahead of them."""

import functools
import math
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from tqdm import tqdm

from vlc_jax.config import Config, settings
from vlc_jax.data.batch import Plan
from vlc_jax.data.order import in_batches
from vlc_jax.data.pairs import PairFeed, read_pixels, yes_labels
from vlc_jax.data.prefetch import prefetch
from vlc_jax.errors import InputError
from vlc_jax.families.base import Parent
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Blueprint, Weights
from vlc_jax.models.binary import ANSWERS, BinaryVqa, view
from vlc_jax.models.compiling import jit
from vlc_jax.models.vit import Encoded, ViT, ViTSizes
from vlc_jax.records.examples import Record
from vlc_jax.records.reader import Records, Table
from vlc_jax.records.schema import Widths
from vlc_jax.weights.pretrained import read_vit, vit_sizes
from vlc_jax.weights.table import check_tensors

IMAGES_A_DEVICE = 32


class BinaryFamily:
    inputs: tuple[str, ...] = ("features", "embedder")
    answers: Sequence[str] = ANSWERS

    def __init__(self, config: Config, widths: Widths, answers: Sequence[str]) -> None:
        model = config.model
        assert not isinstance(model, settings.VLCBert)
        self.model, self.seed = model, config.seed
        if not widths.embedding or config.vision.features not in ("pixels", "grid"):
            raise InputError(
                "A binary model needs records with a text.embedder, and with vision.features "
                "pixels or grid."
            )
        self.vit = vit_sizes(model.vit) if config.vision.features == "pixels" else None
        if self.vit is None and not model.freeze_vit:
            raise InputError("model.freeze_vit=false needs records with vision.features=pixels.")
        grid = self.vit.grid if self.vit else config.vision.grid
        if isinstance(model, settings.BinaryAttention) and grid % (model.grid or grid):
            raise InputError(f"model.grid must divide the backbone's {grid} patches a side.")

        def build(rngs: nnx.Rngs) -> BinaryVqa:
            own_vit = (
                ViT(self.vit, model.dtype, rngs) if self.vit and not model.freeze_vit else None
            )
            image_width = self.vit.width if self.vit else widths.features
            return BinaryVqa(model, image_width, widths.embedding, own_vit, rngs)

        self.blueprint = Blueprint(build)
        self._encode: Callable[[Any], jax.Array] | None = None

    def starting_weights(self, records: Records, parent: Parent | None) -> Weights:
        weights = {}
        if self.vit and not self.model.freeze_vit:
            _, pretrained = _pretrained_vit(self.model.vit, self.vit, self.model.dtype)
            weights = {f"vit.{name}": value for name, value in pretrained.items()}
        if parent is None:
            fresh = sorted(set(self.blueprint.shapes) - set(weights))
            return weights | self.blueprint.initial(self.seed, fresh)
        check_tensors(weights | parent.weights, self.blueprint.shapes, parent.name)
        return weights | parent.weights

    def feed(
        self, records: Records, splits: Sequence[str], plan: Plan, devices: Devices
    ) -> PairFeed:
        questions, training = records.examples(*splits), plan.training_seed is not None
        labels = yes_labels(records.questions(*splits), records.folder) if training else None
        vectors = np.concatenate(
            [one["embedding"] for one in questions.read(range(len(questions)))]
        )
        if not self.model.freeze_vit:
            return PairFeed(records.images, questions.index["image"], vectors, labels, plan)
        images, view_of = np.unique(questions.index["image"], return_inverse=True)
        views = self._views(records.images, images, devices)
        if devices.has_room_for(views.nbytes):
            views = devices.replicate(views)
        return PairFeed(views, view_of.astype(np.int32), vectors, labels, plan)

    def explain(self, question: Record, attention: np.ndarray | None) -> dict[str, Any]:
        if attention is None:
            return {"inferences": []}
        side = math.isqrt(len(attention))
        return {"inferences": [], "patch_attention": attention.reshape(side, side).tolist()}

    def _views(self, table: Table, images: np.ndarray, devices: Devices) -> np.ndarray:
        """Runs the frozen backbone over these images, into a file that memory caches as it can."""
        size = min(IMAGES_A_DEVICE, math.ceil(len(images) / devices.count)) * devices.count
        steps, read = in_batches(images, size), read_pixels if self.vit else _read_grids
        encode = self._encode = self._encode or self._encoder(devices)

        def load(step: int) -> Any:
            return devices.shard(read(table, steps[step, devices.share.of(size)]))

        views = None
        batches = tqdm(
            prefetch(load, range(len(steps))), "encode images", len(steps), leave=False, delay=2
        )
        for step, batch in enumerate(batches):
            encoded = np.asarray(encode(batch))
            if views is None:
                with tempfile.TemporaryFile() as file:
                    views = np.memmap(
                        file, encoded.dtype, "w+", 0, (steps.size, *encoded.shape[1:])
                    )
            views[step * size : (step + 1) * size] = encoded
        return np.asarray(views)[: len(images)]

    def _encoder(self, devices: Devices) -> Callable[[Any], jax.Array]:
        compiled = functools.partial(jit, out_shardings=devices.replicated)
        if self.vit is None:
            # The whole image comes first, and its feature is the mean of the cells'.
            return compiled(lambda grid: view(self.model, Encoded(grid[:, 1:], grid[:, 0])))
        blueprint, weights = _pretrained_vit(self.model.vit, self.vit, self.model.dtype)
        encode = compiled(lambda weights, pixels: view(self.model, blueprint.bind(weights)(pixels)))
        return functools.partial(encode, devices.replicate(blueprint.for_inference(weights)))


def _pretrained_vit(name: str, sizes: ViTSizes, dtype: str) -> tuple[Blueprint, Weights]:
    blueprint = Blueprint(lambda rngs: ViT(sizes, dtype, rngs))
    return blueprint, read_vit(name, sizes.layers, blueprint.shapes)


def _read_grids(images: Table, positions: np.ndarray) -> np.ndarray:
    return np.stack([image["features"] for image in images.read(positions)])
