"""Region features, pooled from the last feature map of a timm or transformers image encoder."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision.ops import roi_align
from torchvision.transforms.functional import normalize, to_tensor

from vlc_jax.errors import InputError
from vlc_jax.files import read_json
from vlc_jax.hub import model_file

SAMPLES_A_SIDE = 7


class _Encoder(NamedTuple):
    encode: Callable[[torch.Tensor], torch.Tensor]
    size: int
    mean: list[float]
    std: list[float]


class Backbone:
    def __init__(self, source: str, size: int | None, device: torch.device) -> None:
        config = read_json(model_file(source, "config.json", "vision.backbone"), dict[str, Any])
        if config.get("model_type") == "vit_mae":
            raise InputError(
                f"vision.backbone: '{source}' drops and shuffles its patches. Use timm's MAE."
            )
        load = _timm if "pretrained_cfg" in config else _transformers
        self.device, self._encoder = device, load(source, size, device)

    @torch.inference_mode()
    def feature_maps(self, images: Sequence[Image.Image]) -> torch.Tensor:
        """Images are squashed to a square, since cropping would lose the regions at the edges."""
        encode, size, mean, std = self._encoder
        squares = [
            to_tensor(image.resize((size, size), Image.Resampling.BICUBIC)) for image in images
        ]
        pixels = normalize(torch.stack(squares).to(self.device), mean, std)
        maps = encode(pixels.contiguous(memory_format=torch.channels_last)).float()
        if maps.ndim == 3:  # Tokens: class and register tokens first, then the patches.
            side = math.isqrt(maps.shape[1])
            maps = maps[:, -(side**2) :].unflatten(1, (side, side))
        channels_last = maps.shape[1] == maps.shape[2] != maps.shape[3]
        return maps.permute(0, 3, 1, 2) if channels_last else maps


def pool_grid(
    feature_map: torch.Tensor, size: tuple[int, int], grid: int
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and features of equal cells, row by row."""
    cells = [(x, y, x + 1, y + 1) for y in range(grid) for x in range(grid)]
    features = torch.nn.functional.adaptive_avg_pool2d(feature_map, grid).flatten(1).T
    return np.array(cells) / grid * (np.tile(size, 2) - 1), features.cpu().numpy()


def pool_boxes(feature_map: torch.Tensor, size: tuple[int, int], boxes: np.ndarray) -> np.ndarray:
    scaled = torch.tensor(boxes / np.tile(size, 2) * feature_map.shape[-1]).to(feature_map)
    pooled = roi_align(feature_map[None], [scaled], 1, sampling_ratio=SAMPLES_A_SIDE, aligned=True)
    return pooled.flatten(1).cpu().numpy()


def _timm(source: str, size: int | None, device: torch.device) -> _Encoder:
    import timm

    name = f"local-dir:{source}" if Path(source).is_dir() else f"hf-hub:{source}"
    model = timm.create_model(name, pretrained=True).eval()
    usual = timm.data.resolve_model_data_config(model)
    size = size or usual["input_size"][-1]
    if hasattr(model, "set_input_size"):
        model.set_input_size(img_size=(size, size))
    model.to(device, memory_format=torch.channels_last)
    return _Encoder(model.forward_features, size, usual["mean"], usual["std"])


def _transformers(source: str, size: int | None, device: torch.device) -> _Encoder:
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(source)
    model = AutoModel.from_pretrained(source, dtype=torch.float32)  # Else the file's own.
    model = getattr(model, "vision_model", model).to(device)  # CLIP has a text side too.
    crop = getattr(processor, "crop_size", None) or processor.size
    usual = crop.get("height") or crop["shortest_edge"]
    resized = {"interpolate_pos_encoding": True} if size not in (None, usual) else {}
    return _Encoder(
        lambda pixels: model(pixels, **resized).last_hidden_state,
        size or usual,
        processor.image_mean,
        processor.image_std,
    )
