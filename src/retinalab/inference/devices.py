"""Which device to use, and why a GPU that is there cannot be used."""

import multiprocessing
import os
import re
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from retinalab.errors import InputError

_NO_GPU = re.compile(r"no NVIDIA driver|No CUDA GPUs|No HIP GPUs|not compiled with CUDA")
_TAKEN = re.compile(r"out of memory|busy or unavailable")
_HELD: list[FileLock] = []  # until the process ends


def choose_device(name: str = "auto") -> torch.device:
    """Return the device of this name. `auto` is a CUDA GPU if one can be used, and otherwise the CPU.

    Raises:
        InputError: If this machine has no such device.
    """
    if name in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        name = f"cuda:{sweep_slot() % torch.cuda.device_count()}"
    try:
        return torch.zeros(1, device="cpu" if name == "auto" else name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = gpu_problem() or "Name one such as cpu, cuda or cuda:1."
        raise InputError(f"There is no device '{name}' here. {reason}") from error


def gpu_problem(index: int | None = None) -> str | None:
    """Return why an NVIDIA GPU cannot be used, or None if it works, is hidden or does not exist.

    Args:
        index: The GPU's number; by default, that of the one that `auto` takes.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        torch.cuda.init()
        index = sweep_slot() % torch.cuda.device_count() if index is None else index
        # A build that is too old or too new for the card starts up, and fails at its first kernel.
        torch.ones(1, device=f"cuda:{index}").add(1).item()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        if _TAKEN.search(reason):
            return f"GPU {index or 0} is full or in use ({reason}). Wait, or choose another with CUDA_VISIBLE_DEVICES."
        if not _NO_GPU.search(reason) or _driver_lists_a_gpu():
            return (
                f"This machine has a GPU that PyTorch {torch.__version__} cannot use: {reason}. "
                "Install a build of PyTorch that suits the card and its driver."
            )
    return None


def in_sweep_worker() -> bool:
    """Return whether this process is one of joblib's workers, which run a sweep's jobs side by side."""
    return multiprocessing.current_process().name.startswith("LokyProcess")


@cache
def sweep_slot() -> int:
    """Return the lowest number that no other living worker of this sweep has, so that each keeps to its own GPU."""
    for slot in count() if in_sweep_worker() else ():
        lock = FileLock(Path(tempfile.gettempdir(), f"retinalab-{os.getppid()}-{slot}.lock"), blocking=False)
        with suppress(Timeout, PermissionError):
            lock.acquire()
            _HELD.append(lock)
            return slot
    return 0


def _driver_lists_a_gpu() -> bool:
    try:
        return b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=20, check=False).stdout
    except OSError, subprocess.TimeoutExpired:
        return False
