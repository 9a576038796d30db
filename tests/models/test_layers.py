import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from baselines import parity
from vlc_jax.models.layers import Attention, dropout
from vlc_jax.training.step import DROPOUT_GENERATOR


def test_dropout_has_its_rate_and_an_independent_mask_everywhere():
    rngs = nnx.Rngs(dropout=jax.random.key(0, impl=DROPOUT_GENERATOR))
    first, second = (np.asarray(dropout(jnp.ones((400, 500)), 0.1, rngs)) for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 1 / 0.9])
    assert (first == 0).mean() == pytest.approx(0.1, abs=0.003)
    for one, other in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert ((one == 0) & (other == 0)).mean() == pytest.approx(0.01, abs=0.001)


def test_attention_dropout_differs_between_examples_and_heads():
    attention, x = Attention(8, 8, 2, 0.5, "float32", nnx.Rngs(0)), jnp.ones((2, 10, 8))
    dropped = np.asarray(attention(x, x, rngs=nnx.Rngs(dropout=1))[1] == 0).reshape(4, -1)
    assert len(np.unique(dropped, axis=0)) == 4


def test_bfloat16_gradients_are_float32_and_close_to_the_exact_ones():
    x = jax.random.normal(jax.random.key(0), (2, 10, 32))

    def gradients(dtype):
        attention = Attention(32, 32, 2, 0, dtype, nnx.Rngs(0))
        found = jax.jit(nnx.grad(lambda model: jnp.square(model(x, x)[0]).sum()))(attention)
        return [found[name]["kernel"][...] for name in ("query", "key", "value", "output")]

    for rounded, exact in zip(gradients("bfloat16"), gradients("float32"), strict=True):
        assert rounded.dtype == jnp.float32
        assert 0 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.02


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(("dtype", "precision"), [("float32", "HIGHEST"), ("bfloat16", "DEFAULT")])
def test_accelerators_multiply_in_the_dtype_asked_for(platform, dtype, precision):
    attention, x = Attention(8, 8, 2, 0, dtype, nnx.Rngs(0)), jnp.ones((2, 10, 8))
    step = jax.jit(nnx.value_and_grad(lambda model: model(x, x)[0].sum()))
    program = step.trace(attention).lower(lowering_platforms=(platform,)).as_text()
    assert set(re.findall(r"dot_general.*precision = \[(\w+)", program)) == {precision}


def test_updates_match_pytorch():
    sizes = ("model.layers=1", "model.mlp_width=64", "train.batch_size=4", "train.warmup_steps=2")
    found = parity.measure(sizes, updates=5)
    assert all(found[name] < allowed for name, allowed in parity.TOLERANCES.items()), found
