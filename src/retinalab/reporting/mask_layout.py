"""What reports and comparisons show of masks."""

from functools import partial

import pandas as pd

from retinalab.evaluation.curves import pixel_curve
from retinalab.evaluation.score_names import SHORT_NAMES
from retinalab.reporting import charts, mask_charts, number_charts
from retinalab.reporting.drawing import label
from retinalab.reporting.layout import Drawings, Layout
from retinalab.reporting.tables import Cell, Estimate, Table
from retinalab.reporting.wording import Metrics, joined, number, span
from retinalab.targets.masks import Masks

_OF_EACH = ("dice", "f1", "aupr", "recall", "precision", "iou")
_MOST_HEADLINES = 5
RATIO_METHOD = (
    "Of the disc and of the cup, the largest connected region was kept and filled, with the cup inside the disc. The "
    "vertical cup-to-disc ratio (vCDR) is that of their longest vertical chords, and counts as 0 where no whole disc "
    "was found."
)


def _headlines(metrics: Metrics) -> list[str]:
    pooled = metrics["pooled"]
    each = [key for key in pooled if key.startswith("dice/")]
    if not (metrics.get("anatomy") or each):
        return [key for key in ("aupr", "f1", "dice", "recall", "precision") if key in pooled]
    first = [] if metrics["anatomy"] else ["aupr"]
    keys = dict.fromkeys([*first, *(each or ["dice"]), "vcdr_mae", "f1", "aupr", "recall", "precision"])
    return [key for key in keys if key in pooled][: 3 if "vcdr_mae" in pooled else _MOST_HEADLINES]


def _task(metrics: Metrics) -> str:
    names = joined(list(metrics.get("structures", ()))) or metrics["measure"] or "a lesion"
    return f"Marking the pixels of {names}" + ", and their vertical ratio (vCDR)" * ("vcdr_mae" in metrics["pooled"])


def _baseline(metrics: Metrics) -> str:
    ratio = "; its vCDR is the median of the test masks" * ("vcdr_mae" in metrics["pooled"])
    return f"The baseline ignores the image and marks {'every pixel' if metrics.get('anatomy') else 'nothing'}{ratio}."


def _tables(metrics: Metrics) -> dict[str, Table]:
    rows: list[list[Cell]] = [
        [name, each["images"], *(Estimate(each[key], each["ci95"][key]) for key in _OF_EACH)]
        for name, each in metrics["structures"].items()
    ]
    headings = ["Structure", "Images with it", *map(SHORT_NAMES.__getitem__, _OF_EACH)]
    return {"structures": Table("Scores of each structure", headings, rows if len(rows) > 1 else [])}


def _methods(metrics: Metrics) -> list[str]:
    has_thresholds = any(key.startswith("threshold_") for key in metrics["folds"][0].get("details", {}))
    return [
        *["Each structure's threshold was the one with the best pooled Dice on the validation images."]
        * has_thresholds,
        Masks.averaging(metrics),
        "Reference pixels outside the part that the model was shown count as missed.",
        *[RATIO_METHOD] * ("vcdr_mae" in metrics["pooled"]),
    ]


def _figures(metrics: Metrics, table: pd.DataFrame) -> Drawings:
    target, first, pooled = Masks.of_table(table, True), table[table.repeat == table.repeat.min()], metrics["pooled"]
    curves, point, chance = [], None, None
    for name, each in metrics["structures"].items():
        title = f"{label(name, 24)}: " * (target.outputs > 1) + f"AUPR {number(each['aupr'])}"
        curves.append((f"{title} ({span(each['ci95']['aupr'])})", *pixel_curve(table, name)))
    if target.outputs == 1:
        is_defined = None not in (pooled["recall"], pooled["precision"])
        point = ("Operating point", pooled["recall"], pooled["precision"]) if is_defined else None
        chance = metrics["baseline"]["aupr"]
    figures: Drawings = {
        "dice": partial(mask_charts.strips, {name: target.dice(first, name) for name in target.structures}, "Dice"),
        "precision_recall": partial(charts.precision_recall, curves, point, chance),
    }
    if target.has_ratio and len(known := first.dropna(subset=["vcdr", "vcdr_reference"])):
        ratios = known.vcdr_reference.to_numpy(float), known.vcdr.to_numpy(float)
        figures["vcdr"] = partial(number_charts.scatter, *ratios, "vCDR of the reference masks")
    return figures


MASK_LAYOUT = Layout(
    "masks.html",
    _headlines,
    _figures,
    "Precision and recall",
    pixel_curve,
    charts.precision_recall,
    task=_task,
    baseline=_baseline,
    tables=_tables,
    methods=_methods,
)
