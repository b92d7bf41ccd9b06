"""`retinalab evaluate`."""

from pathlib import Path

from omegaconf import DictConfig

from retinalab.cli.composing import run_with_hydra
from retinalab.errors import InputError
from retinalab.training.quiet import quieten


def main(arguments: list[str]) -> None:
    run_with_hydra(_job, "evaluate", arguments)


def _job(config: DictConfig, folder: Path) -> None:
    if "data" not in config:
        raise InputError("Name the data to score on, such as data=idrid.")
    from retinalab.cli.building import build, invocation, top_level
    from retinalab.training.external import Evaluation, evaluate

    quieten()
    parts = {"data": build(config, "data"), "tracker": build(config, "logger")}
    evaluate(top_level(Evaluation, config, **parts, invocation=invocation(config, "data")), folder)
