"""VLC-BERT's addition to VL-BERT: attention over commonsense inferences."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from vlc_jax.config import settings
from vlc_jax.models.layers import Attention, layer_norm


class Fused(NamedTuple):
    token: Float[Array, "*examples width"]
    attention: Float[Array, "*examples k+1"]


class CommonsenseFusion(nnx.Module):
    """Condenses K inferences into one token, weighted by their relevance to the question."""

    def __init__(self, config: settings.VLCBert, embedding_width: int, rngs: nnx.Rngs) -> None:
        self.norm = layer_norm(embedding_width, rngs, epsilon=1e-5)
        self.attention = Attention(
            embedding_width, config.width, config.fusion_heads, config.dropout, config.dtype, rngs
        )

    def __call__(
        self,
        inferences: Float[Array, "*examples k dim"],
        question: Float[Array, "*examples dim"],
        rngs: nnx.Rngs | None = None,
    ) -> Fused:
        # The question is also a key, so the model can ignore every inference.
        keys = self.norm(jnp.concatenate([inferences, question[..., None, :]], axis=-2))
        token, weights = self.attention(keys[..., -1:, :], keys, rngs=rngs)
        return Fused(token=token[..., 0, :], attention=weights.mean(axis=-3)[..., 0, :])
