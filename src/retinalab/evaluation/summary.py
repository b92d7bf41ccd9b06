"""The content of metrics.json, from a predictions table."""

from typing import Any

import numpy as np
import pandas as pd

from retinalab.evaluation.intervals import RESAMPLES, interval, resampled
from retinalab.evaluation.metrics import PER_CLASS, Scorer, point_scores
from retinalab.evaluation.predictions import arrays_of, classes_of


def summarise(
    table: pd.DataFrame, ordered: bool, validation: pd.DataFrame | None = None, resamples: int = RESAMPLES
) -> dict[str, Any]:
    classes = classes_of(table)
    labels, probabilities = arrays_of(table)
    draws = resampled(table, lambda rows: Scorer(*arrays_of(rows), ordered), resamples)
    scores, intervals = {k: v[0] for k, v in draws.items()}, {k: interval(v) for k, v in draws.items()}
    folds = [
        {
            "repeat": repeat,
            "fold": fold,
            "images": len(rows),
            **_overall(each),
            "per_class": _by_class(each, classes),
        }
        for (repeat, fold), rows in table.groupby(["repeat", "fold"])
        for each in [point_scores(*arrays_of(rows), ordered)]
    ]
    over_folds = pd.DataFrame(folds)[list(_overall(scores))]
    support = table.drop_duplicates("id").label.value_counts()
    shares = np.bincount(labels, minlength=len(classes)) / len(labels)
    scorer = Scorer(labels, probabilities)
    summary = {
        "classes": classes,
        "ordered": ordered,
        "images": table.id.nunique(),
        "patients": table.patient.nunique(),
        "pooled": _overall(scores),
        "ci95": _overall(intervals),
        "majority_class": classes[shares.argmax()],
        "baseline": _overall(point_scores(labels, np.tile(shares, (len(labels), 1)), ordered)),
        "per_class": {
            name: {"support": support.get(name, 0), **each, "ci95": _by_class(intervals, classes)[name]}
            for name, each in _by_class(scores, classes).items()
        },
        "confusion": scorer.confusion(scorer.once)[0].astype(int),
        "fold_mean": over_folds.mean().to_dict(),
        "fold_sd": over_folds.std().to_dict(),
        "folds": folds,
    }
    if validation is not None:
        draws = resampled(validation, lambda rows: Scorer(*arrays_of(rows), ordered), resamples=0)
        summary["validation"] = _overall({name: values[0] for name, values in draws.items()})
    return summary


def _overall(scores: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in scores.items() if "/" not in name}


def _by_class(scores: dict[str, Any], classes: list[str]) -> dict[str, dict[str, Any]]:
    return {name: {score: scores[f"class/{i}/{score}"] for score in PER_CLASS} for i, name in enumerate(classes)}
