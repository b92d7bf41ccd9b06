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
from typing import Any, TypeVar, cast

import joblib
import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import SLURMEnvironment

from retinalab.errors import InputError
from retinalab.failures import message
from retinalab.process import slurm_tasks, tune_process
from retinalab.training.logging import quiet_libraries

_PATIENCE = timedelta(hours=24)  # the others wait while the leader fills the cache or fits a head
_GRACE_SECONDS = 3  # how long a process that has failed waits for the others to reach the same point
_LOST_PEER = re.compile(r"Connection (closed|reset) by peer|Broken pipe")  # gloo raises a plain RuntimeError
_Result = TypeVar("_Result")


class SharedError(InputError):
    """Raised by every process of a team at the same point."""


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    per_node: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @classmethod
    def join(cls) -> "Team":
        """The team that this process was started in; by default, one of its own."""
        env = os.environ
        if "WORLD_SIZE" not in env and (tasks := slurm_tasks()) > 1:
            slurm = SLURMEnvironment(auto_requeue=False)
            per_node = tasks // int(env.get("SLURM_STEP_NUM_NODES", 1))
            _describe(slurm.global_rank(), tasks, per_node, slurm.main_address, slurm.main_port)
        if not dist.is_initialized():
            if int(env.get("WORLD_SIZE", 1)) == 1:
                return cls()
            dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=_PATIENCE)
        return cls(dist.get_rank(), dist.get_world_size(), int(env.get("LOCAL_WORLD_SIZE", dist.get_world_size())))

    def from_leader(self, work: Callable[[], _Result]) -> _Result:
        """The leader does the work; all get its result, or its complaint."""
        if self.size == 1:
            return work()
        with self.sharing_errors():
            result = [work() if self.leads else None]
        dist.broadcast_object_list(result, device=torch.device("cpu"))
        return cast(_Result, result[0])

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """Wait for all processes at the end of the block, and raise an error of any of them in all of them.

        If the others do not get there, as when they are waiting for this one's gradients, the error is raised here
        alone. This process must then exit, which ends their wait.
        """
        if self.size == 1:
            yield
            return
        complaint, complaints = "", [""] * self.size
        try:
            yield
        except Exception as error:
            if not (complaint := message(error) or "") or not self._others_reach(self._count_block()):
                raise
        else:
            self._count_block()
        dist.all_gather_object(complaints, complaint)
        if any(complaints):
            raise SharedError(max(complaints))

    @contextmanager
    def failing_as_one(self) -> Iterator[None]:
        """After a failure that the others know nothing of, going on to a sweep's next job would hang them all."""
        try:
            yield
        except Exception as error:
            if self.size == 1 or isinstance(error, SharedError):
                raise
            if isinstance(error, RuntimeError) and _LOST_PEER.search(str(error)):
                sys.exit(1)  # the process that failed first has said why
            sys.exit(f"Error: {message(error)}" if message(error) else traceback.format_exc())

    def _count_block(self) -> int:
        """Record that this process has reached the end of another `sharing_errors` block, and return its number."""
        return _blocks_ended(self.rank, 1)

    def _others_reach(self, block: int) -> bool:
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(_blocks_ended(rank) < block for rank in range(self.size)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True


def _blocks_ended(rank: int, more: int = 0) -> int:
    """A counter in the process group's store, which unlike a collective can be read while the others are busy."""
    assert dist.group.WORLD is not None
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # torchrun keeps its store over restarts
    return dist.group.WORLD.get_group_store().add(f"retinalab/{attempt}/blocks/{rank}", more)


def in_new_team(size: int, work: Callable[[Team], None]) -> None:
    """Run `work` in `size` new processes on this machine. They end when this one does."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    complaints = torch.multiprocessing.get_context("spawn").SimpleQueue()
    try:
        torch.multiprocessing.spawn(_member, (size, port, work, complaints), size)
    except (torch.multiprocessing.ProcessRaisedException, torch.multiprocessing.ProcessExitedException):
        if complaints.empty():
            raise
        raise InputError(complaints.get()) from None


def _member(rank: int, size: int, port: int, work: Callable[[Team], None], complaints: Any) -> None:
    _describe(rank, size, size, "127.0.0.1", port)
    quiet_libraries()
    tune_process()
    torch.set_num_threads(max(joblib.cpu_count() // size, 1))
    try:
        work(Team.join())
    except Exception as error:
        if message(error):
            complaints.put(message(error))
        raise
    dist.barrier()
    dist.destroy_process_group()


def _describe(rank: int, size: int, per_node: int, address: str, port: int) -> None:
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
