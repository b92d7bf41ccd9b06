"""`retinalab evaluate`."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from retinalab.cli.composing import run_with_hydra
from retinalab.training.quiet import quieten


def main(arguments: list[str]) -> None:
    run_with_hydra(_job, "evaluate", arguments)


def _job(config: DictConfig, folder: Path) -> None:
    from retinalab.cli.building import as_dict, build, top_level
    from retinalab.training.external import Evaluation, evaluate

    quieten()
    parts = {"data": build(config, "data"), "tracker": build(config, "logger")}
    label = f"evaluate-{HydraConfig.get().runtime.choices['data']}"
    evaluate(top_level(Evaluation, config, **parts, label=label, record=as_dict(config)), folder)
