"""Where finished work is kept between commands."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("VLC_JAX_CACHE") or platformdirs.user_cache_path("vlc-jax"))
