"""Running commands as users do."""

import json
import subprocess
import sys
from unittest import mock

import pytest
from hydra.core.global_hydra import GlobalHydra

from retinalab.cli.main import main

_TINY = [
    "data.patients=12",
    "data.size=128",
    "transforms.size=64",
    "imf.working_size=64",
    "trainer.max_epochs=1",
    "trainer.accelerator=cpu",
    "split=holdout",
    "logger=csv",
    "report.formats=[]",
]


def tiny(*overrides):
    """Overrides for a run of a second or two; those given win."""
    keys = {override.partition("=")[0] for override in overrides}
    if any(override.startswith("data=") and not override.startswith("data=demo") for override in overrides):
        keys |= {"data.patients", "data.size"}
    return [default for default in _TINY if default.partition("=")[0] not in keys] + list(overrides)


def retinalab(*arguments):
    """Run a command in this process. A refusal raises SystemExit with the message."""
    GlobalHydra.instance().clear()
    with mock.patch.object(sys, "argv", ["retinalab"]):
        main([str(argument) for argument in arguments])


def refusal(*arguments):
    """The message with which a command is refused."""
    with pytest.raises(SystemExit) as stop:
        retinalab(*arguments)
    assert isinstance(stop.value.code, str)
    return stop.value.code


def in_own_process(*arguments, **options):
    command = [sys.executable, "-m", "retinalab", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, check=False, **options)


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text(encoding="utf-8"))
