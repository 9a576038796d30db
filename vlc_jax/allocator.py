"""Makes glibc keep freed memory, which otherwise comes back as fresh pages on every step."""

import ctypes
import platform

M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = 1, -1, -4, -8


def keep_freed_memory() -> None:
    """Call before any thread starts: a thread with its own arena maps large blocks anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_ARENA_MAX, 1)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
        libc.mallopt(M_MXFAST, 0)  # Unmerged scraps would keep large free blocks apart.
