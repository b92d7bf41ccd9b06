"""Running a function under Hydra, with users' paths left alone and mistakes explained."""

import json
import logging
import os
import re
import shlex
import sys
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, update_wrapper
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from retinalab import conf  # type: ignore[attr-defined]
from retinalab.cli.reporting import AlreadyReported, exit_if_expected
from retinalab.configuration.overrides import key_of, protected, quote
from retinalab.errors import InputError, did_you_mean, listing
from retinalab.failures import message
from retinalab.files import flattened
from retinalab.process import is_follower
from retinalab.questions import Unclear
from retinalab.training.logging import quiet_libraries

log = logging.getLogger(__name__)
COMMAND_VARIABLE = "RETINALAB_COMMAND"  # in the environment, so that jobs on other processes and nodes see it
Job = Callable[[DictConfig, Path], None]


def run_with_hydra(job: Job, config_name: str, usage: str, arguments: list[str]) -> None:
    if {"-h", "--help"} & set(arguments):  # Hydra's own page takes over a second to make
        print(usage.format(choices=_choices()), end="")
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises what it would print
    os.environ[COMMAND_VARIABLE] = json.dumps({"arguments": arguments, "directory": str(Path.cwd())})
    sweep = bool({"-m", "--multirun"} & set(arguments))
    sys.argv[1:] = _options_first([protected(argument, sweep) for argument in arguments])
    with explained_mistakes(config_name, arguments), tempfile.TemporaryDirectory() as scratch:
        if is_follower():  # the leader's folder is the run's, but Hydra would make one for each process
            sys.argv += [f"hydra.run.dir={quote(scratch)}", f"hydra.sweep.dir={quote(scratch)}"]
        asking = partial(_with_command, verb="train" if config_name == "config" else config_name, arguments=arguments)
        hydra.main("pkg://retinalab.conf", config_name, "1.3")(update_wrapper(partial(_one_job, job, asking), job))()


@contextmanager
def explained_mistakes(config_name: str, arguments: list[str]) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explained(error, config_name, arguments)) from error


def _one_job(job: Job, asking: Callable[[Unclear], InputError], config: DictConfig) -> None:
    quiet_libraries()
    state = HydraConfig.get()
    folder = Path(state.runtime.output_dir)
    try:
        job(config, folder)
    except Exception as failure:
        error = asking(failure) if isinstance(failure, Unclear) else failure
        if state.mode != RunMode.MULTIRUN:
            exit_if_expected(error)  # before Hydra prints a line of its own
            raise
        # Hydra goes on to the other jobs, but would show only the first failure, and only at the end.
        log.error("Error in job %s: %s", state.job.num, message(error) or traceback.format_exc())
        raise AlreadyReported from None
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it; it is empty if the job was refused


def _choices() -> str:
    """Each group's options, without the parts that only other configs include."""
    groups = sorted(path for path in Path(conf.__file__).parent.glob("[a-z]*/") if path.name != "shared")
    lines = (f"{group.name:12}" + ", ".join(sorted(p.stem for p in group.glob("[a-z]*.yaml"))) for group in groups)
    return "\n".join(textwrap.fill(line, 110, initial_indent="  ", subsequent_indent=" " * 14) for line in lines)


def _with_command(error: Unclear, verb: str, arguments: list[str]) -> InputError:
    """Return the questions, followed by the user's command with the likeliest answers added."""
    program = "python train.py" if Path(sys.argv[0]).name == "train.py" else f"retinalab {verb}"
    answered = set(map(key_of, error.settings))
    kept = [argument for argument in arguments if key_of(argument) not in answered]
    command = f"{program} {shlex.join(kept + error.settings)}"
    return InputError(error.with_ending(f"Check each first answer. If they are right, run:\n\n  {command}"))


def _options_first(arguments: list[str]) -> list[str]:
    """Hydra's parser refuses overrides on both sides of an option."""
    return sorted(
        arguments,
        key=lambda argument: not argument.startswith("-") and ("=" in argument or argument[:1] == "~"),
    )


def _explained(error: Exception, config_name: str, arguments: list[str]) -> str:
    text = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        options = [option for option in error.options if not option.startswith("_")]
        return f"There is no {group}={name}.{did_you_mean(name, options)} Choose from: {listing(options, 40)}."
    if match := re.match(r"Could not override '([^']+)'", text):
        key, known = match[1], _settings_for(config_name, arguments)
        same_name = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
        hint = f" Did you mean {same_name[0]}?" if same_name else did_you_mean(key, known)
        added = f" Other arguments of Lightning's Trainer take a plus: +{key}=..." if key.startswith("trainer.") else ""
        scope = "this model and data" if config_name == "config" else f"retinalab {config_name} with this data"
        return f"There is no setting {key} for {scope}.{hint}{added} Add `--cfg job` to list them all."
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}'. Write setting=value, with quotes round unusual text: \"name='a, b'\"."
    if match := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{match[1]} gives several values. Add -m to run them one after another."
    return " ".join(text.partition("\n    full_key")[0].split())


def _settings_for(config_name: str, arguments: list[str]) -> list[str]:
    with hydra.initialize_config_module("retinalab.conf", version_base="1.3"):
        groups = ("model=", "data=", "experiment=", "features=", "split=", "logger=")
        choices = [argument.partition(",")[0] for argument in arguments if argument.startswith(groups)]
        with suppress(HydraException):
            config = OmegaConf.to_container(hydra.compose(config_name, choices))
            return [group[:-1] for group in groups] + list(flattened(config))  # type: ignore[arg-type]
    return []
