"""The work behind `train` and `evaluate`, which the command line and the Python API share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from retinalab import format_1
from retinalab.configuration.building import (
    OPTIONAL_GROUPS,
    build,
    invocation,
    refuse_unknown_settings,
    section,
    top_level,
)
from retinalab.configuration.composing import Job
from retinalab.configuration.presets import with_presets
from retinalab.errors import InputError
from retinalab.training.logging import quiet_libraries

_GROUPS = (
    "data",
    "split",
    "transforms",
    "imf",
    "augment",
    "model",
    "preset",
    "trainer",
    "callbacks",
    "logger",
    "threshold",
    "report",
)
MakeData = Callable[[Job], Any]


def configured_data(job: Job) -> Any:
    """Build the dataset that the config describes."""
    return build(job.config, "data")


def train(job: Job, make_data: MakeData = configured_data, callbacks: Any = ()) -> Path:
    """Build a job's objects, train, and return the run folder. `callbacks` are added to those of the config."""
    refuse_unknown_settings(job.config, "train", (*_GROUPS, *OPTIONAL_GROUPS))
    _light_parts(job)  # before the slow imports, so that most mistakes are refused at once

    from retinalab.training import run

    quiet_libraries()
    data = _for_a_run(make_data(job))
    if (fitted := with_presets(job, data)) is not job:
        job, data = fitted, _for_a_run(make_data(fitted))  # a preset has its own batch size
    _keep_earlier_defaults(job)
    config = job.config
    parts = _light_parts(job) | {"data": data, "method": build(config, "model"), "tracker": _tracker(job)}
    trainers = build(config, "trainer").with_callbacks(build(config, "callbacks")).with_callbacks(callbacks)
    asked = invocation(job, "model", "data", also_chosen=["callbacks"] * bool(callbacks))
    return run.train(top_level(run.Experiment, config, **parts, trainers=trainers, invocation=asked), job.folder)


def evaluate(job: Job, make_data: MakeData = configured_data) -> Path:
    """Build a job's objects, score its run on its data, and return the folder of the results."""
    if "data" not in job.config:
        raise InputError("Name the data to score on, such as data=idrid.")
    refuse_unknown_settings(job.config, "evaluate", ("data", "logger", "threshold"))

    from retinalab.training import external

    quiet_libraries()
    parts = {"data": _for_a_run(make_data(job)), "tracker": _tracker(job), "invocation": invocation(job, "data")}
    return external.evaluate(top_level(external.Evaluation, job.config, **parts, **_scoring(job)), job.folder)


def remove_if_empty(folder: Path) -> None:
    """Remove the folder of a job that was refused."""
    with suppress(OSError):
        folder.rmdir()


def _keep_earlier_defaults(job: Job) -> None:
    """Let a run of an earlier release go on as it began, so that its folds are alike."""
    if job.config.resume and (job.folder / "config.yaml").exists():
        from retinalab.run_files import read_config

        for key, value in format_1.implied_settings(read_config(job.folder)).items():
            if OmegaConf.select(job.config, key, default="absent") is None:
                OmegaConf.update(job.config, key, value)


def _light_parts(job: Job) -> dict[str, Any]:
    return {group: build(job.config, group) for group in ("transforms", "imf", "augment", "split")} | _scoring(job)


def _scoring(job: Job) -> dict[str, Any]:
    from retinalab.evaluation.operating_point import ThresholdConfig
    from retinalab.reporting.config import ReportConfig

    return {
        name: section(cls, job.config, name) for name, cls in (("threshold", ThresholdConfig), ("report", ReportConfig))
    }


def _for_a_run(data: Any) -> Any:
    from retinalab.datasets.base import RetinaData
    from retinalab.datasets.standalone import Standalone

    if not isinstance(data, RetinaData):
        raise InputError(f"The data must be a subclass of retinalab.RetinaData, which {type(data).__name__} is not.")
    if unused := sorted(data.given_settings & set(Standalone.__annotations__)):
        raise InputError(
            f"A dataset's `{unused[0]}` is for use in your own Trainer. A run has its own settings for it."
        )
    return data


def _tracker(job: Job) -> Any:
    from pytorch_lightning.loggers import Logger

    from retinalab.training.tracking import AnyLogger

    tracker = build(job.config, "logger")
    return AnyLogger(tracker) if isinstance(tracker, Logger) else tracker
