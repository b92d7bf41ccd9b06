"""What reports and comparisons show of masks."""

from functools import partial

import pandas as pd

from retinalab.evaluation.curves import pixel_curve
from retinalab.reporting import charts
from retinalab.reporting.layout import Drawings, Layout
from retinalab.reporting.wording import Metrics, number, span


def _mask_figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
    pooled = metrics["pooled"]
    name = f"AUPR {number(pooled['aupr'])} ({span(metrics['ci95']['aupr'])})"
    point = ("Operating point", pooled["recall"], pooled["precision"])
    curves, chance = [(name, *pixel_curve(table))], metrics["baseline"]["aupr"]
    return {"precision_recall": partial(charts.precision_recall, curves, None if None in point else point, chance)}


MASK_LAYOUT = Layout(
    "masks.html",
    lambda metrics: ["aupr", "f1", "recall", "precision", "iou"],
    _mask_figures,
    "Precision and recall",
    pixel_curve,
    charts.precision_recall,
)
