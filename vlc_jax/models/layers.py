"""The parts that every model is made of.

Weights are float32. Matrix products run in the model's `dtype`; the residual stream, softmax and
LayerNorm stay in float32. Dropout is on exactly when a call is given `rngs`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from vlc_jax.models.hardware import resolve_dtype
from vlc_jax.models.product import product

BERT_INIT = nnx.initializers.normal(0.02)


def dropout(x: Array, rate: float, rngs: nnx.Rngs | None) -> Array:
    if rngs is None or rate == 0:
        return x
    dropped = jax.random.bits(rngs.dropout(), x.shape, jnp.uint32) < np.uint32(rate * 2**32)
    # The barrier makes XLA keep the mask, rather than draw it again in the backward pass.
    return jnp.where(jax.lax.optimization_barrier(dropped), 0, x / (1 - rate))


@jax.checkpoint  # Cheaper to compute again than to keep its float32 intermediates.
def gelu(x: Array) -> Array:
    """BERT's exact GELU. Flax's default is the tanh approximation."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)


class Linear(nnx.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
        init: nnx.Initializer = BERT_INIT,
    ) -> None:
        self.dtype = resolve_dtype(dtype)
        self.kernel = nnx.Param(init(rngs.params(), (inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(
        self, x: Float[Array, "... inputs"], result: DTypeLike | None = None
    ) -> Float[Array, "... outputs"]:
        tokens, result = x.astype(self.dtype).reshape(-1, x.shape[-1]), result or self.dtype
        # A CPU's kernels are faster to float32 than to bfloat16.
        sums = jnp.float32 if jax.default_backend() == "cpu" else result
        # The bias is added in float32, so that its gradient is summed in float32 too.
        y = product("ti,io->to", tokens, self.kernel[...], sums) + self.bias[...]
        return y.astype(result).reshape(*x.shape[:-1], -1)


def layer_norm(
    width: int, rngs: nnx.Rngs, *, epsilon: float = 1e-12, gain: float = 1.0
) -> nnx.LayerNorm:
    start = nnx.initializers.constant(gain)
    return nnx.LayerNorm(width, epsilon=epsilon, dtype=jnp.float32, scale_init=start, rngs=rngs)


def select(x: Float[Array, "rows length width"], positions: Array) -> Array:
    """Picks tokens within each row, so that rows can stay on their own devices."""
    return jnp.take_along_axis(x, positions[..., None], axis=1, mode="promise_in_bounds")


class Attention(nnx.Module):
    """Multi-head attention with dropout on its weights, which fused kernels lack."""

    def __init__(
        self, inputs: int, width: int, heads: int, rate: float, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        self.heads, self.rate = heads, rate
        self.query = Linear(inputs, width, dtype, rngs)
        self.key = Linear(inputs, width, dtype, rngs)
        self.value = Linear(inputs, width, dtype, rngs)
        self.output = Linear(width, width, dtype, rngs)

    def __call__(
        self,
        queries: Float[Array, "*batch q inputs"],
        keys: Float[Array, "*batch k inputs"],
        visible: Bool[Array, "*batch q k"] | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> tuple[Float[Array, "*batch q width"], Float[Array, "*batch heads q k"]]:
        query, key, value = (
            x.reshape(*x.shape[:-1], self.heads, -1).swapaxes(-2, -3)
            for x in (self.query(queries), self.key(keys), self.value(keys))
        )
        # Scaling the queries, and masking by a sum, spares a pass over the scores.
        scores = product("...qd,...kd->...qk", query * query.shape[-1] ** -0.5, key, jnp.float32)
        if visible is not None:
            scores += jnp.where(visible[..., None, :, :], 0, -1e30)
        weights = dropout(jax.nn.softmax(scores), self.rate, rngs)
        mixed = product("...qk,...kd->...qd", weights.astype(value.dtype), value, value.dtype)
        return self.output(mixed.swapaxes(-2, -3).reshape(*queries.shape[:-1], -1)), weights
