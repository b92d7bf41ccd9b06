"""The processes that train one run together.

Lightning's own launcher would run the whole command line again in each process, sweep and all. So the processes
are started here, or by torchrun or srun, and Lightning's DDP joins them.
"""

import os
import re
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import cast

import joblib
import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import SLURMEnvironment

from retinalab.errors import InputError, LoneError, SharedError
from retinalab.failures import message
from retinalab.process import environment, slurm_tasks
from retinalab.training.logging import quiet_libraries
from retinalab.training.processes import run_in_processes

_TIMEOUT = timedelta(hours=24)  # the others wait while rank 0 fills the cache or fits a head
_GRACE_SECONDS = 3  # how long a process that has failed waits for the others to reach the same point
_LOST_PEER = re.compile(r"Connection (closed|reset) by peer|Broken pipe")  # gloo raises a plain RuntimeError


@dataclass(frozen=True)
class World:
    """This process's rank, the number of processes, and how many of them are on each node."""

    rank: int = 0
    size: int = 1
    per_node: int = 1

    @property
    def is_global_zero(self) -> bool:
        """Whether this process has rank 0."""
        return self.rank == 0

    @classmethod
    def join(cls) -> World:
        """Join the process group that a launcher started this process in, if any."""
        env = os.environ
        if "WORLD_SIZE" not in env and (tasks := slurm_tasks()) > 1:
            _join_slurm_step(tasks)
        if not dist.is_initialized():
            if int(env.get("WORLD_SIZE", 1)) == 1:
                return cls()
            if sys.platform == "win32":
                env.setdefault("USE_LIBUV", "0")  # its builds of PyTorch lack that library
            nccl = torch.cuda.is_available() and dist.is_nccl_available()  # without it, gloo serves the GPUs too
            dist.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=_TIMEOUT)
        return cls(dist.get_rank(), dist.get_world_size(), int(env.get("LOCAL_WORLD_SIZE", dist.get_world_size())))

    def from_rank_zero[Result](self, work: Callable[[], Result]) -> Result:
        """Run `work` on rank 0, and broadcast the result or the error."""
        if self.size == 1:
            return work()
        with self.share_errors():
            result = [work() if self.is_global_zero else None]
        dist.broadcast_object_list(result, device=torch.device("cpu"))
        return cast(Result, result[0])

    @contextmanager
    def share_errors(self) -> Iterator[None]:
        """Wait for all processes at the end of the block, and raise an error of any of them in all of them.

        If the others do not get there, as when they are waiting for this one's gradients, the error is raised here
        alone. This process must then exit, which ends their wait.
        """
        if self.size == 1:
            yield
            return
        text, errors = "", [""] * self.size
        try:
            yield
        except Exception as error:
            if not (text := message(error) or "") or not self._others_reach(self._count_block()):
                raise
        else:
            self._count_block()
        dist.all_gather_object(errors, text)
        if any(errors):
            raise SharedError(max(errors))

    @contextmanager
    def abort_on_lone_error(self) -> Iterator[None]:
        """Turn an error that was not shared into a `LoneError`, whose text is empty if another rank failed first."""
        try:
            yield
        except Exception as error:
            if self.size == 1 or isinstance(error, SharedError):
                raise
            if isinstance(error, RuntimeError) and _LOST_PEER.search(str(error)):
                raise LoneError from error
            raise LoneError(f"Error: {message(error)}" if message(error) else traceback.format_exc()) from error

    def _count_block(self) -> int:
        """Record that this process has reached the end of another `share_errors` block, and return its number."""
        return _blocks_ended(self.rank, 1)

    def _others_reach(self, block: int) -> bool:
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(_blocks_ended(rank) < block for rank in range(self.size)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True


def _blocks_ended(rank: int, more: int = 0) -> int:
    """Add to and return a counter in the process group's store, which can be read while the others are busy."""
    assert dist.group.WORLD is not None
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # torchrun keeps its store over restarts
    return dist.group.WORLD.get_group_store().add(f"retinalab/{attempt}/blocks/{rank}", more)


def spawn(size: int, work: Callable[[World], None]) -> None:
    """Run `work` in `size` new processes on this machine, which form a process group."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    run_in_processes(size, partial(_as_rank, size, port, work), max(joblib.cpu_count() // size, 1))


def _as_rank(size: int, port: int, work: Callable[[World], None], rank: int) -> None:
    _set_rank_variables(rank, size, size, "127.0.0.1", port)
    quiet_libraries()
    work(World.join())
    dist.barrier()
    dist.destroy_process_group()


def _join_slurm_step(tasks: int) -> None:
    """Set the rank variables from those of srun, whether it was given --ntasks or --ntasks-per-node."""
    per_node = tasks // int(os.environ.get("SLURM_STEP_NUM_NODES", 1))
    if "," in (counts := os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")):
        raise InputError(f"Each node needs the same number of tasks, and these have {counts}. Use --ntasks-per-node.")
    with environment(SLURM_NTASKS_PER_NODE=str(per_node)):  # Lightning insists on it
        slurm = SLURMEnvironment(auto_requeue=False)
        rank, address, port = slurm.global_rank(), slurm.main_address, slurm.main_port
    _set_rank_variables(rank, tasks, per_node, address, port)


def _set_rank_variables(rank: int, size: int, per_node: int, address: str, port: int) -> None:
    """Set the variables that torchrun would."""
    os.environ.update(
        RANK=str(rank),
        WORLD_SIZE=str(size),
        LOCAL_RANK=str(rank % per_node),
        LOCAL_WORLD_SIZE=str(per_node),
        GROUP_RANK=str(rank // per_node),
        MASTER_ADDR=address,
        MASTER_PORT=str(port),
    )
