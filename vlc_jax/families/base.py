"""What the trainer asks of a kind of model."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from vlc_jax.data.batch import Feed, Plan
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Blueprint, Weights
from vlc_jax.records.examples import Record
from vlc_jax.records.reader import Records


class Parent(NamedTuple):
    """The run that another starts from."""

    name: str
    weights: Weights
    has_masked_word_head: bool


class Family(Protocol):
    blueprint: Blueprint
    answers: Sequence[str]
    # The keys of the records' `inputs` that the model's weights depend on.
    inputs: tuple[str, ...]

    @property
    def frozen_vit(self) -> str | None:
        """The digest of a ViT that the weights depend on, but do not include."""

    def starting_weights(self, records: Records, parent: Parent | None) -> Weights: ...

    def feed(
        self, records: Records, splits: Sequence[str], plan: Plan, devices: Devices
    ) -> Feed: ...

    def explain(self, question: Record, attention: np.ndarray | None) -> dict[str, Any]:
        """What the model attended to, for `predict --details`."""
