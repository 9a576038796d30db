"""Imports bottom-up region features: headerless TSV files, or one JSON file an image."""

import base64
import functools
import logging
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from preprocess.context import Context
from preprocess.freshness import stamps
from preprocess.vision.regions import with_whole_image
from vlc_jax.errors import InputError, some_of

log = logging.getLogger(__name__)

BOM = b"\xef\xbb\xbf"
Side = Annotated[int, msgspec.Meta(gt=0, lt=1 << 24)]  # As far as float32 counts exactly.


class _Entry(msgspec.Struct):
    """In the order of the TSV's columns."""

    image_id: int | str
    image_w: Side
    image_h: Side
    num_boxes: int
    boxes: str
    features: str
    image_box_feature: str | None = None


class _Place(NamedTuple):
    file: str
    stamp: Any
    # Of a TSV row; a JSON file has line 0.
    line: int = 0
    offset: int = 0

    @property
    def name(self) -> str:
        return f"{self.file} line {self.line}" if self.line else self.file


class BottomUp:
    def __init__(self, context: Context) -> None:
        self._context, self._root = context, context.data / context.config.vision.bottom_up
        self._places: dict[str, _Place] = {}
        self._stage = context.stage(
            "bottom-up", [], lambda: lambda chunk: [*map(_read, chunk)], 256
        )

    def has(self, image: str) -> bool:
        return _id_of(image) in self._listing[0]

    def folders(self) -> list[Path]:
        """Those that change when features are added."""
        return [self._root, *filter(Path.is_dir, self._root.glob("*"))]

    def run(self, images: list[str]) -> None:
        places, nameless = self._listing
        ids = {image: _id_of(image) for image in images}
        owners = {key: image for image, key in ids.items()}
        if twin := next((image for image in images if owners[ids[image]] != image), None):
            raise InputError(
                f"{self._root} has features by file name, which {twin} shares with "
                f"{owners[ids[twin]]}. Rename one."
            )
        found = {image: places[ids[image]] for image in images if ids[image] in places}
        if repeats := [" and ".join(at.name for at in some) for some in found.values() if some[1:]]:
            log.warning("Of an image's several features, the last count: %s.", some_of(repeats, 2))
        self._places = {image: some[-1] for image, some in found.items()}
        self._context.depends_on({Path(place.file) for place in self._places.values()})
        self._stage.run(self._places.values())
        if missing := [image for image in images if image not in self._places]:
            broken = (
                f" These rows start with no image id: {some_of(nameless, 20)}." if nameless else ""
            )
            raise InputError(f"{self._root} has no features for {some_of(missing, 20)}.{broken}")
        widths = {
            self.features(image)["features"].shape[1]: at.file for image, at in self._places.items()
        }
        if len(widths) > 1:
            listed = some_of(f"{width} in {file}" for width, file in widths.items())
            raise InputError(f"The features are not all of one width: {listed}.")

    def features(self, image: str) -> dict[str, Any]:
        return self._stage[self._places[image]]

    @functools.cached_property
    def _listing(self) -> tuple[dict[str, list[_Place]], list[str]]:
        """Where each image's features are, and the rows that name no image."""
        if not self._root.exists():
            raise InputError(
                f"{self._root} is missing. Put the bottom-up features there, or name their "
                "folder or TSV file with vision.bottom_up."
            )
        # Globbed by level, because `**` does not follow the links that large data is kept behind.
        files = [self._root, *sorted(self._root.glob("*")), *sorted(self._root.glob("*/*"))]
        places, nameless = defaultdict(list), []
        for name, stamp in stamps(file for file in files if file.is_file()).items():
            file = Path(name)
            if file.suffix.lower() == ".json":
                places[_id_of(name)].append(_Place(name, stamp))
            elif ".tsv" in file.name.lower():  # The originals are named like train.tsv.0.
                offset = 0
                with file.open("rb") as rows:
                    for line, row in enumerate(rows, 1):
                        key = row[:40].removeprefix(BOM).partition(b"\t")[0].strip()
                        place = _Place(name, stamp, line, offset)
                        if key.isdigit():
                            places[key.decode().lstrip("0")].append(place)
                        elif row.strip():
                            nameless.append(place.name)
                        offset += len(row)
        return places, nameless


def _id_of(name: str) -> str:
    return Path(name).stem.lstrip("0")


def _read(place: _Place) -> dict[str, Any] | InputError:
    where = place.name
    try:
        with Path(place.file).open("rb") as file:
            file.seek(place.offset)
            text = (file.readline() if place.line else file.read()).decode("utf-8-sig")
        if place.line:
            cells = text.rstrip("\r\n").split("\t")
            where += f" (image {cells[0]})"
            fields = dict(zip(_Entry.__struct_fields__[:6], cells, strict=False))
            entry = msgspec.convert(fields, _Entry, strict=False)
        else:
            entry = msgspec.json.decode(text, type=_Entry, strict=False)
        return _regions(entry)
    except (ValueError, msgspec.DecodeError) as error:
        return InputError(f"{where} is broken: {error}.")


def _regions(entry: _Entry) -> dict[str, Any]:
    def floats(encoded: str) -> np.ndarray:
        return np.frombuffer(base64.b64decode(encoded), "<f4")

    count, boxes, features = entry.num_boxes, floats(entry.boxes), floats(entry.features)
    if count < 1 or len(boxes) != 4 * count or len(features) % count or not len(features):
        raise ValueError(
            f"num_boxes is {count}, with {len(boxes)} corners and {len(features)} feature values"
        )
    whole = floats(entry.image_box_feature) if entry.image_box_feature else None
    if whole is not None and len(whole) * count != len(features):
        raise ValueError(f"image_box_feature is {len(whole)} wide, unlike the other features")
    if not np.isfinite(boxes).all():
        raise ValueError("a corner of a box is not a finite number")
    size = (entry.image_w, entry.image_h)
    return with_whole_image(size, boxes.reshape(count, 4), features.reshape(count, -1), whole)
