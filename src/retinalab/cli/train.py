"""`retinalab train`, which is also `python train.py`."""

import json
import os
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from retinalab.cli.composing import COMMAND_VARIABLE, run_with_hydra
from retinalab.training.quiet import quieten


def main(arguments: list[str]) -> None:
    run_with_hydra(_job, "config", arguments)


def _job(config: DictConfig, folder: Path) -> None:
    from retinalab.cli.building import as_dict, build, top_level

    # What is quick to import comes first, so that most mistakes are refused at once.
    record = as_dict(config)
    transforms, imf, augment, split = (build(config, group) for group in ("transforms", "imf", "augment", "split"))

    from retinalab.imaging.recipe import Recipe
    from retinalab.training.run import Experiment, train

    quieten()
    data, choices = build(config, "data"), HydraConfig.get().runtime.choices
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
        label=f"{choices['model']}-{choices['data']}",
        record=record,
        command=json.loads(os.environ.get(COMMAND_VARIABLE, "null")),
    )
    train(experiment, folder)
