"""Scores of several labels. Each label is scored on the samples for which it is known, and labels count equally."""

import numpy as np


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
