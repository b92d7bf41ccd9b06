"""A classifier's report.html."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.samples import Samples
from retinalab.evaluation import charts
from retinalab.evaluation.pages import write_page
from retinalab.evaluation.predictions import arrays_of
from retinalab.evaluation.wording import averaging, shown_scores
from retinalab.imaging.recipe import Recipe, Transforms

_ERRORS_SHOWN = 12
# The charts that a history's columns allow: the first column must be there.
_HISTORY_CHARTS = (
    ("Loss", {"train_loss": "training", "val_loss": "validation"}),
    ("Validation score", {"val_auroc": "AUROC", "val_f1_macro": "F1, macro"}),
    ("Error on held-out training images", {"fitness": "best member so far"}),
)


def write_report(
    run: Path,
    metrics: dict[str, Any],
    table: pd.DataFrame,
    histories: list[pd.DataFrame],
    picture: Callable[[str], np.ndarray] | None,
) -> None:
    """`picture` gives the RGB thumbnail of a sample id; without it the page holds no image or id."""
    curves = list(charts.class_curves(table))
    write_page(
        run / "report.html",
        "report.html",
        m=metrics,
        scores=shown_scores(metrics),
        averaging=averaging(metrics),
        curves={
            "ROC": charts.roc([(name, mistaken, recall) for name, mistaken, recall, _ in curves]),
            "Precision and recall": charts.precision_recall([(name, x, y) for name, _, x, y in curves]),
            "Calibration": charts.calibration(table),
        },
        training=history_charts(histories),
        errors=[row | {"pixels": picture(row["id"])} for row in _worst_errors(table)] if picture else None,
    )


def thumbnail(samples: Samples, recipe: Recipe, sample: str) -> np.ndarray:
    """The part of the photograph that the model saw, in its own colours."""
    transforms = Transforms(crop=recipe.transforms.crop, disc_share=recipe.transforms.disc_share)
    return Recipe(recipe.geometry, transforms).prepare(samples.sources[samples.table.id.searchsorted(sample)])


def history_charts(histories: list[pd.DataFrame]) -> dict[str, bytes]:
    return {
        title: charts.history(histories, columns, title)
        for title, columns in _HISTORY_CHARTS
        if histories and next(iter(columns)) in histories[0]
    }


def _worst_errors(table: pd.DataFrame) -> list[dict[str, Any]]:
    labels, probabilities = arrays_of(table)
    rated = table.assign(of_truth=probabilities[np.arange(len(table)), labels], of_call=probabilities.max(axis=1))
    wrong = rated[rated.label != rated.prediction].sort_values("of_truth", kind="stable").drop_duplicates("id")
    return wrong.head(_ERRORS_SHOWN).to_dict("records")
