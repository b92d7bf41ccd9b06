"""Starting the worker processes of one run on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import forkserver
from types import ModuleType
from typing import Any
from unittest import mock

import cloudpickle
from tqdm import tqdm

from retinalab import registry
from retinalab.errors import InputError
from retinalab.failures import message
from retinalab.process import offline_imports, tune_process
from retinalab.training.logging import quiet_libraries

# On Linux, workers are forked from a clean server that has imported the libraries once for all of them.
_START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
# Not multiprocessing's own, which a user's pools are forked from too. They would get our settings, and our workers
# whatever the user's script does on import, such as starting CUDA, which cannot be used after a fork.
_SERVER = forkserver.ForkServer()
_SERVER.set_forkserver_preload(["retinalab.training.preload"])


def start_server() -> None:
    """Let the server begin its imports, if it has not yet. This returns at once, so they overlap the caller's work."""
    if _START_METHOD == "forkserver":
        _SERVER.ensure_running()


def run_in_processes(count: int, work: Callable[[int], None], threads: int) -> None:
    """Call `work(number)` in each of `count` new processes, and wait for them.

    If one fails, the others are stopped. They also end when this process does.

    Args:
        count: The number of processes.
        work: It travels by value with all that it refers to, also classes from a notebook or a script.
        threads: How many threads each process computes with.
    """
    import torch

    start_server()
    errors = multiprocessing.get_context(_START_METHOD).SimpleQueue()
    arguments = (cloudpickle.dumps((registry.plugins(), work)), dict(os.environ), threads, errors)
    context = None
    try:
        with _launching():
            context = torch.multiprocessing.start_processes(
                _worker, arguments, count, False, start_method=_START_METHOD
            )
        while not context.join():
            pass
    except (torch.multiprocessing.ProcessRaisedException, torch.multiprocessing.ProcessExitedException) as error:
        if not errors.empty():
            raise InputError(errors.get()) from None
        if getattr(error, "signal_name", None) == "SIGKILL":
            raise InputError(
                "The system killed a training process, most likely for lack of memory. Go on with "
                "`retinalab resume RUN trainer.parallel_folds=1`, or start again with a lower data.batch_size."
            ) from None
        raise
    finally:
        for process in context.processes if context else ():
            process.kill()
            process.join()


def can_travel(value: object) -> bool:
    """Return whether a value can be sent to a worker. One that refers to an open file or a lock cannot."""
    try:
        cloudpickle.dumps((registry.plugins(), value))
    except Exception:  # pickling raises many types
        return False
    return True


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Compute with so many threads within the block, in PyTorch, OpenCV and NumPy."""
    import cv2
    import torch
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.enter_context(threadpool_limits(threads))
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
        yield


@contextmanager
def _launching() -> Iterator[None]:
    """Within the block, new processes come from our server, and do not run the user's script again."""
    main = sys.modules["__main__"]
    try:
        sys.modules["__main__"] = ModuleType("__main__")
        with mock.patch.object(forkserver, "connect_to_new_process", _SERVER.connect_to_new_process):
            yield
    finally:
        sys.modules["__main__"] = main


def _worker(number: int, payload: bytes, environment: dict[str, str], threads: int, errors: Any) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which reports it once
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which would be reported as leaked if we are stopped
    os.environ.clear()
    os.environ.update(environment)  # the server's is that of the moment when it started
    tune_process()
    with offline_imports():
        plugins, work = cloudpickle.loads(payload)
    registry.PLUGINS.update(plugins)
    quiet_libraries()
    try:
        with thread_limit(threads):
            work(number)
    except Exception as error:
        if text := message(error):
            errors.put(text)
        raise


def _end_with_parent() -> None:
    """Wait for the parent to end. A worker that outlived it would write into a folder that is no longer locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
