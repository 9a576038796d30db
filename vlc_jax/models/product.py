"""A matrix product whose backward pass runs in the same low precision as its forward pass.

Left to autodiff, a product with a float32 result gets float32 backward products, at half the
speed, and a float32 weight's gradient is rounded to bfloat16 on its way back.
"""

import functools

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def product(spec: str, left: Array, right: Array, result: DTypeLike) -> Array:
    """`einsum` in the dtype of `left`. Each axis in `spec` must be in two of its three terms."""
    return _forward(spec, left, right, result)[0]


def _forward(spec: str, left: Array, right: Array, result: DTypeLike) -> tuple[Array, tuple]:
    return _einsum(spec, left, right, result), (left, right)


def _backward(
    spec: str, result: DTypeLike, operands: tuple, gradient: Array
) -> tuple[Array, Array]:
    left, right = operands
    of_left, of_right, of_result = spec.replace("->", ",").split(",")
    gradient = gradient.astype(left.dtype)
    return (
        _einsum(f"{of_result},{of_right}->{of_left}", gradient, right, left.dtype),
        _einsum(f"{of_left},{of_result}->{of_right}", left, gradient, right.dtype),
    )


def _einsum(spec: str, left: Array, right: Array, result: DTypeLike) -> Array:
    # Unless told, a GPU rounds float32 operands to TF32, and a TPU to bfloat16.
    precision = "highest" if left.dtype == jnp.float32 else None
    right = right.astype(left.dtype)
    return jnp.einsum(spec, left, right, precision=precision, preferred_element_type=result)


product.defvjp(_forward, _backward)
