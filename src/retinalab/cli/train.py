"""`retinalab train`, which is also `python train.py`."""

from pathlib import Path

from omegaconf import DictConfig

from retinalab.cli.composing import run_with_hydra
from retinalab.training.quiet import quieten


def main(arguments: list[str]) -> None:
    run_with_hydra(_job, "config", arguments)


def _job(config: DictConfig, folder: Path) -> None:
    from retinalab.cli.building import build, invocation, top_level

    # What is quick to import comes first, so that most mistakes are refused at once.
    transforms, imf, augment, split = (build(config, group) for group in ("transforms", "imf", "augment", "split"))

    from retinalab.imaging.recipe import Recipe
    from retinalab.training.run import Experiment, train

    quieten()
    data = build(config, "data")
    experiment = top_level(
        Experiment,
        config,
        data=data,
        recipe=Recipe(data.geometry, transforms, imf),
        augment=augment,
        split=split,
        task=build(config, "model"),
        trainers=build(config, "trainer"),
        tracker=build(config, "logger"),
        invocation=invocation(config, "model", "data"),
    )
    train(experiment, folder)
