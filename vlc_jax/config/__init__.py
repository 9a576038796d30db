"""Typed settings, and how they are read from YAML files and the command line."""

from vlc_jax.config.loading import differences, load_config, override, shipped_names
from vlc_jax.config.settings import Config

__all__ = ["Config", "differences", "load_config", "override", "shipped_names"]
