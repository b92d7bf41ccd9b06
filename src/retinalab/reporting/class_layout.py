"""What reports and comparisons show of classes."""

from functools import partial

import numpy as np
import pandas as pd

from retinalab.errors import listing
from retinalab.evaluation.curves import class_curves, mean_roc, reliability
from retinalab.evaluation.score_names import SHORT_NAMES
from retinalab.reporting import charts, diagrams
from retinalab.reporting.drawing import label
from retinalab.reporting.layout import Drawings, Layout
from retinalab.reporting.tables import Table, estimate_of, has_repeats
from retinalab.reporting.wording import Metrics, capitalised, number, span, unit_of

_CLASS_SCORES = ("auroc", "aupr", "recall", "specificity", "precision", "f1")


def _headlines(metrics: Metrics) -> list[str]:
    if len(metrics["classes"]) == 2:
        return ["auroc", "recall", "specificity", "precision", "npv"]
    return ["auroc", "balanced_accuracy", "accuracy", "f1", "qwk" if metrics["ordered"] else "kappa"]


def _figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
    classes, pooled, curves = metrics["classes"], metrics["pooled"], class_curves(table)
    is_binary = len(classes) == 2

    def name(of: str, key: str) -> str:
        if is_binary:
            return f"{key.upper()} {number(pooled[key])} ({span(metrics['ci95'][key])})"
        return f"{label(of, 24)} ({number(metrics['per_class'][of][key])})"

    on_roc = on_pr = None
    if is_binary and None not in (pooled["recall"], pooled["specificity"]):
        on_roc = ("Operating point", 1 - pooled["specificity"], pooled["recall"])
        on_pr = None if pooled["precision"] is None else ("Operating point", pooled["recall"], pooled["precision"])
    figures: Drawings = {}
    if curves:
        figures["roc"] = partial(charts.roc, [(name(c.name, "auroc"), *c.roc) for c in curves], on_roc)
        chance = metrics["baseline"]["aupr"] if is_binary else None
        precisions = [(name(c.name, "aupr"), *c.precision_recall) for c in curves]
        figures["precision_recall"] = partial(charts.precision_recall, precisions, on_pr, chance)
    if metrics["calibration"]:
        figures["calibration"] = partial(charts.calibration, reliability(table), *_calibration_labels(metrics))
    if metrics["decision_curve"]:
        figures["decision_curve"] = partial(charts.decision_curve, **metrics["decision_curve"])
    return figures | {"confusion_matrix": partial(diagrams.confusion_matrix, np.array(metrics["confusion"]), classes)}


def _calibration_labels(metrics: Metrics) -> tuple[str, str, str]:
    if len(metrics["classes"]) > 2:
        return "Probability of the predicted class", "Fraction that is right", ""
    (fit,) = metrics["calibration"].values()
    remark = f"\nSlope {number(fit['slope'])}, intercept {number(fit['intercept'])}"
    return "Predicted probability", "Fraction that is positive", remark


def _task(metrics: Metrics) -> str:
    classes, measure = metrics["classes"], metrics["measure"]
    names = " against ".join(f"'{name}'" for name in classes[::-1])
    names = names if len(classes) == 2 else f"{len(classes)} classes ({listing(classes)})"
    return f"{capitalised(measure)}: {names}" if measure else names


def _baseline(metrics: Metrics) -> str:
    return f"The baseline ignores the image and answers '{metrics['majority_class']}' every time."


def _tables(metrics: Metrics) -> dict[str, Table]:
    return {
        "classes": _classes(metrics),
        "confusion_matrix": _confusion(metrics),
        "decision_curve": _decision_curve(metrics),
    }


def _classes(metrics: Metrics) -> Table:
    rows = [
        [name, each["support"], *(estimate_of(each, key) for key in _CLASS_SCORES)]
        for name, each in metrics["per_class"].items()
    ]
    return Table(
        "Each class against the rest",
        ["Class", f"{unit_of(metrics).capitalize()}s", *map(SHORT_NAMES.__getitem__, _CLASS_SCORES)],
        rows,
    )


def _confusion(metrics: Metrics) -> Table:
    classes = metrics["classes"]
    rows = [[name, *row] for name, row in zip(classes, metrics["confusion"], strict=True)]
    notes = ["The counts take all repeats together."] * has_repeats(metrics)
    return Table(
        f"Confusion matrix, by {unit_of(metrics)}", ["Label", *(f"Predicted {name}" for name in classes)], rows, notes
    )


def _decision_curve(metrics: Metrics) -> Table:
    curve = metrics["decision_curve"] or {}
    rows = [list(row) for row in zip(*(curve.get(key, ()) for key in ("threshold", "model", "treat_all")), strict=True)]
    return Table("Net benefit", ["Threshold probability", "Model", "Refer all"], rows, ["Referring none gives 0."])


CLASS_LAYOUT = Layout("classes.html", _headlines, _figures, "ROC", mean_roc, charts.roc, _task, _baseline, _tables)
