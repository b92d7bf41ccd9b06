"""`retinalab evaluate`."""

from pathlib import Path

from omegaconf import DictConfig

from retinalab.cli.composing import run_with_hydra
from retinalab.errors import InputError
from retinalab.training.logging import quiet_libraries

HELP = """\
Score a trained run on other data, with nothing refitted. Images that it learned from are left out.

  retinalab evaluate run=RUN data=messidor2 data.root=...
  retinalab evaluate run=RUN data=odir data.task=referable
  retinalab evaluate -m run=RUN data=origa,acrima

`data` takes the same choices and settings as in training. The other settings:

  fold=N                  one fold's model, instead of the mean of all
  part=test               only that part of the data's official split
  meanings=[...]          the model's class for each of the data's, where they cannot be matched by themselves
  same_patient_ids=false  if ids that the run trained on belong to other people here
"""


def main(arguments: list[str]) -> None:
    run_with_hydra(_job, "evaluate", HELP, arguments)


def _job(config: DictConfig, folder: Path) -> None:
    if "data" not in config:
        raise InputError("Name the data to score on, such as data=idrid.")
    from retinalab.configuration.building import build, invocation, refuse_unknown_settings, top_level

    refuse_unknown_settings(config, "evaluate", ("data", "logger"))

    from retinalab.training.external import Evaluation, evaluate

    quiet_libraries()
    parts = {"data": build(config, "data"), "tracker": build(config, "logger")}
    evaluate(top_level(Evaluation, config, **parts, invocation=invocation(config, "data")), folder)
