"""The content of metrics.json, computed from a predictions table."""

from typing import Any

import pandas as pd

from retinalab.evaluation.intervals import RESAMPLES, bootstrap, interval
from retinalab.targets.base import Target, overall


def summarise(
    table: pd.DataFrame, target: Target, validation: pd.DataFrame | None = None, resamples: int = RESAMPLES
) -> dict[str, Any]:
    """Score a predictions table, pooled and fold by fold.

    Args:
        table: The test predictions.
        target: What they predict.
        validation: The validation predictions, which get pooled scores only.
        resamples: The number of bootstrap samples behind the confidence intervals.
    """
    draws = bootstrap(table, target, resamples)
    scores, intervals = {k: v[0] for k, v in draws.items()}, {k: interval(v) for k, v in draws.items()}
    folds = [
        {"repeat": repeat, "fold": fold, "images": len(rows), **overall(each), "per_class": target.per_class(each)}
        for (repeat, fold), rows in table.groupby(["repeat", "fold"])
        for each in [_point_estimates(rows, target)]
    ]
    over_folds = pd.DataFrame(folds)[list(overall(scores))]
    summary = {
        "target": target.kind,
        "ordered": target.scheme.ordered,
        "images": table.id.nunique(),
        "patients": table.patient.nunique(),
        "pooled": overall(scores),
        "ci95": overall(intervals),
        **target.summary(table, scores, intervals),
        "fold_mean": over_folds.mean().to_dict(),
        "fold_sd": over_folds.std().to_dict(),
        "folds": folds,
    }
    if validation is not None:
        summary["validation"] = overall(_point_estimates(validation, target))
    return summary


def _point_estimates(table: pd.DataFrame, target: Target) -> dict[str, float]:
    return {name: values[0] for name, values in bootstrap(table, target, resamples=0).items()}
