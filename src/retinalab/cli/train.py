"""`retinalab train`, which is also `python train.py`."""

import sys
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from retinalab.cli.composing import run_with_hydra
from retinalab.process import is_follower
from retinalab.training.logging import quiet_libraries

_GROUPS = ("data", "split", "transforms", "imf", "augment", "model", "trainer", "logger")
HELP = """\
Train a model on retinal images, and score it on patients that it has not seen.

  python train.py                                  generated images
  python train.py model=lightcnn data=diaretdb     data under data/diaretdb, or data.root=...
  python train.py model=resnet18 data=csv data.root=... data.labels=labels.xlsx
  python train.py -m model=lightcnn,resnet18 imf.band=none,3-5

`retinalab train` is the same command. Choose with GROUP=OPTION:

{choices}

Change a setting with NAME=VALUE, such as model.lr=3e-4.
`--cfg job` prints every setting of a command, and `--hydra-help` explains Hydra's own options.
"""


def main(arguments: list[str]) -> None:
    run_with_hydra(_job, "config", HELP, arguments)


def _job(config: DictConfig, folder: Path) -> None:
    from retinalab.configuration.building import OPTIONAL_GROUPS, build, invocation, refuse_unknown_settings, top_level

    refuse_unknown_settings(config, "train", (*_GROUPS, *OPTIONAL_GROUPS))
    # What is quick to import comes first, so that most mistakes are refused at once.
    transforms, imf, augment, split = (build(config, group) for group in ("transforms", "imf", "augment", "split"))

    from retinalab.imaging.recipe import Recipe
    from retinalab.training.distributed import SharedError
    from retinalab.training.run import Experiment, train

    quiet_libraries()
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
    try:
        train(experiment, folder)
    except SharedError:
        if is_follower() and HydraConfig.get().mode == RunMode.RUN:
            sys.exit(1)  # rank 0 prints the message
        raise
