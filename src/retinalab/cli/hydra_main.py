"""Running a function under Hydra, with users' paths left alone and mistakes explained."""

import argparse
import json
import logging
import os
import sys
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from retinalab.cli.reporting import AlreadyReported, exit_if_expected
from retinalab.configuration.composing import Job, explain_mistakes
from retinalab.configuration.jobs import remove_if_empty
from retinalab.configuration.overrides import key_of, protect, quote
from retinalab.configuration.registered import store_registered
from retinalab.errors import InputError
from retinalab.failures import message
from retinalab.files import CONF
from retinalab.process import has_nonzero_rank
from retinalab.questions import Unclear
from retinalab.shell import command_line
from retinalab.training.logging import quiet_libraries

log = logging.getLogger(__name__)
_COMMAND_VARIABLE = "RETINALAB_COMMAND"  # in the environment, so that jobs on other processes and nodes see it
Work = Callable[[Job], Any]


def run_with_hydra(work: Work, config_name: str, usage: str, arguments: list[str]) -> None:
    """Run `work` for the one job, or for each of the jobs, that the command line describes."""
    if {"-h", "--help"} & set(arguments):  # Hydra's own page takes over a second to make
        print(usage.format(choices=_choices()), end="")
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises what it would print
    os.environ[_COMMAND_VARIABLE] = json.dumps({"arguments": arguments, "directory": str(Path.cwd())})
    sweep = bool({"-m", "--multirun"} & set(arguments))
    sys.argv[1:] = _options_first([protect(argument, sweep) for argument in arguments])
    store_registered()
    with explain_mistakes(config_name, arguments), _unchecked_help(), tempfile.TemporaryDirectory() as scratch:
        if has_nonzero_rank():  # rank 0's folder is the run's, but Hydra would make one for each process
            sys.argv += [f"hydra.run.dir={quote(scratch)}", f"hydra.sweep.dir={quote(scratch)}"]
        asking = partial(_with_command, verb="train" if config_name == "config" else config_name, arguments=arguments)
        hydra.main("pkg://retinalab.conf", config_name, "1.3")(update_wrapper(partial(_one_job, work, asking), work))()


@contextmanager
def _unchecked_help() -> Iterator[None]:
    """Keep argparse from checking help texts, since one of Hydra's is no string until it is shown."""
    from unittest import mock

    with mock.patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None):
        yield


def _one_job(work: Work, asking: Callable[[Unclear], InputError], config: DictConfig) -> Any:
    quiet_libraries()
    state = HydraConfig.get()
    job = Job(config, state, Path(state.runtime.output_dir), json.loads(os.environ.get(_COMMAND_VARIABLE, "null")))
    try:
        return work(job)
    except Exception as failure:
        error = asking(failure) if isinstance(failure, Unclear) else failure
        if state.mode != RunMode.MULTIRUN:
            exit_if_expected(error)  # before Hydra prints a line of its own
            raise
        # Hydra goes on to the other jobs, but would show only the first failure, and only at the end.
        log.error("Error in job %s: %s", state.job.num, message(error) or traceback.format_exc())
        raise AlreadyReported from None
    finally:
        remove_if_empty(job.folder)


def _choices() -> str:
    """List each group's options, without the parts that only other configs include."""
    groups = sorted(CONF.glob("[a-z]*/"))
    lines = (f"{group.name:12}" + ", ".join(sorted(p.stem for p in group.glob("[a-z]*.yaml"))) for group in groups)
    return "\n".join(textwrap.fill(line, 110, initial_indent="  ", subsequent_indent=" " * 14) for line in lines)


def _with_command(error: Unclear, verb: str, arguments: list[str]) -> InputError:
    """Return the questions, followed by the user's command with the likeliest answers added."""
    program = "python train.py" if Path(sys.argv[0]).name == "train.py" else f"retinalab {verb}"
    answered = set(map(key_of, error.settings))
    kept = [argument for argument in arguments if key_of(argument) not in answered]
    command = f"{program} {command_line(kept + error.settings)}"
    return InputError(error.with_ending(f"Check each first answer. If they are right, run:\n\n  {command}"))


def _options_first(arguments: list[str]) -> list[str]:
    """Move the options to the front, as Hydra's parser refuses overrides on both sides of one."""
    return sorted(
        arguments,
        key=lambda argument: not argument.startswith("-") and ("=" in argument or argument[:1] == "~"),
    )
