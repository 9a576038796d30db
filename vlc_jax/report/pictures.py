"""Finds the questions' images, and makes them small enough to embed."""

import base64
import io
import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vlc_jax.errors import InputError, some_of
from vlc_jax.files import file_digest
from vlc_jax.images import read_image
from vlc_jax.report.outcome import Outcome
from vlc_jax.run import Run
from vlc_jax.vqa.datasets import open_dataset

log = logging.getLogger(__name__)

LARGEST_SIDE, SMALLEST_SIDE = 480, 32
QUALITY = 55
# Of a photograph at that quality, in base64, for each pixel of the square that it fits in.
USUAL_BYTES_A_PIXEL = 0.18


def find_images(
    run: Run, outcome: Outcome, images: Sequence[str], data: Path | None
) -> dict[str, Path]:
    """Leaves out those that are gone or changed: a report is still of use without them."""
    dataset, prepared_in = outcome.dataset, run.manifest.prepared.get("data", ".")
    reader, found = open_dataset(dataset, data or Path(prepared_in)), {}
    if reader.data.is_dir() and (data or "data" in run.manifest.prepared):
        for image in images:
            # Users' own images are named by their paths, which move with the folder.
            is_path = dataset == "custom" and Path(image).is_relative_to(prepared_in)
            name = str(reader.data / Path(image).relative_to(prepared_in)) if is_path else image
            if path := reader.find_image(name):
                found[image] = path
    if missing := len(images) - len(found):
        log.warning("%d images are not in %s. If it has moved, add --data.", missing, reader.data)
    seen = outcome.images
    if changed := {name for name in found.keys() & seen if file_digest(found[name]) != seen[name]}:
        log.warning(
            "%d images are left out, as they are not the files that the model saw: %s.",
            len(changed),
            some_of(sorted(str(found[name]) for name in changed)),
        )
    return {name: path for name, path in found.items() if name not in changed}


def embed_images(paths: dict[str, Path], budget: int) -> dict[str, str]:
    """Data addresses that together take at most about `budget` bytes."""
    allowance = budget // max(1, len(paths))
    with ThreadPoolExecutor() as pool:
        addresses = pool.map(lambda path: _embed(path, allowance), paths.values())
        return dict(zip(paths, addresses, strict=True))


def _embed(path: Path, allowance: int) -> str:
    try:
        image = read_image(path)
    except InputError as error:
        log.warning("%s", error)
        return ""
    side = min(LARGEST_SIDE, math.isqrt(int(allowance / USUAL_BYTES_A_PIXEL)))
    while True:
        image.thumbnail((side, side), reducing_gap=1)
        image.save(webp := io.BytesIO(), "webp", quality=QUALITY, method=2)
        address = "data:image/webp;base64," + base64.b64encode(webp.getvalue()).decode()
        if len(address) <= allowance or side <= SMALLEST_SIDE:
            return address
        side = int(0.95 * max(image.size) * math.sqrt(allowance / len(address)))
