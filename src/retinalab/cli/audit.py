"""`retinalab audit`."""

from retinalab.cli.hydra_main import run_with_hydra
from retinalab.configuration.composing import Job
from retinalab.errors import InputError

_FOR_TRAINING = r"data\.(batch_size|workers|balanced_sampler|blended_pairs)"
HELP = """\
Look for what would make a score wrong or too good: duplicates, conflicting labels, patients on both sides of a
split, images that are unreadable or no retina, small classes, and shortcuts to the label, in the images and in
the table's own columns. Nothing is changed.

  retinalab audit data=idrid data.root=...
  retinalab audit data=csv data.root=... data.labels=labels.xlsx
  retinalab audit data=csv data.root=... split=file split.path=folds.csv

`data` and `split` take the same choices and settings as in training. It writes audit.html, which shows the images
in question unless report.images=false, audit.csv, which lists them, and audit.json.
"""


def main(arguments: list[str]) -> None:
    run_with_hydra(_job, "audit", HELP, arguments)


def _job(job: Job) -> None:
    config = job.config
    if "data" not in config:
        raise InputError("Name the data to audit, such as data=idrid, or data=demo for generated images.")
    from retinalab.configuration.building import build, refuse_unknown_settings, top_level
    from retinalab.configuration.chosen import chosen_settings

    refuse_unknown_settings(config, "audit", ("data", "split"))

    from retinalab.audit.inspection import Inspection, inspect
    from retinalab.methods.base import Unused
    from retinalab.training.unused import warn_of_unused

    warn_of_unused(chosen_settings(job), [Unused(_FOR_TRAINING, "nothing is trained here")])
    inspect(top_level(Inspection, config, data=build(config, "data"), split=build(config, "split")), job.folder)
