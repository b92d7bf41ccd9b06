"""This process: its place among others, and settings that make a CPU faster, which only commands apply."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h


def tune_process() -> None:
    """Call this before importing torch."""
    # By default idle threads spin for milliseconds. Beside any other busy process, small steps then take ten
    # times as long.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which must then zero it again for the next step.

    On a CPU that takes up to a third of a training step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def slurm_tasks() -> int:
    """How many processes srun started together. A batch script's own variables describe no such thing."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def is_follower() -> bool:
    """Whether a launcher started this process as other than the first of several."""
    return os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0") if slurm_tasks() > 1 else "0") != "0"
