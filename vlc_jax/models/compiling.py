"""`jax.jit` with the compiler options that suit these models."""

from collections.abc import Callable
from typing import Any

import jax

from vlc_jax.models.hardware import cpu_info

CPU_OPTIONS = {
    # XLA keeps to 256-bit vectors by default, even on a processor with wider ones.
    "xla_cpu_prefer_vector_width": 512,
    # As fast as the default order, with a quarter less scratch space.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
if "avx2" in cpu_info() and "avx512" not in cpu_info():
    # Here Eigen's matrix products beat YNNPACK's, which keeps only the softmax and the sums.
    CPU_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_REDUCE"


def jit(function: Callable[..., Any], **arguments: Any) -> Any:
    options = CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options, **arguments)
