"""Joins each kind of model to its starting weights and its batches, for the one trainer."""

from collections.abc import Sequence

from vlc_jax.config import Config, settings
from vlc_jax.families.base import Family
from vlc_jax.families.binary import BinaryFamily
from vlc_jax.families.vlc_bert import VLCBertFamily
from vlc_jax.records.schema import Widths


def family_of(config: Config, widths: Widths, answers: Sequence[str]) -> Family:
    kind = VLCBertFamily if isinstance(config.model, settings.VLCBert) else BinaryFamily
    return kind(config, widths, answers)
