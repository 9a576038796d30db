"""Fetches the data sets and COMET into a data folder."""

from vlc_jax.download.plan import download

__all__ = ["download"]
