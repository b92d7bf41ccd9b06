"""Weights & Biases: a group per experiment, a run per fold and a summary run. Only totals are sent by default."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, cast

import pandas as pd
from pytorch_lightning.loggers import WandbLogger

from retinalab.evaluation.curves import class_curves
from retinalab.files import writing
from retinalab.process import environment
from retinalab.settings import settings
from retinalab.shell import command_line
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel
from retinalab.training.shareable import shareable
from retinalab.training.tracking import RunLogger, Tracker, final_scores

log = logging.getLogger(__name__)
_REACH_SECONDS = 3
Mode = Literal["auto", "online", "offline", "disabled"]


@dataclass(frozen=True)
class _WandbRunLogger(RunLogger):
    send_report: bool = False

    def log_result(self, metrics: dict[str, Any], table: pd.DataFrame, report: Path | None = None) -> None:
        import wandb

        run = cast(WandbLogger, self.lightning).experiment
        run.summary.update(final_scores(metrics))
        for draw in _CHARTS.get(metrics["target"], ()):
            charts = draw(metrics, table)
            for name, chart in charts.items():
                # An unbound table becomes an artifact, which waits outside the run folder and sends its local path.
                chart.table.bind_to_run(run, f"{name}_table", run.step)
            run.log(charts)
        if report and self.send_report:
            run.log({"report": wandb.Html(report.read_text(encoding="utf-8"), inject=False)})


@settings
class WandbTracker(Tracker):
    """Logs to Weights & Biases."""

    project: str = "retinalab"
    entity: str | None = None
    tags: list[str] = field(default_factory=list)
    mode: Mode = "auto"
    send_report: bool = False  # report.html, with the images and ids that it shows
    send_console: bool = False

    def resolved(self) -> WandbTracker:
        return replace(self, mode=_usual_mode()) if self.mode == "auto" else self

    @contextmanager
    def open(self, folder: Path, group: str, name: str, config: dict[str, Any]) -> Iterator[RunLogger]:
        with writing(folder / "wandb"):
            run = self._start(folder, group, name, config, self.resolved().mode)
        # The run is always finished, or the next fold would log into it.
        try:
            yield _WandbRunLogger(WandbLogger(save_dir=folder, experiment=run), self.send_report)
        except BaseException:
            with suppress(Exception):  # the first failure is the one to report
                run.finish(1)
            raise
        with writing(folder / "wandb"):
            run.finish(0)
        if name == "summary" and any(folder.glob("wandb/offline-run-*")):
            upload = command_line(["wandb", "sync", str(folder / "wandb")])
            log.info("W&B's record is offline. To upload it, run `wandb login` and then: %s", upload)

    def _start(self, folder: Path, group: str, name: str, config: dict[str, Any], mode: str) -> Any:
        wandb = _wandb()
        private = wandb.Settings(
            console="auto" if self.send_console else "off",
            host="hidden",
            x_disable_meta=True,  # the command line, paths and user name
            x_save_requirements=False,
            disable_git=True,
            disable_code=True,
            save_code=False,
            silent=True,
            init_timeout=15,
            finish_timeout=60,
        )
        try:
            run = wandb.init(
                project=self.project,
                entity=self.entity,
                tags=self.tags,
                dir=folder,
                group=group,
                name=f"{group}/{name}",
                id=f"{group.rpartition('-')[2]}-{name}",
                resume="allow" if mode == "online" else None,
                job_type=name.partition("_")[0],
                config=shareable(config),
                mode=mode,
                settings=private,
            )
        except wandb.Error as error:
            if mode != "online":
                raise
            log.warning("W&B did not take the run (%s), so it is kept offline.", type(error).__name__)
            return self._start(folder, group, name, config, "offline")
        if mode == "online":
            log.info("W&B: %s", run.url)
        for curve in ("train_loss", "val_*", "lr"):
            run.define_metric(curve, step_metric="epoch")
        return run


def _wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


@cache
def _usual_mode() -> Mode:
    """Return online if the user is logged in and the server answers at once. Nothing is contacted otherwise."""
    import requests

    wandb = _wandb()
    try:
        # Folds in other processes must not inherit this one's W&B service: it would keep a killed fold's run open.
        with environment():
            wishes = wandb.setup().settings
            if wishes.mode in ("offline", "dryrun", "disabled"):  # by WANDB_MODE or `wandb offline`
                return "disabled" if wishes.mode == "disabled" else "offline"
            if wandb.login(prompt=False, verify=False):
                requests.head(wishes.base_url, timeout=_REACH_SECONDS)
                return "online"
    except (wandb.Error, requests.RequestException) as error:
        log.warning("W&B is offline, as its server cannot be used (%s).", type(error).__name__)
    return "offline"


def _confusion_chart(metrics: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    import wandb

    classes = metrics["classes"]
    cells = [
        [a, p, n]
        for a, row in zip(classes, metrics["confusion"], strict=True)
        for p, n in zip(classes, row, strict=True)
    ]
    columns: list[Any] = ["Actual", "Predicted", "nPredictions"]
    return {
        "confusion_matrix": wandb.plot_table(
            "wandb/confusion_matrix/v1",
            wandb.Table(columns, data=cells),
            {name: name for name in columns},
            {"title": "Confusion matrix"},
        ),
    }


def _roc_chart(metrics: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    import wandb

    points = [[each.name, x, y] for each in class_curves(table) for x, y in zip(*each.roc, strict=True)]
    return {
        "roc": wandb.plot_table(
            "wandb/area-under-curve/v0",
            wandb.Table(["class", "fpr", "tpr"], data=points),
            {"x": "fpr", "y": "tpr", "class": "class"},
            {"title": "ROC", "x-axis-title": "1 - specificity", "y-axis-title": "Sensitivity"},
        ),
    }


def _error_chart(metrics: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """Chart quantiles of the absolute error. A scatter plot would send each patient's own value."""
    import wandb

    errors = (table.prediction - table.label).abs().quantile([step / 20 for step in range(1, 20)])
    points = wandb.Table(
        ["absolute error", "fraction within"], data=[[error, share] for share, error in errors.items()]
    )
    return {"errors": wandb.plot.line(points, "absolute error", "fraction within", title="Size of the errors")}


_CHARTS = {Classes.kind: [_confusion_chart, _roc_chart], MultiLabel.kind: [_roc_chart], Continuous.kind: [_error_chart]}
