"""What `model.dtype=auto` stands for."""

import functools
from pathlib import Path

import jax
from jax.typing import DTypeLike

CPU_INFO = Path("/proc/cpuinfo")


def resolve(dtype: DTypeLike) -> DTypeLike:
    """Emulated bfloat16 is slower than float32, as well as less exact."""
    if dtype != "auto":
        return dtype
    return "bfloat16" if _computes_in_bfloat16() else "float32"


@functools.cache
def _computes_in_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return CPU_INFO.exists() and "avx512_bf16" in CPU_INFO.read_text()
    # Of the accelerators, only NVIDIA's before Ampere do not.
    return not getattr(device, "compute_capability", "").startswith(("5.", "6.", "7."))
