"""`jax.jit` with the compiler options that suit these models."""

from collections.abc import Callable
from typing import Any

import jax

# XLA keeps to 256-bit vectors by default, even on a processor with wider ones.
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def jit(function: Callable[..., Any], **arguments: Any) -> Any:
    options = CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options, **arguments)
