"""Image files, as cameras, scanners and COCO have them."""

import hashlib
import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vlc_jax.errors import InputError
from vlc_jax.records.schema import IMAGE_SIDE

# No model here looks at more, and a chunk of camera originals would fill the memory.
LONGEST_SIDE = 1600


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def read_image(path: Path) -> Image.Image:
    """The image as a viewer shows it: upright, in RGB, and with white behind any transparency."""
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image: {error}") from error
    if image.mode.startswith("I"):  # Converting would clip 16 bits rather than scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return image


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
