"""The Vision Transformer, with transformers' pooler."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from vlc_jax.config import settings
from vlc_jax.models.encoder import Encoder
from vlc_jax.models.layers import Linear, layer_norm
from vlc_jax.records.schema import IMAGE_SIDE


class ViTSizes(settings.Encoder, frozen=True):
    patch: int = 32

    @property
    def grid(self) -> int:
        return IMAGE_SIDE // self.patch


class Encoded(NamedTuple):
    patches: Float[Array, "batch patches width"]
    pooled: Float[Array, "batch width"]


class ViT(nnx.Module):
    def __init__(self, sizes: ViTSizes, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.patch = sizes.patch
        self.projection = Linear(3 * sizes.patch**2, sizes.width, dtype, rngs)
        self.class_token = nnx.Embed(1, sizes.width, rngs=rngs)
        self.positions = nnx.Embed(1 + sizes.grid**2, sizes.width, rngs=rngs)
        self.encoder = Encoder(sizes, pre_norm=True, rate=0, dtype=dtype, rngs=rngs)
        self.norm = layer_norm(sizes.width, rngs)
        self.pooler = Linear(sizes.width, sizes.width, dtype, rngs)

    def __call__(self, pixels: UInt8[Array, "batch 224 224 3"]) -> Encoded:
        batch, grid = len(pixels), IMAGE_SIDE // self.patch
        # A convolution whose stride is its size is one product over flattened patches.
        patches = pixels.reshape(batch, grid, self.patch, grid, -1).swapaxes(2, 3)
        patches = self.projection(patches.reshape(batch, grid**2, -1) / 127.5 - 1)
        class_token = self.class_token(jnp.zeros((batch, 1), int))
        x = jnp.concatenate([class_token, patches], axis=1) + self.positions.embedding[...]
        x = self.norm(self.encoder(x))
        return Encoded(x[:, 1:], jnp.tanh(self.pooler(x[:, 0], jnp.float32)))
