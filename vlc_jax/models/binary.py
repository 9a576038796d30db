"""The two models of the binary VQA paper. Equation numbers are the paper's."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from vlc_jax.config import settings
from vlc_jax.models.base import Model, Output
from vlc_jax.models.hardware import resolve_dtype
from vlc_jax.models.layers import Linear, dropout, layer_norm
from vlc_jax.models.product import product
from vlc_jax.models.vit import Encoded, ViT

ANSWERS = ["no", "yes"]


class Pair(NamedTuple):
    # Pixels if the model has a ViT of its own; else what `view` made of a frozen backbone's output.
    image: Array
    question: Float[Array, "batch dim"]


def _linear(inputs: int, outputs: int, dtype: DTypeLike, rngs: nnx.Rngs) -> Linear:
    like_pytorch = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
    return Linear(inputs, outputs, dtype, rngs, like_pytorch)


class JointEmbedding(nnx.Module):
    """Equations 6 and 7: the product of the image's and the question's embeddings."""

    def __init__(
        self, config: settings.BinaryJoint, image_width: int, text_width: int, rngs: nnx.Rngs
    ) -> None:
        self.rate = config.dropout
        self.image = _linear(image_width, config.width, config.dtype, rngs)
        self.question = _linear(text_width, config.width, config.dtype, rngs)

    def __call__(self, image: Array, question: Array, rngs: nnx.Rngs | None) -> tuple[Array, None]:
        image = dropout(nnx.relu(self.image(image)), self.rate, rngs)
        question = dropout(nnx.relu(self.question(question)), self.rate, rngs)
        return image * question, None


class PatchAttention(nnx.Module):
    """Equations 9 to 11: the question attends to the image's patches."""

    def __init__(
        self, config: settings.BinaryAttention, image_width: int, text_width: int, rngs: nnx.Rngs
    ) -> None:
        self.heads = config.heads
        self.query = _linear(text_width, config.width, config.dtype, rngs)
        # A key bias would add the same to every score, which the softmax ignores.
        self.key = nnx.Param(_linear(image_width, config.width, config.dtype, rngs).kernel[...])
        self.value = _linear(image_width, config.width, config.dtype, rngs)
        self.norm = layer_norm(config.width, rngs, epsilon=1e-5)

    def __call__(
        self,
        patches: Float[Array, "batch patches channels"],
        question: Array,
        rngs: nnx.Rngs | None,
    ) -> tuple[Float[Array, "batch width"], Float[Array, "batch patches"]]:
        def by_head(x: Array) -> Array:
            return x.reshape(*x.shape[:-1], self.heads, -1)

        def times(spec: str, left: Array, right: Array) -> Array:
            return product(spec, left.astype(self.query.dtype), right, jnp.float32)

        # With one query, no patch needs projecting: q(KW)' = (qW')K', and a(VW) = (aV)W.
        query = self.query(question)
        probe = times("bhd,chd->bhc", by_head(query), by_head(self.key[...]))
        # XLA's float32 matrix-vector products take a CPU nearly twice as long as plain sums.
        as_sums = self.heads == 1 and self.query.dtype == "float32"
        scores = (
            (probe * patches).sum(axis=-1)[:, None]
            if as_sums
            else times("bhc,bpc->bhp", probe, patches)
        )
        attention = jax.nn.softmax(scores / math.sqrt(query.shape[-1] // self.heads))
        seen = (
            (attention.mT * patches).sum(axis=1, keepdims=True)
            if as_sums
            else times("bhp,bpc->bhc", attention, patches)
        )
        attended = times("bhc,chd->bhd", seen, by_head(self.value.kernel[...]))
        attended = attended.reshape(query.shape) + self.value.bias[...]
        return self.norm(attended) + query, attention.mean(axis=1)


BinaryConfig = settings.BinaryJoint | settings.BinaryAttention


def view(config: BinaryConfig, encoded: Encoded) -> Array:
    """What a model sees of an image. It has no weights, so a frozen backbone's can be kept."""
    if isinstance(config, settings.BinaryJoint):
        return encoded.pooled.astype(resolve_dtype(config.dtype))
    patches = encoded.patches.astype(jnp.float32)
    if config.grid:
        batch, count, channels = patches.shape
        cell = math.isqrt(count) // config.grid
        cells = patches.reshape(batch, config.grid, cell, config.grid, cell, channels)
        patches = cells.mean(axis=(2, 4)).reshape(batch, -1, channels)
    # Section 4.3: each channel has norm 1 over the patches.
    scale = jax.lax.rsqrt(jnp.square(patches).sum(axis=1, keepdims=True) + 1e-24)
    return (patches * scale).astype(resolve_dtype(config.dtype))


class BinaryVqa(Model):
    def __init__(
        self,
        config: BinaryConfig,
        image_width: int,
        text_width: int,
        vit: ViT | None,
        rngs: nnx.Rngs,
    ) -> None:
        self.config, self.vit = nnx.static(config), vit
        self.combine = (
            JointEmbedding(config, image_width, text_width, rngs)
            if isinstance(config, settings.BinaryJoint)
            else PatchAttention(config, image_width, text_width, rngs)
        )
        self.hidden = _linear(config.width, config.hidden_width, config.dtype, rngs)
        self.output = _linear(config.hidden_width, 1, config.dtype, rngs)

    def __call__(self, inputs: Pair, rngs: nnx.Rngs | None = None) -> Output:
        image = inputs.image if self.vit is None else view(self.config, self.vit(inputs.image))
        combined, attention = self.combine(image, inputs.question, rngs)
        hidden = dropout(nnx.relu(self.hidden(combined)), self.config.dropout, rngs)
        yes = self.output(hidden, jnp.float32)
        # The sigmoids of these two are the probabilities of "no" and "yes".
        return Output(jnp.concatenate([-yes, yes], axis=-1), attention)

    def losses(self, output: Output, targets: Mapping[str, Array]) -> dict[str, Array]:
        return {
            "answer": optax.sigmoid_binary_cross_entropy(output.logits[:, 1], targets["answer"])
        }
