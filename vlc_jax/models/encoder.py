"""The transformer encoder that VL-BERT and ViT share."""

import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from vlc_jax.config import settings
from vlc_jax.models.layers import Attention, Linear, dropout, gelu, layer_norm, select


class Block(nnx.Module):
    """Attention, then an MLP. BERT normalises after each residual sum, ViT before each branch."""

    def __init__(
        self, sizes: settings.Encoder, pre_norm: bool, rate: float, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        self.pre_norm, self.rate = pre_norm, rate
        self.attention = Attention(sizes.width, sizes.width, sizes.heads, rate, dtype, rngs)
        self.attention_norm = layer_norm(sizes.width, rngs)
        self.expand = Linear(sizes.width, sizes.mlp_width, dtype, rngs)
        self.contract = Linear(sizes.mlp_width, sizes.width, dtype, rngs)
        self.mlp_norm = layer_norm(sizes.width, rngs)

    def __call__(
        self,
        x: Float[Array, "rows length width"],
        visible: Bool[Array, "rows length length"] | None,
        wanted: Int[Array, "rows count"] | None,
        rngs: nnx.Rngs | None,
    ) -> Array:
        queries = keys = self.attention_norm(x) if self.pre_norm else x
        if wanted is not None:
            x, queries = select(x, wanted), select(queries, wanted)
            visible = None if visible is None else select(visible, wanted)
        x = x + dropout(self.attention(queries, keys, visible, rngs)[0], self.rate, rngs)
        if self.pre_norm:
            return x + self.mlp(self.mlp_norm(x), rngs)
        x = self.attention_norm(x)
        return self.mlp_norm(x + self.mlp(x, rngs))

    def mlp(self, x: Array, rngs: nnx.Rngs | None) -> Array:
        return dropout(self.contract(gelu(self.expand(x))), self.rate, rngs)


class Encoder(nnx.Module):
    def __init__(
        self,
        sizes: settings.Encoder,
        *,
        pre_norm: bool,
        rate: float,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        blocks = [Block(sizes, pre_norm, rate, dtype, rngs) for _ in range(sizes.layers)]
        self.blocks = nnx.List(blocks)

    def __call__(
        self,
        x: Float[Array, "rows length width"],
        visible: Bool[Array, "rows length length"] | None = None,
        wanted: Int[Array, "rows count"] | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> Array:
        """Given `wanted`, the last block computes and returns only those tokens of each row."""
        x = x.astype(jnp.float32)
        *early, last = self.blocks
        for block in early:
            x = block(x, visible, None, rngs)
        return last(x, visible, wanted, rngs)
