"""This process: its place among others, and settings that make a CPU faster, which only commands apply."""

import ctypes
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h


def tune_process() -> None:
    """Apply the settings that make training on a CPU faster. Call this before importing torch."""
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


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables within a block, and afterwards undo every change to the environment."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in set(os.environ) - set(before):
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide warnings within a block, and afterwards restore their filters and the environment."""
    with environment(), warnings.catch_warnings(action="ignore"):
        yield


def offline_imports() -> AbstractContextManager[None]:
    """Return a context in which importing albumentations makes no network request."""
    return environment(NO_ALBUMENTATIONS_UPDATE="1")


def slurm_tasks() -> int:
    """Return how many processes srun started together. A batch script's own variables do not tell."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def has_nonzero_rank() -> bool:
    """Return whether a launcher started this process with a rank above 0."""
    return os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0") if slurm_tasks() > 1 else "0") != "0"
