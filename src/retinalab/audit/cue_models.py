"""The small models that learn the label from one cue.

Each takes the values (samples, features), the class indices and the folds, and returns out-of-fold probabilities
(samples, classes). Classes weigh alike, since the folds' different class priors would bias the pooled AUROC.
"""

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesClassifier

_TREES = 16


def extra_trees(values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Predict from several numbers with extremely randomised trees."""
    probabilities = np.zeros((len(labels), labels.max() + 1))
    leaf = max(round(len(labels) ** 0.5 / 4), 1)
    forest = ExtraTreesClassifier(
        _TREES, min_samples_leaf=leaf, max_features=None, class_weight="balanced", random_state=0
    )
    for held_out in folds == np.unique(folds)[:, None]:
        forest.fit(values[~held_out], labels[~held_out])
        probabilities[np.ix_(held_out, forest.classes_)] = forest.predict_proba(values[held_out])
    return probabilities


def same_group(values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Predict from the labels of the samples that have the same code."""
    return _within(0, values[:, 0], labels, folds)


def nearest_ranks(values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Predict from the labels of the samples that are nearest in the order of one number. NaN is a group of its own."""
    ranks = np.nan_to_num(rankdata(values[:, 0], nan_policy="omit"), nan=-len(labels))
    return _within(len(labels) ** (2 / 3) / 2, ranks, labels, folds)


def _within(reach: float, places: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each class's frequency among the other folds' samples that lie within `reach` of a sample."""
    order = np.argsort(places)
    start, end = places[order].searchsorted(places - reach), places[order].searchsorted(places + reach, "right")
    members = np.eye(labels.max() + 1)[labels[order]]
    density = np.zeros_like(members)
    for held_out in folds == np.unique(folds)[:, None]:
        below = np.pad(np.cumsum(members * ~held_out[order, None], axis=0), ((1, 0), (0, 0)))
        density[held_out] = (below[end[held_out]] - below[start[held_out]]) / np.maximum(below[-1], 1)
    density += 1 / len(labels)  # draws a rare value towards chance
    return density / density.sum(axis=1, keepdims=True)
