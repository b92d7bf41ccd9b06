"""What reports and comparisons show of a cup-to-disc ratio that is scored against glaucoma labels."""

from functools import partial

import numpy as np
import pandas as pd

from retinalab.evaluation.curves import Curve
from retinalab.reporting import charts, mask_charts
from retinalab.reporting.layout import Drawings, Layout
from retinalab.reporting.mask_layout import RATIO_METHOD
from retinalab.reporting.tables import Table
from retinalab.reporting.wording import Metrics, number, span
from retinalab.targets.cup_ratio import has_glaucoma, ratios_of
from retinalab.targets.label_scheme import GLAUCOMA
from retinalab.targets.ranking import Ranking

_MOST_POINTS = 800


def _roc(table: pd.DataFrame) -> Curve:
    same = np.zeros(len(table), np.int64)  # one model scored them all
    ranking = Ranking(ratios_of(table), has_glaucoma(table), same, same, 1)
    return ranking.roc_curve(_MOST_POINTS) if ranking.defined else (np.empty(0), np.empty(0))


def _figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
    ratios = {name: table.vcdr[table.label == name].to_numpy(float) for name in GLAUCOMA.classes}
    name = f"AUROC {number(metrics['pooled']['auroc'])} ({span(metrics['ci95']['auroc'])})"
    return {
        "roc": partial(charts.roc, [(name, *_roc(table))]),
        "vcdr": partial(mask_charts.strips, ratios, "Vertical cup-to-disc ratio"),
    }


def _tables(metrics: Metrics) -> dict[str, Table]:
    rows = [[name, each["images"], each["no_ratio"], *each["quartiles"]] for name, each in metrics["ratios"].items()]
    headings = ["Label", "Images", "No disc found", "Lower quartile", "Median", "Upper quartile"]
    return {"ratios": Table("The ratio, by label", headings, rows)}


CUP_RATIO_LAYOUT = Layout(
    "cup_ratio.html",
    lambda metrics: ["auroc", "aupr"],
    _figures,
    "ROC",
    _roc,
    charts.roc,
    task=lambda metrics: "Ranking eyes for glaucoma by the vertical cup-to-disc ratio (vCDR) of the model's masks",
    baseline=lambda metrics: "The baseline gives every eye the same ratio.",
    tables=_tables,
    methods=lambda metrics: [RATIO_METHOD, "That ratio ranked the images; no glaucoma label was used in training."],
)
