"""Scores of several labels. Each label is scored on the samples for which it is known, and labels count equally."""

from dataclasses import replace

import numpy as np

from retinalab.targets.class_metrics import binary_estimates, proportion
from retinalab.targets.estimate import Estimate, mean_over_classes
from retinalab.targets.ranking import Ranking

MACRO = ("auroc", "aupr", "recall", "specificity", "precision", "f1", "brier")
PER_LABEL = (*MACRO, "npv")


def label_estimates(
    labels: np.ndarray,
    called: np.ndarray,
    probabilities: np.ndarray,
    folds: np.ndarray,
    patients: np.ndarray,
    count: int,
) -> tuple[dict[str, Estimate], list[dict[str, Estimate]]]:
    """Return the macro scores, and those of each label.

    The means are over the labels that have both a positive and a negative sample. As in scikit-learn, the precision
    of one that is never predicted counts as 0.

    Args:
        labels: 1, 0 or NaN, (samples, labels).
        called, probabilities: Whether each label is predicted, and its probability, in the same shape.
        folds, patients: Each sample's fold and patient, as integers from 0.
        count: The number of patients.
    """
    each = []
    for truth, calls, scores in zip(labels.T, called.T, probabilities.T, strict=True):
        known = ~np.isnan(truth)
        each.append(_of_one(truth[known] == 1, calls[known], scores[known], folds[known], patients[known], count))
    has_both = ((labels == 1).any(axis=0) & (labels == 0).any(axis=0)).astype(float)
    by_name = {name: [scores[name] for scores in each] for name in MACRO}
    by_name["precision"] = [replace(one, value=np.nan_to_num(one.value)) for one in by_name["precision"]]
    return {name: mean_over_classes(estimates, has_both) for name, estimates in by_name.items()}, each


def label_point_scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Return one model's macro `auroc` and `aupr`, over the labels that have both positives and negatives.

    Args:
        labels: 1, 0 or NaN, (samples, labels).
        probabilities: (samples, labels).
    """
    from scipy.stats import rankdata

    each = []
    for truth, scores in zip(labels.T, probabilities.T, strict=True):
        positive, scores = truth[~np.isnan(truth)] == 1, scores[~np.isnan(truth)]
        if 0 < (positives := positive.sum()) < len(positive):
            in_order = rankdata(scores)[positive].sum() - positives * (positives + 1) / 2
            precision = rankdata(-scores[positive], "max") / rankdata(-scores, "max")[positive]
            each.append((in_order / positives / (~positive).sum(), precision.mean()))
    auroc, aupr = np.mean(each or [(np.nan, np.nan)], axis=0).tolist()
    return {"auroc": auroc, "aupr": aupr}


def _of_one(
    positive: np.ndarray, called: np.ndarray, scores: np.ndarray, folds: np.ndarray, patients: np.ndarray, count: int
) -> dict[str, Estimate]:
    def tally(values: np.ndarray) -> np.ndarray:
        return np.bincount(patients, values, count).astype(float)

    tp, fn, fp, tn = (tally(true & said) for true in (positive, ~positive) for said in (called, ~called))
    ranking = Ranking(scores, positive, folds, patients, count)
    return binary_estimates(tp, fn, fp, tn, ranking) | {
        "npv": proportion(tn, tn + fn),
        "brier": replace(proportion(tally(np.square(scores - positive)), tp + fn + fp + tn), images=np.inf),
    }
