"""The curves of a predictions table. ROC and precision-recall curves are made within folds, as their areas are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from retinalab.targets.class_metrics import proportion
from retinalab.targets.classes import arrays_of, classes_of
from retinalab.targets.kinds import target_of
from retinalab.targets.masks import Masks
from retinalab.targets.pixel_metrics import precision_recall
from retinalab.targets.ranking import Ranking

_MOST_POINTS = 800
Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class ClassCurves:
    """The curves of one class against the rest.

    Attributes:
        name: The class.
        roc: The false and the true positive rates.
        precision_recall: Recall and precision. Each precision holds for the recalls up to its own.
    """

    name: str
    roc: Curve
    precision_recall: Curve


def class_curves(table: pd.DataFrame) -> list[ClassCurves]:
    """Return the curves of each class or label that has any. Of two classes, only the second is given."""
    return [curves for each in target_of(table).class_tables(table) for curves in _curves_of_classes(each)]


def _curves_of_classes(table: pd.DataFrame) -> list[ClassCurves]:
    classes, (labels, probabilities) = classes_of(table), arrays_of(table)
    folds, repeats = pd.factorize(table.fold)[0], table.groupby("repeat").indices.values()
    curves = []
    for index in range(len(classes) == 2, len(classes)):
        rankings = [
            Ranking(probabilities[rows, index], labels[rows] == index, folds[rows], np.zeros_like(rows), 1)
            for rows in repeats
        ]
        if rankings := [ranking for ranking in rankings if ranking.defined]:
            roc = _mean_of_lines([ranking.roc_curve(_MOST_POINTS) for ranking in rankings])
            steps = _mean_of_steps([ranking.precision_recall_curve(_MOST_POINTS) for ranking in rankings])
            curves.append(ClassCurves(classes[index], roc, steps))
    return curves


def mean_roc(table: pd.DataFrame) -> Curve:
    """Return the false and true positive rates of the ROC curve, averaged over labels or over several classes."""
    curves = [each.roc for each in class_curves(table)]
    return _mean_of_lines(curves) if curves else (np.empty(0), np.empty(0))


def error_curve(table: pd.DataFrame) -> Curve:
    """Return absolute errors of a number, and the fraction of the predictions that are within each."""
    errors = np.sort(np.abs(table.prediction - table.label).to_numpy(float))
    kept = np.unique(np.linspace(0, len(errors) - 1, _MOST_POINTS).astype(int))
    return np.r_[0, errors[kept]], np.r_[0, (kept + 1) / len(errors)]


def pixel_curve(table: pd.DataFrame, structure: str | None = None) -> Curve:
    """Return a segmenter's recall and precision: the mean of the folds' curves, weighted by their marked pixels.

    Without a `structure`, it is the mean of all the structures' curves.
    """
    target, curves, weights = Masks.of_table(table, True), [], []
    for name in [structure] if structure else target.structures:
        counts = target.counts(table, name)
        for rows in table.groupby(["repeat", "fold"]).indices.values():
            if (pooled := counts[rows].sum(axis=0))[0].any():
                precision, recall = (values[::-1] for values in precision_recall(pooled))
                curves.append((recall[recall > 0], precision[recall > 0]))
                weights.append(pooled[0].sum() / counts[:, 0].sum())
    return _mean_of_steps(curves, weights) if curves else (np.empty(0), np.empty(0))


def reliability(table: pd.DataFrame) -> pd.DataFrame:
    """Return the points of a calibration plot, from up to ten groups of about equal size.

    Of two classes it concerns the second, and of more the likeliest. The columns are `predicted` (the mean
    probability), `observed` (the fraction that is of the class), its 95% limits `low` and `high`, and `images`.
    """
    labels, probabilities = arrays_of(table)
    if probabilities.shape[1] == 2:
        stated, happened = probabilities[:, 1], labels == 1
    else:
        stated, happened = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    patients, ids = pd.factorize(table.patient)[0], pd.factorize(table.id)[0]
    count = int(np.clip((ids.max() + 1) // 15, 3, 10))
    # Equal probabilities stay together, or the order of the rows would decide what each group observes.
    groups = np.searchsorted(np.sort(stated), stated) * count // len(stated)
    points = []
    for rows in groups == np.unique(groups)[:, None]:
        images = len(np.unique(ids[rows]))
        once = images / rows.sum()  # repeats score an image again
        observed = proportion(*(once * np.bincount(patients[rows], x[rows]) for x in (happened, rows)))
        points.append((stated[rows].mean(), observed.value, *observed.bounds(), images))
    return pd.DataFrame(points, columns=["predicted", "observed", "low", "high", "images"])


def _mean_of_lines(curves: list[Curve]) -> Curve:
    if len(curves) == 1:
        return curves[0]
    corners = _common_axis(curves)
    sides = np.add.outer(corners, [-1e-12, 1e-12]).ravel()  # the curves may rise vertically at a corner
    return corners.repeat(2), np.mean([np.interp(sides, *curve) for curve in curves], axis=0)


def _mean_of_steps(curves: list[Curve], weights: list[float] | None = None) -> Curve:
    recalls = _common_axis(curves)
    each = [precision[np.searchsorted(recall, recalls).clip(max=len(recall) - 1)] for recall, precision in curves]
    return recalls, np.average(each, axis=0, weights=weights)


def _common_axis(curves: list[Curve]) -> np.ndarray:
    corners = np.unique(np.concatenate([[0], *(x for x, _ in curves)]))
    return corners if len(corners) <= _MOST_POINTS else np.linspace(0, 1, _MOST_POINTS)
