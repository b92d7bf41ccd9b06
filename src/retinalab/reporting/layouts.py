"""What reports and comparisons show for each kind of target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retinalab.evaluation.curves import class_curves, mean_roc, pixel_curve, reliability
from retinalab.reporting import charts, diagrams
from retinalab.reporting.drawing import label, rendered
from retinalab.reporting.wording import Metrics, number, span
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks

Drawings = dict[str, Callable[[], Figure]]  # by the names of their files


@dataclass(frozen=True)
class Layout:
    """The parts of a page that depend on the target.

    Attributes:
        template: The report's template.
        headlines: Returns the scores of the first screen, of which the forest plot shows the first three.
        figures: Returns this kind's own figures, given metrics.json and the predictions table.
        curve_title, curve, chart: The one curve by which runs are compared: its title, how to compute it from a
            predictions table, and how to draw several.
    """

    template: str
    headlines: Callable[[Metrics], list[str]]
    figures: Callable[[Metrics, pd.DataFrame], Drawings]
    curve_title: str
    curve: Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]
    chart: Callable[[list[charts.Curve]], Figure]

    def draw_curves(self, curves: list[charts.Curve]) -> bytes:
        """Return a chart of several runs' curves, as SVG."""
        return rendered(partial(self.chart, curves))["svg"]


def _class_headlines(metrics: Metrics) -> list[str]:
    if len(metrics["classes"]) == 2:
        return ["auroc", "recall", "specificity", "precision", "npv"]
    return ["auroc", "balanced_accuracy", "accuracy", "f1", "qwk" if metrics["ordered"] else "kappa"]


def _class_figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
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


def _mask_figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
    pooled = metrics["pooled"]
    name = f"AUPR {number(pooled['aupr'])} ({span(metrics['ci95']['aupr'])})"
    point = ("Operating point", pooled["recall"], pooled["precision"])
    curves, chance = [(name, *pixel_curve(table))], metrics["baseline"]["aupr"]
    return {"precision_recall": partial(charts.precision_recall, curves, None if None in point else point, chance)}


LAYOUTS = {
    Classes.kind: Layout("classes.html", _class_headlines, _class_figures, "ROC", mean_roc, charts.roc),
    Masks.kind: Layout(
        "masks.html",
        lambda metrics: ["aupr", "f1", "recall", "precision", "iou"],
        _mask_figures,
        "Precision and recall",
        pixel_curve,
        charts.precision_recall,
    ),
}
