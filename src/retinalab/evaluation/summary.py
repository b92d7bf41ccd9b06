"""The content of metrics.json, from a predictions table."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from retinalab.evaluation.intervals import RESAMPLES, MakeScorer, interval, resampled
from retinalab.evaluation.predictions import arrays_of, classes_of
from retinalab.targets.class_metrics import PER_CLASS, Scorer, point_scores
from retinalab.targets.pixel_metrics import counts_of, is_pixel_table, pixel_scorer, pixel_scores


def scorer_for(table: pd.DataFrame, ordered: bool) -> MakeScorer:
    return pixel_scorer if is_pixel_table(table) else lambda rows: Scorer(*arrays_of(rows), ordered)


def summarise(
    table: pd.DataFrame, ordered: bool, validation: pd.DataFrame | None = None, resamples: int = RESAMPLES
) -> dict[str, Any]:
    classes, make_scorer = classes_of(table), scorer_for(table, ordered)
    draws = resampled(table, make_scorer, resamples)
    scores, intervals = {k: v[0] for k, v in draws.items()}, {k: interval(v) for k, v in draws.items()}
    as_they_are = partial(_point, make_scorer=make_scorer)
    folds = [
        {"repeat": repeat, "fold": fold, "images": len(rows), **_overall(each), "per_class": _by_class(each, classes)}
        for (repeat, fold), rows in table.groupby(["repeat", "fold"])
        for each in [as_they_are(rows)]
    ]
    over_folds = pd.DataFrame(folds)[list(_overall(scores))]
    summary = {
        "classes": classes,
        "ordered": ordered,
        "images": table.id.nunique(),
        "patients": table.patient.nunique(),
        "pooled": _overall(scores),
        "ci95": _overall(intervals),
        **(_of_pixels(table) if is_pixel_table(table) else _of_classes(table, ordered, scores, intervals)),
        "fold_mean": over_folds.mean().to_dict(),
        "fold_sd": over_folds.std().to_dict(),
        "folds": folds,
    }
    if validation is not None:
        summary["validation"] = _overall(as_they_are(validation))
    return summary


def _of_classes(table: pd.DataFrame, ordered: bool, scores: dict, intervals: dict) -> dict[str, Any]:
    classes = classes_of(table)
    labels, probabilities = arrays_of(table)
    support = table.drop_duplicates("id").label.value_counts()
    shares = np.bincount(labels, minlength=len(classes)) / len(labels)
    scorer = Scorer(labels, probabilities)
    return {
        "majority_class": classes[shares.argmax()],
        "baseline": _overall(point_scores(labels, np.tile(shares, (len(labels), 1)), ordered)),
        "per_class": {
            name: {"support": support.get(name, 0), **each, "ci95": _by_class(intervals, classes)[name]}
            for name, each in _by_class(scores, classes).items()
        },
        "confusion": scorer.confusion(scorer.once)[0].astype(int),
    }


def _of_pixels(table: pd.DataFrame) -> dict[str, Any]:
    counts = counts_of(table).sum(axis=0)
    nothing_marked = np.zeros_like(counts)
    nothing_marked[:, 0] = counts.sum(axis=1)
    baseline = {name: values[0] for name, values in pixel_scores(nothing_marked[None]).items()}
    return {"majority_class": "background", "baseline": baseline}


def _point(table: pd.DataFrame, make_scorer: MakeScorer) -> dict[str, float]:
    return {name: values[0] for name, values in resampled(table, make_scorer, resamples=0).items()}


def _overall(scores: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in scores.items() if "/" not in name}


def _by_class(scores: dict[str, Any], classes: list[str]) -> dict[str, dict[str, Any]]:
    return {name: {score: scores[f"class/{i}/{score}"] for score in PER_CLASS} for i, name in enumerate(classes)}
