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
from types import ModuleType
from typing import Any, TypeVar, cast

import cloudpickle
import joblib
import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import SLURMEnvironment

from retinalab import registry
from retinalab.errors import InputError, LoneError, SharedError
from retinalab.failures import message
from retinalab.process import offline_imports, slurm_tasks, tune_process
from retinalab.training.logging import quiet_libraries

_TIMEOUT = timedelta(hours=24)  # the others wait while rank 0 fills the cache or fits a head
_GRACE_SECONDS = 3  # how long a process that has failed waits for the others to reach the same point
_LOST_PEER = re.compile(r"Connection (closed|reset) by peer|Broken pipe")  # gloo raises a plain RuntimeError
_Result = TypeVar("_Result")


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
    def join(cls) -> "World":
        """Join the process group that a launcher started this process in, if any."""
        env = os.environ
        if "WORLD_SIZE" not in env and (tasks := slurm_tasks()) > 1:
            slurm = SLURMEnvironment(auto_requeue=False)
            per_node = tasks // int(env.get("SLURM_STEP_NUM_NODES", 1))
            _set_rank_variables(slurm.global_rank(), tasks, per_node, slurm.main_address, slurm.main_port)
        if not dist.is_initialized():
            if int(env.get("WORLD_SIZE", 1)) == 1:
                return cls()
            dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=_TIMEOUT)
        return cls(dist.get_rank(), dist.get_world_size(), int(env.get("LOCAL_WORLD_SIZE", dist.get_world_size())))

    def from_rank_zero(self, work: Callable[[], _Result]) -> _Result:
        """Run `work` on rank 0, and broadcast the result or the error."""
        if self.size == 1:
            return work()
        with self.share_errors():
            result = [work() if self.is_global_zero else None]
        dist.broadcast_object_list(result, device=torch.device("cpu"))
        return cast(_Result, result[0])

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
    """Run `work` in `size` new processes on this machine. They end when this one does."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    errors = torch.multiprocessing.get_context("spawn").SimpleQueue()
    # Classes from a notebook or a script travel by value. The script is hidden, or each process would run it again.
    payload, main = cloudpickle.dumps((registry.plugins(), work)), sys.modules["__main__"]
    try:
        sys.modules["__main__"] = ModuleType("__main__")
        torch.multiprocessing.spawn(_worker, (size, port, payload, errors), size)
    except (torch.multiprocessing.ProcessRaisedException, torch.multiprocessing.ProcessExitedException):
        if errors.empty():
            raise
        raise InputError(errors.get()) from None
    finally:
        sys.modules["__main__"] = main


def _worker(rank: int, size: int, port: int, payload: bytes, errors: Any) -> None:
    _set_rank_variables(rank, size, size, "127.0.0.1", port)
    tune_process()
    with offline_imports():
        plugins, work = cloudpickle.loads(payload)
    registry.PLUGINS.update(plugins)
    quiet_libraries()
    torch.set_num_threads(max(joblib.cpu_count() // size, 1))
    try:
        work(World.join())
    except Exception as error:
        if message(error):
            errors.put(message(error))
        raise
    dist.barrier()
    dist.destroy_process_group()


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
