"""What reports and comparisons show of classes."""

from functools import partial

import numpy as np
import pandas as pd

from retinalab.evaluation.curves import class_curves, mean_roc, reliability
from retinalab.reporting import charts, diagrams
from retinalab.reporting.drawing import label
from retinalab.reporting.layout import Drawings, Layout
from retinalab.reporting.wording import Metrics, number, span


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


CLASS_LAYOUT = Layout("classes.html", _headlines, _figures, "ROC", mean_roc, charts.roc)
