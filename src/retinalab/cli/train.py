"""`retinalab train`, which is also `python train.py`."""

import math
import os
import sys

from hydra.types import RunMode

from retinalab.cli import sweeps
from retinalab.cli.hydra_main import run_with_hydra
from retinalab.configuration import jobs
from retinalab.configuration.composing import Job
from retinalab.errors import LoneError, SharedError
from retinalab.process import has_nonzero_rank
from retinalab.training.processes import start_server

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
    with sweeps.ranking_afterwards():
        run_with_hydra(_train, "config", HELP, sweeps.with_direction(arguments))


def _train(job: Job) -> float:
    """Train, and return the validation score for a sweeper. The test score must never steer a search."""
    sweeps.check_direction(job.hydra)
    if _may_fit_folds_in_parallel(job):
        start_server()  # on an idle core, while this process imports the same libraries
    try:
        folder = jobs.train(job)
    except LoneError as error:
        sys.exit(str(error) or 1)
    except SharedError:
        if has_nonzero_rank() and job.hydra.mode == RunMode.RUN:
            sys.exit(1)  # rank 0 prints the message
        raise

    from retinalab.reporting.wording import main_metric
    from retinalab.run_files import read_metrics
    from retinalab.targets.base import higher_is_better

    metrics = read_metrics(folder)
    name = main_metric(metrics)
    if (score := metrics["validation"][name]) is None:  # an undefined score must not end the search
        return 0.0 if higher_is_better(name) else -math.inf
    return score if higher_is_better(name) else -score  # sweepers maximise


def _may_fit_folds_in_parallel(job: Job) -> bool:
    """Guess it from the config alone. A wrong guess costs a few seconds of one core, and changes no result."""
    is_alone = job.hydra.mode == RunMode.RUN and not {"RANK", "SLURM_PROCID"} & set(os.environ)
    has_folds = job.hydra.runtime.choices.get("split") not in ("holdout", "official", "temporal")
    has_cores = (os.cpu_count() or 1) > 1 and os.environ.get("OMP_NUM_THREADS") != "1"
    return is_alone and has_folds and has_cores and "network" in job.config.model
