"""How many folds of a run are fitted at the same time, and on what."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import joblib
import psutil
import torch

from retinalab.inference.backend import Backend
from retinalab.methods.base import FoldCost

# Below this many pixels in all of a fold's epochs, which are 1,000 images of 224 px, starting processes does not pay.
_WORTH_IT = 1000 * 224**2
_PROCESS_BYTES = 500e6  # what a worker needs besides its network


@dataclass(frozen=True)
class FoldLayout:
    """The processes that fit folds side by side.

    Attributes:
        processes: How many there are. With 1, the folds are fitted one after another in the run's own process.
        threads: How many threads each computes with. The last digits of a CPU's results depend on this number.
    """

    processes: int
    threads: int


def fold_layout(wanted: int | None, folds: int, backend: Backend, cost: FoldCost | None) -> FoldLayout:
    """Choose the layout. It does not depend on the machine's load, so a resumed run gets the same one.

    Args:
        wanted: The user's number of processes, or None to choose the fastest.
        folds: The number of folds in the whole run.
        backend: What the run computes on.
        cost: What one fold takes, or None where parallel folds gain nothing.
    """
    cores = min(torch.get_num_threads(), joblib.cpu_count())
    if wanted is None:
        wanted = 1
        if cost is not None and cost.pixels >= _WORTH_IT:
            if backend.device.type == "cuda":
                wanted = torch.cuda.device_count()
            elif backend.device.type == "cpu":
                wanted = _cpu_processes(folds, cores, int(_memory() / 2 // (cost.memory + _PROCESS_BYTES)))
    processes = min(wanted, folds)
    return FoldLayout(processes, max(cores // processes, 1) if processes > 1 else torch.get_num_threads())


def _cpu_processes(folds: int, cores: int, room: int) -> int:
    """Return the most processes that there is room for and that keep the cores busy to the end.

    A network gains less from more threads than from a core of its own. Five folds on two cores take three processes:
    with two, the last fold would leave a core idle.
    """
    if cores == 1:
        return 1
    for rounds in range(max(folds // cores, 1), folds):
        if (processes := math.ceil(folds / rounds)) <= room:
            busy = folds / rounds * max(cores // processes, 1) / cores
            return processes if busy > 0.6 else 1
    return 1


def _memory() -> float:
    """Return the bytes that this run may use: the machine's, or less within a container or a Slurm job."""
    limits = [float(psutil.virtual_memory().total)]
    with suppress(OSError):
        limits.append(float(Path("/sys/fs/cgroup/memory.max").read_text("ascii").replace("max", "inf")))
    for name, times in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", joblib.cpu_count())):
        limits.append(float(os.environ.get(name, 0)) * times * 2**20 or math.inf)
    return min(limits)
