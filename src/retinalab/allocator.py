"""Keeping freed memory for reuse."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which must then zero it again for the next step.

    On a CPU that takes up to a third of a training step. This changes the whole process, so only commands call it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
