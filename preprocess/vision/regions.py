"""An image's regions, as the records hold them."""

from typing import Any

import numpy as np

from vlc_jax.records.schema import MOST_REGIONS


def with_whole_image(
    size: tuple[int, int], boxes: np.ndarray, features: np.ndarray, whole: np.ndarray | None = None
) -> dict[str, Any]:
    """Puts the whole image first. Its feature is the mean of the others unless one is given."""
    if len(boxes) > MOST_REGIONS:
        raise ValueError(f"it has {len(boxes)} regions, and the limit is {MOST_REGIONS}")
    if whole is None and not len(boxes):
        raise ValueError("it has no regions")
    corner = np.tile(size, 2) - 1
    boxes = np.vstack([corner * [0, 0, 1, 1], np.clip(boxes, 0, corner)])
    features = np.vstack([features.mean(axis=0) if whole is None else whole, features])
    if min(size) < 1 or not (
        np.isfinite(boxes).all() and (abs(features) < np.finfo(np.float16).max).all()
    ):
        raise ValueError("its size, boxes or features are out of range")
    return {
        "size": list(size),
        "boxes": boxes.astype(np.float32),
        "features": features.astype(np.float16),
    }
