"""The frozen ViT-B/32, from pixels to patches, against transformers'."""

import jax
import numpy as np

from baselines.timing import Benchmark, Side, Work, fastest
from baselines.workload import random_weights
from vlc_jax.families.views import IMAGES_A_DEVICE
from vlc_jax.models.base import Blueprint
from vlc_jax.models.compiling import jit
from vlc_jax.models.vit import ViT, ViTSizes
from vlc_jax.training.startup import start_jax

IMAGES = 128


def _pixels() -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(IMAGES, 224, 224, 3), dtype=np.uint8)


def ours(dtype: str) -> Side:
    start_jax()
    blueprint = Blueprint(lambda rngs: ViT(ViTSizes(), dtype, rngs))
    weights = jax.device_put(blueprint.for_inference(random_weights(blueprint)))
    encode = jit(lambda weights, pixels: blueprint.bind(weights)(pixels))
    batches = [*map(jax.device_put, np.split(_pixels(), IMAGES // IMAGES_A_DEVICE))]
    return Side(lambda: jax.device_get([encode(weights, batch) for batch in batches]))


def tuned(dtype: str) -> Side:
    import torch
    from transformers import ViTConfig, ViTModel

    from baselines.graphs import graphed
    from baselines.learner import DEVICE
    from preprocess.kernels import use_faster_kernels

    pixels = torch.tensor(_pixels(), device=DEVICE).permute(0, 3, 1, 2)
    on_gpu = DEVICE.type == "cuda"

    def set_up(choice: tuple[int, bool]) -> Work:
        size, compiled = choice
        model = ViTModel(ViTConfig(patch_size=32, attn_implementation="sdpa"))
        model.eval().to(DEVICE, getattr(torch, dtype))
        if compiled:
            model.compile()
        else:
            use_faster_kernels(model)

        def encode(batch: torch.Tensor) -> torch.Tensor:
            return model((batch / 127.5 - 1).to(model.dtype)).last_hidden_state

        run = graphed(encode) if on_gpu else encode
        return torch.inference_mode()(lambda: [run(batch).cpu() for batch in pixels.split(size)])

    choices = [(16, False), (32, False), (128, False), (128 if on_gpu else 64, True)]
    size, compiled = fastest(choices, set_up)
    described = f"batch {size}" + ", compiled" * compiled + ", graphed" * on_gpu
    return Side(set_up((size, compiled)), described)


BENCHMARKS = {"vit": Benchmark({"ours": ours, "tuned": tuned}, IMAGES, "image")}
