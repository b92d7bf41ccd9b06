"""Leaving the caller's process as it was found."""

import logging
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from retinalab.process import quietly
from retinalab.training.logging import LIBRARIES, quiet_libraries


@contextmanager
def isolated() -> Iterator[None]:
    """Run a block as quietly as a command, and afterwards undo all that it and Lightning changed in the process.

    That is the environment, warning filters, loggers, random generators, and torch's flags.
    """
    with quietly(), ExitStack() as stack:
        import numpy as np
        import pytorch_lightning  # noqa: F401 (it sets its loggers' levels, which are the caller's to keep)
        import torch

        from retinalab.inference.arithmetic import switches_kept

        def keep(owner: object, *names: str) -> None:
            for name in names:
                stack.callback(setattr, owner, name, getattr(owner, name))

        keep(logging, "raiseExceptions")
        keep(logging.getLogger("retinalab"), "handlers", "propagate")
        for logger in map(logging.getLogger, ("retinalab", *LIBRARIES)):
            stack.callback(logger.setLevel, logger.level)
        keep(torch.backends.cudnn, "benchmark", "deterministic")
        stack.enter_context(switches_kept())
        warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        deterministic = torch.are_deterministic_algorithms_enabled()
        stack.callback(torch.use_deterministic_algorithms, deterministic, warn_only=warn_only)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
        stack.enter_context(torch.random.fork_rng(gpus))
        stack.enter_context(torch.enable_grad())
        quiet_libraries()
        yield
