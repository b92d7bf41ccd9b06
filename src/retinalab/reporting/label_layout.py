"""What reports and comparisons show of several labels."""

from functools import partial

import pandas as pd

from retinalab.errors import listing
from retinalab.evaluation.curves import class_curves, mean_roc
from retinalab.evaluation.score_names import SHORT_NAMES
from retinalab.reporting import charts, diagrams
from retinalab.reporting.drawing import label
from retinalab.reporting.layout import Drawings, Layout
from retinalab.reporting.tables import Cell, Table, estimate_of, fold_name
from retinalab.reporting.wording import Metrics, capitalised, counted, number, unit_of
from retinalab.targets.thresholds import written

_LABEL_SCORES = ("auroc", "aupr", "recall", "specificity", "precision", "f1")


def _task(metrics: Metrics) -> str:
    names = f"{counted(len(metrics['labels']), 'label')} ({listing(metrics['labels'], 10)})"
    return f"{capitalised(metrics['measure'])}: {names}" if metrics["measure"] else names


def _figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
    if not (curves := class_curves(table)):
        return {}

    def name(of: str, key: str) -> str:
        return f"{label(of, 24)} ({number(metrics['per_label'][of][key])})"

    rows = [
        {"name": name, "count": each["support"], "pooled": each, "ci95": each["ci95"]}
        for name, each in metrics["per_label"].items()
    ]
    mean = metrics | {"name": "Mean", "count": ""}
    return {
        "roc": partial(charts.roc, [(name(each.name, "auroc"), *each.roc) for each in curves]),
        "precision_recall": partial(
            charts.precision_recall, [(name(each.name, "aupr"), *each.precision_recall) for each in curves]
        ),
        "labels": partial(diagrams.forest, mean, {"": rows}, ["auroc", "recall", "specificity"], "Positive"),
    }


def _tables(metrics: Metrics) -> dict[str, Table]:
    return {"labels": _labels(metrics), "thresholds": _thresholds(metrics)}


def _labels(metrics: Metrics) -> Table:
    has_unknown = any(each["known"] < metrics["samples"] for each in metrics["per_label"].values())
    rows: list[list[Cell]] = [
        [
            name,
            each["support"],
            *[metrics["samples"] - each["known"]] * has_unknown,
            *(estimate_of(each, key) for key in _LABEL_SCORES),
        ]
        for name, each in metrics["per_label"].items()
    ]
    headings = ["Label", "Positive", *["Unknown"] * has_unknown, *map(SHORT_NAMES.__getitem__, _LABEL_SCORES)]
    return Table("Scores of each label", headings, rows, [f"The counts are of {unit_of(metrics)}s."])


def _thresholds(metrics: Metrics) -> Table:
    point = metrics["operating_point"] or {"folds": []}
    names = {(fold["repeat"], fold["fold"]): fold_name(fold, metrics) for fold in metrics["folds"]}
    columns = {f"Fold {names[fold['repeat'], fold['fold']]}": fold["threshold"] for fold in point["folds"]}
    notes = ["Each fold was scored at its own. Together is the one for the mean of their models."] * (len(columns) > 1)
    if columns:
        columns = {"Together": point["threshold"]} | columns if notes else {"Threshold": point["threshold"]}
    rows: list[list[Cell]] = [
        [name, *(written(each[place]) for each in columns.values())] for place, name in enumerate(metrics["labels"])
    ]
    return Table("The threshold of each label", ["Label", *columns], rows if columns else [], notes)


LABEL_LAYOUT = Layout(
    "labels.html",
    lambda metrics: ["auroc", "recall", "specificity", "aupr", "f1"],
    _figures,
    "Mean ROC of the labels",
    mean_roc,
    charts.roc,
    task=_task,
    baseline=lambda metrics: "The baseline ignores the image and gives each label's commoner answer.",
    tables=_tables,
)
