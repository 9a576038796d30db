"""Image files, as cameras, scanners and COCO have them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vlc_jax.errors import InputError

# No model here looks at more, and a chunk of camera originals would fill the memory.
LONGEST_SIDE = 1600
# Any thinner, and a detector would scale it to a line.
MOST_ELONGATED = 100


def read_image(path: Path) -> Image.Image:
    """The image as a viewer shows it: upright, in RGB, and with white behind any transparency."""
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image: {error}") from error
    if max(image.size) > MOST_ELONGATED * min(image.size):
        raise InputError(f"{path} is over {MOST_ELONGATED} times as long as it is wide.")
    if image.mode.startswith("I"):  # Converting would clip 16 bits rather than scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return image
