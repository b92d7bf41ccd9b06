"""A run's report.html."""

from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.errors import without_examples
from retinalab.reporting import charts
from retinalab.reporting.pages import write_page
from retinalab.reporting.wording import averaging, cue_rows, shown_scores
from retinalab.targets.pixel_metrics import is_pixel_table

# The charts that a history's columns allow: the first column must be there.
_HISTORY_CHARTS = (
    ("Loss", {"train_loss": "training", "val_loss": "validation"}),
    ("Validation score", {"val_auroc": "AUROC", "val_f1_macro": "F1, macro"}),
    ("Validation score", {"val_aupr": "AUPR", "val_f1": "F1"}),
    ("Search: squared error on held-out patients", {"fitness": "best member so far"}),
)


def write_report(
    path: Path,
    metrics: dict[str, Any],
    table: pd.DataFrame,
    histories: list[pd.DataFrame],
    examples: dict[str, list[dict[str, Any]]],
) -> None:
    """Without `examples`, the page holds no image or id."""
    pixels = is_pixel_table(table)
    write_page(
        path,
        "masks.html" if pixels else "classes.html",
        m=metrics if examples else metrics | {"notes": without_examples(metrics["notes"])},
        scores=shown_scores(metrics),
        averaging=averaging(metrics),
        curves=_pixel_curves(table) if pixels else _class_curves(table),
        training={
            title: charts.history(histories, columns, title.partition(":")[0])
            for title, columns in _HISTORY_CHARTS
            if histories and next(iter(columns)) in histories[0]
        },
        examples=examples,
        cues=cue_rows(metrics["cues"]),
    )


def _class_curves(table: pd.DataFrame) -> dict[str, bytes]:
    curves = list(charts.class_curves(table))
    return {
        "ROC": charts.roc([(name, mistaken, recall) for name, mistaken, recall, _ in curves]),
        "Precision and recall": charts.precision_recall([(name, x, y) for name, _, x, y in curves]),
        "Calibration": charts.calibration(table),
    }


def _pixel_curves(table: pd.DataFrame) -> dict[str, bytes]:
    return {"Precision and recall": charts.precision_recall([("all pixels", *charts.pixel_curve(table))])}
