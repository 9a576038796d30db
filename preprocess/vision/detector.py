"""Object detectors: ultralytics' YOLO, or any of transformers'."""

import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict

import filelock
import numpy as np
import torch
from PIL import Image

from vlc_jax.errors import InputError

CONFIDENCE, FEWEST, MOST = 0.05, 10, 100


class Detections(TypedDict):
    """Best first. Boxes are corners in pixels."""

    boxes: np.ndarray
    scores: list[float]
    names: list[str]


type Detector = Callable[[Sequence[Image.Image]], list[Detections]]


def is_ultralytics(name: str) -> bool:
    return name.endswith(".pt") or (
        name.startswith("yolo") and "/" not in name and not Path(name).is_dir()
    )


def load_detector(source: str, size: int, device: torch.device, cache: Path) -> Detector:
    if is_ultralytics(source):
        return _ultralytics(source, size, device, cache)
    return _transformers(source, size, device)


def best_boxes(boxes: torch.Tensor, scores: torch.Tensor, names: Sequence[str]) -> Detections:
    count = min(max(int((scores > CONFIDENCE).sum()), FEWEST), MOST)
    best = scores.argsort(descending=True, stable=True)[:count]
    return Detections(
        boxes=boxes[best].float().cpu().numpy(),
        scores=scores[best].tolist(),
        names=[names[at].lower() for at in best.tolist()],
    )


def import_ultralytics(cache: Path) -> Any:
    """With no look-ups, analytics, installs or unpickling, and the user's settings untouched."""
    (cache / "ultralytics").mkdir(parents=True, exist_ok=True)
    os.environ.update(
        YOLO_OFFLINE="1",  # Weights still download on request.
        YOLO_AUTOINSTALL="0",
        ULTRALYTICS_SAFE_LOAD="1",
        YOLO_VERBOSE="0",
        YOLO_CONFIG_DIR=str(cache / "ultralytics"),
    )
    # Importing it would limit PyTorch to one thread, and patch Pillow to install plugins.
    os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))
    open_image = Image.open
    import ultralytics.models

    Image.open = open_image
    return ultralytics


def _load_yolo(source: str, cache: Path) -> Any:
    try:
        ultralytics = import_ultralytics(cache)
    except ImportError as error:
        # Its OpenCV links to libGL, which servers often lack.
        raise InputError(
            f"vision.detector: cannot import ultralytics: {error}. Install what is missing (libGL "
            "is Debian's libgl1), or set vision.detector=facebook/detr-resnet-50."
        ) from error
    if not getattr(ultralytics.utils, "SAFE_LOAD", False):
        raise InputError(
            "vision.detector: ultralytics would let the file run code. Upgrade it, and set "
            "ULTRALYTICS_SAFE_LOAD=1 if your own program imports it first."
        )
    weights = source.removesuffix(".pt") + ".pt"
    # A file's path is absolute. Any other name is ultralytics' own, which it downloads to here.
    if not Path(weights).is_absolute():
        # It turns yolov5l into yolov5lu only where the whole path has no "u".
        name = ultralytics.utils.checks.check_yolov5u_filename(weights)
        weights = str(cache / "ultralytics" / name)
    try:
        with filelock.FileLock(cache / "ultralytics/.lock"):  # One process downloads.
            return ultralytics.YOLO(weights, task="detect")
    except (OSError, TypeError, RuntimeError, ImportError, pickle.UnpicklingError) as error:
        raise InputError(f"vision.detector: cannot load '{source}': {error}") from error


def _ultralytics(source: str, size: int, device: torch.device, cache: Path) -> Detector:
    model = _load_yolo(source, cache)

    def predict(images: Sequence[Image.Image], floor: float = 0.001) -> list[Any]:
        # Square padding makes an image's boxes independent of the others in its batch.
        return model.predict(
            list(images),
            imgsz=size,
            conf=floor,
            max_det=MOST,
            rect=False,
            device=device,
            verbose=False,
        )

    def detect(images: Sequence[Image.Image]) -> list[Detections]:
        # The floor spares NMS thousands of boxes. An image that it leaves short is done without it.
        found = [
            (one if len(one) >= FEWEST else predict([image], floor=0.0)[0]).cpu()
            for image, one in zip(images, predict(images), strict=True)
        ]
        return [
            best_boxes(one.boxes.xyxy, one.boxes.conf, [one.names[int(c)] for c in one.boxes.cls])
            for one in found
        ]

    # Its first prediction takes a thread from PyTorch, for every later stage too.
    threads = torch.get_num_threads()
    predict([Image.new("RGB", (size, size))])
    torch.set_num_threads(threads)
    return detect


def _transformers(source: str, size: int, device: torch.device) -> Detector:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    model = AutoModelForObjectDetection.from_pretrained(source, dtype=torch.float32).to(device)
    processor = AutoImageProcessor.from_pretrained(source)
    if processor.size.get("shortest_edge"):  # Others, such as RT-DETR, have one fixed size.
        processor = AutoImageProcessor.from_pretrained(
            source, size={"shortest_edge": size, "longest_edge": 2 * size}
        )

    @torch.inference_mode()
    def detect_alike(images: list[Image.Image]) -> list[Detections]:
        outputs = model(**processor(images, return_tensors="pt").to(device))
        sizes = [image.size[::-1] for image in images]
        return [
            best_boxes(
                one["boxes"],
                one["scores"],
                [model.config.id2label[c] for c in one["labels"].tolist()],
            )
            for one in processor.post_process_object_detection(outputs, 0.0, sizes)
        ]

    def detect(images: Sequence[Image.Image]) -> list[Detections]:
        # Padding would make an image's boxes depend on the others in its batch.
        found: dict[int, Detections] = {}
        for shape in {image.size for image in images}:
            alike = [at for at, image in enumerate(images) if image.size == shape]
            found.update(zip(alike, detect_alike([images[at] for at in alike]), strict=True))
        return [found[at] for at in range(len(images))]

    return detect
