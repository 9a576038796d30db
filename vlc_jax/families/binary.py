"""The binary models: how they start, and what they are fed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import nnx

from vlc_jax.config import Config, settings
from vlc_jax.data.batch import Plan
from vlc_jax.data.pairs import PairFeed, yes_labels
from vlc_jax.errors import InputError
from vlc_jax.families.base import Parent
from vlc_jax.families.views import Views, pretrained_vit
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Blueprint, Weights
from vlc_jax.models.binary import ANSWERS, BinaryVqa
from vlc_jax.models.vit import ViT
from vlc_jax.records.examples import Record
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import Widths
from vlc_jax.weights.pretrained import vit_sizes
from vlc_jax.weights.table import check_tensors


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
        self._views = Views(model, self.vit)

    @property
    def frozen_vit(self) -> str | None:
        return self._views.vit_digest if self.vit and self.model.freeze_vit else None

    def starting_weights(self, records: Records, parent: Parent | None) -> Weights:
        weights = {}
        if self.vit and not self.model.freeze_vit:
            _, pretrained = pretrained_vit(self.model, self.vit)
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
        views = self._views.of(records, images, devices)
        if devices.has_room_for(views.nbytes):
            views = devices.replicate(views)
        return PairFeed(views, view_of.astype(np.int32), vectors, labels, plan)

    def explain(self, question: Record, attention: np.ndarray | None) -> dict[str, Any]:
        if attention is None:
            return {"inferences": []}
        side = math.isqrt(len(attention))
        return {"inferences": [], "patch_attention": attention.reshape(side, side).tolist()}
