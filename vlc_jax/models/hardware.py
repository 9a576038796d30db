"""What this machine is fast at."""

import functools
from pathlib import Path

import jax
from jax.typing import DTypeLike


@functools.cache
def cpu_info() -> str:
    """The processor's name and instruction sets, on Linux."""
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def computes_in_bfloat16(device: jax.Device) -> bool:
    if device.platform == "cpu":
        return "avx512_bf16" in cpu_info()
    # Of the accelerators, only NVIDIA's before Ampere do not.
    return not getattr(device, "compute_capability", "").startswith(("5.", "6.", "7."))


def steps_a_compilation() -> int:
    """Roughly how many updates take as long as compiling one, which no accelerator speeds up."""
    return 15 if jax.default_backend() == "cpu" else 500


def resolve_dtype(dtype: DTypeLike) -> DTypeLike:
    """Settles "auto": emulated bfloat16 is slower than float32, as well as less exact."""
    if dtype != "auto":
        return dtype
    return "bfloat16" if computes_in_bfloat16(jax.local_devices()[0]) else "float32"
