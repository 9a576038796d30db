"""A model, its weights and its batches, the same for both sides of a comparison."""

import functools

import numpy as np

from baselines.synthetic import FULL_WIDTHS, synthetic_contents
from vlc_jax.config import Config, settings
from vlc_jax.data.batch import Batch, Plan, Share
from vlc_jax.data.order import in_batches, shuffled_epochs
from vlc_jax.data.sequences import SequenceFeed
from vlc_jax.families import family_of
from vlc_jax.families.base import Family
from vlc_jax.models.base import Blueprint, Weights
from vlc_jax.records.memory import MemoryRecords


def random_weights(blueprint: Blueprint) -> Weights:
    """With no weight at zero, so that every path through the model has a gradient."""
    random = np.random.default_rng(0)
    return {
        name: 0.02 * random.standard_normal(shape, np.float32) + np.float32(name.endswith(".scale"))
        for name, shape in blueprint.shapes.items()
    }


class Workload:
    def __init__(self, config: Config, examples: int, regions: int | None = None) -> None:
        assert isinstance(config.model, settings.VLCBert)
        self.config, self.model, self.examples = config, config.model, examples
        self.records = MemoryRecords(
            synthetic_contents(config, {"train": examples}, regions=regions)
        )
        self.schedule = shuffled_epochs(examples, config.train.batch_size, config.train.epochs, 0)

    @functools.cached_property
    def family(self) -> Family:
        return family_of(self.config, FULL_WIDTHS, self.records.vocabulary.answers)

    def training_batches(self, count: int, packed: bool = True, multiple: int = 1) -> list[Batch]:
        """The first of the whole run's, and so with the shapes and the padding that it has."""
        return self._batches(Plan(self.schedule, multiple, self.config.seed, packed=packed), count)

    def evaluation_batches(self, size: int, packed: bool = True, multiple: int = 1) -> list[Batch]:
        schedule = in_batches(np.arange(self.examples), size)
        return self._batches(Plan(schedule, multiple, packed=packed), len(schedule))

    def operations(self, batch: Batch) -> int:
        """The floating-point operations that an update cannot do without: none on padding."""
        slot, model = batch.inputs.slot, self.model
        tokens, examples = (slot >= 0).sum(), (batch.example >= 0).sum()
        pairs = ((slot[:, :, None] == slot[:, None, :]) & (slot >= 0)[:, None, :]).sum()
        keys_and_values = 2 * model.width**2
        rest = 2 * model.width * (model.width + model.mlp_width)
        layer = tokens * (keys_and_values + rest) + 2 * pairs * model.width
        last_layer = tokens * keys_and_values + examples * rest
        # Two a multiplication and addition, in one forward and two backward products.
        return 6 * int((model.layers - 1) * layer + last_layer)

    def _batches(self, plan: Plan, count: int) -> list[Batch]:
        feed = SequenceFeed(
            self.model, self.records.vocabulary.answers, self.records, ["train"], plan
        )
        return [feed.batch(step, Share()) for step in range(count)]
