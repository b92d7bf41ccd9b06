"""A run's report.html."""

from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.reporting import charts
from retinalab.reporting.layouts import LAYOUTS
from retinalab.reporting.pages import write_page
from retinalab.reporting.wording import averaging, cue_rows, shown_scores

# A chart is drawn only if the history has the first of its columns.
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
    """Write a run's report.

    Args:
        path: The file.
        metrics: The content of metrics.json, with the notes as they may be shown.
        table: The test predictions.
        histories: Each fold's history.
        examples: The pictures to show, by section.
    """
    layout = LAYOUTS[metrics["target"]]
    write_page(
        path,
        layout.template,
        m=metrics,
        scores=shown_scores(metrics),
        averaging=averaging(metrics),
        curves=layout.charts(table),
        training={
            title: charts.history(histories, columns, title.partition(":")[0])
            for title, columns in _HISTORY_CHARTS
            if histories and next(iter(columns)) in histories[0]
        },
        examples=examples,
        cues=cue_rows(metrics["cues"]),
    )
