"""Imports bottom-up region features: headerless TSV files, or one JSON file an image."""

import base64
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from preprocess.context import Context
from preprocess.freshness import stamps
from preprocess.vision.regions import with_whole_image
from vlc_jax.errors import InputError, some_of

BOM = b"\xef\xbb\xbf"


class _Entry(msgspec.Struct):
    """In the order of the TSV's columns."""

    image_id: int | str
    image_w: int
    image_h: int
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


class BottomUp:
    def __init__(self, context: Context) -> None:
        self._context, self._root = context, context.data / context.config.vision.bottom_up
        self._places: dict[str, _Place] = {}
        self._stage = context.stage(
            "bottom-up", [], lambda: lambda chunk: [*map(_read, chunk)], 256
        )

    def run(self, images: list[str]) -> None:
        if not self._root.exists():
            raise InputError(
                f"{self._root} is missing. Put the bottom-up features there, or name their "
                "folder or TSV file with vision.bottom_up."
            )
        places, nameless = self._find_all()
        ids = {image: Path(image).stem.lstrip("0") for image in images}
        self._places = {image: places[ids[image]] for image in images if ids[image] in places}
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

    def _find_all(self) -> tuple[dict[str, _Place], list[str]]:
        # Globbed by level, because `**` does not follow the links that large data is kept behind.
        files = [self._root, *sorted(self._root.glob("*")), *sorted(self._root.glob("*/*"))]
        places, nameless = {}, []
        for name, stamp in stamps(file for file in files if file.is_file()).items():
            file = Path(name)
            if file.suffix.lower() == ".json":
                places[file.stem.lstrip("0")] = _Place(name, stamp)
            elif ".tsv" in file.name.lower():  # The originals are named like train.tsv.0.
                offset = 0
                with file.open("rb") as rows:
                    for line, row in enumerate(rows, 1):
                        key = row[:40].removeprefix(BOM).partition(b"\t")[0].strip()
                        if key.isdigit():
                            places[key.decode().lstrip("0")] = _Place(name, stamp, line, offset)
                        elif row.strip():
                            nameless.append(f"{name} line {line}")
                        offset += len(row)
        return places, nameless


def _read(place: _Place) -> dict[str, Any] | InputError:
    where = f"{place.file} line {place.line}" if place.line else place.file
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
    size = (entry.image_w, entry.image_h)
    return with_whole_image(size, boxes.reshape(count, 4), features.reshape(count, -1), whole)
