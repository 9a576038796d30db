"""Sets glibc's allocator up for a CPU, where every step allocates and frees gigabytes."""

import importlib.util
import os
import platform
import sys

TUNABLES = {
    # Keep freed memory, which would otherwise come back as fresh pages on every step.
    "arena_max": 1,
    "mmap_max": 0,
    "trim_threshold": 2**40,
    # Cached scraps would keep large free blocks apart, and the heap would keep growing.
    "mxfast": 0,
    "tcache_count": 0,
    "hugetlb": 1,
}


def restart_with_tuned_allocator() -> None:
    """Call first in a program: glibc reads these settings only when a process starts."""
    # An accelerator has its own allocator, and its host too many threads for one arena.
    has_accelerator = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if has_accelerator or "GLIBC_TUNABLES" in os.environ or platform.libc_ver()[0] != "glibc":
        return
    tunables = ":".join(f"glibc.malloc.{name}={value}" for name, value in TUNABLES.items())
    os.execve(sys.executable, sys.orig_argv, {**os.environ, "GLIBC_TUNABLES": tunables})
