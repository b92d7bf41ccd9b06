"""Where a run's curves and scores go: any Lightning logger, opened for each fold and for the summary."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.loggers.logger import DummyLogger

from retinalab.files import writing
from retinalab.settings import settings


@dataclass(frozen=True)
class RunLogger:
    """The logger of one fold, or of the summary. By default it discards everything."""

    lightning: Logger = field(default_factory=DummyLogger)

    def log_result(self, metrics: dict[str, Any], table: pd.DataFrame, report: Path | None = None) -> None:
        """Log the final scores, given the content of metrics.json and the predictions, which stay on this machine."""
        self.lightning.log_metrics(
            {name: value for name, value in final_scores(metrics).items() if value is not None}, 0
        )


class Tracker:
    """The base of the choices for `logger`."""

    def resolved(self) -> Tracker:
        """Return this tracker with its automatic settings decided, so that all of a run's processes agree on them."""
        return self

    @contextmanager
    def open(self, folder: Path, group: str, name: str, config: dict[str, Any]) -> Iterator[RunLogger]:
        """Yield a logger, and close it afterwards.

        Args:
            folder: The run folder.
            group: A name for the whole run, which is safe to send.
            name: `fold_N` or `summary`.
            config: The run's settings, which may name files and patients.
        """
        logger, status = self.logger(folder, name), "failed"
        try:
            yield RunLogger(logger)
            status = "success"
        finally:
            with writing(folder):
                logger.finalize(status)

    def logger(self, folder: Path, name: str) -> Logger:
        """Return the Lightning logger for one fold or the summary."""
        return DummyLogger()


@settings
class CsvTracker(Tracker):
    """Sends nothing. The run folder's history.csv and metrics.json are the record."""


@settings
class TensorBoardTracker(Tracker):
    """Writes TensorBoard's event files to `tensorboard/` in the run folder."""

    def logger(self, folder: Path, name: str) -> Logger:
        return _Reopenable(folder, "tensorboard", name, default_hp_metric=False)


@dataclass(frozen=True)
class AnyLogger(Tracker):
    """Sends all folds to one Lightning logger of the user's, with the fold's name before each metric."""

    shared: Logger

    def logger(self, folder: Path, name: str) -> Logger:
        return _Prefixed(self.shared, name)


class _Reopenable(TensorBoardLogger):
    """Lightning closes a logger when fitting ends. One that is reopened in the same second would replace its file."""

    def finalize(self, status: str) -> None:
        super().finalize(status)
        self._experiment, self._kwargs["filename_suffix"] = None, f".{uuid.uuid4().hex[:8]}"


class _Prefixed(DummyLogger):
    def __init__(self, logger: Logger, prefix: str) -> None:
        super().__init__()
        self._logger, self._prefix = logger, prefix

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._logger.log_metrics({f"{self._prefix}/{name}": value for name, value in metrics.items()}, step)

    def finalize(self, status: str) -> None:
        self._logger.save()
        if self._prefix == "summary" or status != "success":
            self._logger.finalize(status)


def final_scores(metrics: dict[str, Any]) -> dict[str, Any]:
    """Return the test scores, their confidence intervals and the validation scores, under flat names."""
    scores = {f"test/{name}": value for name, value in metrics["pooled"].items()}
    for label, each in metrics.get("per_label", {}).items():
        scores |= {f"test_{name}/{label}": each[name] for name in ("auroc", "aupr", "recall", "specificity")}
    if "minus_baseline" in metrics:
        scores["test/mae_of_median"] = metrics["baseline"]["mae"]
    for name, bounds in metrics["ci95"].items():
        scores |= {f"ci95/{name}_{end}": bound for end, bound in zip(("low", "high"), bounds or (), strict=False)}
    return scores | {f"val/{name}": value for name, value in metrics.get("validation", {}).items()}
