"""What the pages show for each kind of target."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from retinalab.evaluation.curves import class_curves, mean_roc, pixel_curve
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
    curves = class_curves(table)
    return {
        "ROC": charts.roc([(each.name, *each.roc) for each in curves]),
        "Precision and recall": charts.precision_recall([(each.name, *each.precision_recall) for each in curves]),
        "Calibration": charts.calibration(table),
    }


def _pixel_curves(table: pd.DataFrame) -> dict[str, bytes]:
    return {"Precision and recall": charts.precision_recall([("all pixels", *pixel_curve(table))])}


LAYOUTS = {
    Classes.kind: Layout("classes.html", _class_curves, "ROC", mean_roc, charts.roc),
    Masks.kind: Layout("masks.html", _pixel_curves, "Precision and recall", pixel_curve, charts.precision_recall),
}
