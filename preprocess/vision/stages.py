"""The stages that work on image files: detect, then pool features or keep the pixels."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

from preprocess.context import Context, Pretrained
from preprocess.stage import Compute, Stage
from preprocess.vision.backbone import Backbone, pool_boxes, pool_grid
from preprocess.vision.detector import is_ultralytics, load_detector
from preprocess.vision.images import over_images, vit_pixels
from preprocess.vision.regions import with_whole_image
from preprocess.vision.tags import choose_tags
from vlc_jax.errors import InputError, some_of
from vlc_jax.files import file_digest
from vlc_jax.vqa.datasets import Dataset
from vlc_jax.vqa.questions import Question

CHUNK = 32


def locate_images(dataset: Dataset, splits: Mapping[str, Sequence[Question]]) -> dict[str, Path]:
    split_of = {question.image: split for split in splits for question in splits[split]}
    found = {image: dataset.find_image(image) for image in split_of}
    if missing := [image for image in found if found[image] is None]:
        places = " or ".join(map(str, dataset.image_paths(missing[0])))
        raise InputError(
            f"{len(missing):,} of {len(found):,} images are missing: {some_of(missing, 20)}. "
            f"The first should be at {places}. {dataset.how_to_get(split_of[missing[0]])}"
        )
    return {image: path for image, path in found.items() if path}


class Vision:
    """Items are the digests of files, so an image is processed once under any name."""

    def __init__(self, context: Context) -> None:
        self._context, self._settings = context, context.config.vision
        self.digests: dict[str, str] = {}
        self._paths: dict[str, Path] = {}
        knowledge = context.config.knowledge
        wants_tags = knowledge.source == "generated" and knowledge.tags != 0
        self._detect = (
            self._detect_stage() if wants_tags or self._settings.features == "boxes" else None
        )
        self._features = self._features_stage()

    @property
    def needs_files(self) -> bool:
        return bool(self._detect or self._features)

    def describe(self, name_of: Callable[[str], str]) -> str:
        vision = self._settings
        if vision.features not in ("boxes", "grid"):
            return vision.features
        size = f" at {vision.backbone_size}" if vision.backbone_size else ""
        backbone = name_of(vision.backbone) + size
        if vision.features == "grid":
            return f"{vision.grid} x {vision.grid} grid of {backbone}"
        return (
            f"boxes of {name_of(vision.detector)} at {vision.detector_size}, pooled from {backbone}"
        )

    def run(self, paths: Mapping[str, Path]) -> None:
        with ThreadPoolExecutor() as pool:
            self.digests = dict(zip(paths, pool.map(file_digest, paths.values()), strict=True))
        self._paths = {self.digests[image]: path for image, path in paths.items()}
        for stage in filter(None, (self._detect, self._features)):
            stage.run(self._paths)

    def features(self, image: str) -> dict[str, Any]:
        assert self._features is not None
        return self._features[self.digests[image]]

    def tags(self, question: Question) -> list[str]:
        most = self._context.config.knowledge.tags
        if self._detect is None:
            return []
        found = self._detect[self.digests[question.image]]
        return choose_tags(
            found["names"], found["scores"], question.text, None if most == "all" else most
        )

    def _detect_stage(self) -> Stage:
        context, name, size = self._context, self._settings.detector, self._settings.detector_size
        if is_ultralytics(name):
            detector = context.local(name) or Pretrained(name)
        else:
            detector = context.find(name, "vision.detector")

        def load() -> Compute:
            detect = load_detector(detector.source, size, context.workers.device, context.cache)
            return lambda chunk: over_images(
                self._files(chunk), lambda some: detect([*some.values()])
            )

        return context.stage("detect", [detector, size], load, CHUNK)

    def _features_stage(self) -> Stage | None:
        context, vision = self._context, self._settings
        if vision.features == "bottom-up":
            return None
        if vision.features == "pixels":

            def resize(images: dict[int, Image.Image]) -> list[dict[str, bytes]]:
                with ThreadPoolExecutor() as pool:
                    return [{"pixels": png} for png in pool.map(vit_pixels, images.values())]

            return context.stage(
                "resize", [], lambda: lambda chunk: over_images(self._files(chunk), resize), CHUNK
            )

        model = context.find(vision.backbone, "vision.backbone")

        def load() -> Compute:
            backbone = Backbone(model.source, vision.backbone_size, context.workers.device)

            def pool(chunk: list[str], images: dict[int, Image.Image]) -> list[Any]:
                maps = backbone.feature_maps([*images.values()])
                return [
                    self._regions(chunk[at], image.size, feature_map)
                    for (at, image), feature_map in zip(images.items(), maps, strict=True)
                ]

            return lambda chunk: over_images(self._files(chunk), lambda some: pool(chunk, some))

        regions = self._detect.id if self._detect and vision.features == "boxes" else vision.grid
        return context.stage("features", [model, vision.backbone_size, regions], load, CHUNK)

    def _regions(self, digest: str, size: tuple[int, int], feature_map: Any) -> Any:
        if self._detect and self._settings.features == "boxes":
            boxes = self._detect[digest]["boxes"]
            features = pool_boxes(feature_map, size, boxes)
        else:
            boxes, features = pool_grid(feature_map, size, self._settings.grid)
        whole = None if len(boxes) else pool_grid(feature_map, size, 1)[1]
        try:
            return with_whole_image(size, boxes, features, whole)
        except ValueError as error:
            return InputError(f"{self._paths[digest]}: {error}.")

    def _files(self, digests: list[str]) -> list[Path]:
        return [self._paths[digest] for digest in digests]
