"""What the vision stages do with image files."""

import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

from vlc_jax.errors import InputError
from vlc_jax.images import read_image
from vlc_jax.records.schema import IMAGE_SIDE


def over_images(
    paths: Sequence[Path], compute: Callable[[dict[int, Image.Image]], Sequence[Any]]
) -> list[Any]:
    """Applies `compute` to the readable images, by position. The others give their errors."""

    def read_or_error(path: Path) -> Any:
        try:
            return read_image(path)
        except InputError as error:
            return error

    with ThreadPoolExecutor() as pool:
        results = dict(enumerate(pool.map(read_or_error, paths)))
    readable = {at: image for at, image in results.items() if isinstance(image, Image.Image)}
    if readable:
        results.update(zip(readable, compute(readable), strict=True))
    return list(results.values())


def vit_pixels(image: Image.Image) -> bytes:
    """Resized as transformers' ViT processor does it, and stored without loss."""
    png = io.BytesIO()
    small = image.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BILINEAR)
    small.save(png, "png", compress_level=1, icc_profile=None, transparency=None)
    return png.getvalue()
