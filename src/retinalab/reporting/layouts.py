"""What the pages show for each kind of target."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from retinalab.reporting import charts
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks


@dataclass(frozen=True)
class Layout:
    """The parts of a page that depend on the target.

    Attributes:
        template: The report's template.
        charts: Draws the report's charts of a predictions table, by title.
        curve_title, curve, draw_curves: The one curve by which runs are compared: its title, how to compute it from
            a predictions table, and how to draw several.
    """

    template: str
    charts: Callable[[pd.DataFrame], dict[str, bytes]]
    curve_title: str
    curve: Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]
    draw_curves: Callable[..., bytes]


def _class_curves(table: pd.DataFrame) -> dict[str, bytes]:
    curves = list(charts.class_curves(table))
    return {
        "ROC": charts.roc([(name, mistaken, recall) for name, mistaken, recall, _ in curves]),
        "Precision and recall": charts.precision_recall([(name, x, y) for name, _, x, y in curves]),
        "Calibration": charts.calibration(table),
    }


def _pixel_curves(table: pd.DataFrame) -> dict[str, bytes]:
    return {"Precision and recall": charts.precision_recall([("all pixels", *charts.pixel_curve(table))])}


LAYOUTS = {
    Classes.kind: Layout("classes.html", _class_curves, "ROC", charts.mean_roc, charts.roc),
    Masks.kind: Layout(
        "masks.html", _pixel_curves, "Precision and recall", charts.pixel_curve, charts.precision_recall
    ),
}
