"""Choosing the threshold between two classes from one model's validation scores.

A score of at least the threshold is called positive. Both classes must be present.
"""

import math

import numpy as np


def youden_threshold(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """Return the threshold with the greatest sensitivity plus specificity, or None if none is better than chance.

    It lies halfway between two scores, so that classes which are wholly apart are cut in the middle of the gap. Of
    several that are equally good, it is the middle one.
    """
    levels, level = np.unique(scores, return_inverse=True)
    missed, cleared = (np.bincount(level[rows], minlength=len(levels)).cumsum() for rows in (positive, ~positive))
    index = cleared * missed[-1] - missed * cleared[-1]  # in whole numbers, so that ties are exact
    if index.max() <= 0:
        return None
    best = np.flatnonzero(index == index.max())
    below = best[(len(best) - 1) // 2]
    return _between(levels[below], levels[below + 1], 0.5)


def sensitivity_threshold(scores: np.ndarray, positive: np.ndarray, wanted: float) -> float:
    """Return a threshold that finds the fewest positives that make up the fraction `wanted`."""
    last, following, share = _quantile(np.sort(scores[positive])[::-1], scores, wanted)
    return _between(following, last, 1 - share) if following < last else float(last)


def specificity_threshold(scores: np.ndarray, positive: np.ndarray, wanted: float) -> float:
    """Return a threshold that clears the fewest negatives that make up the fraction `wanted`."""
    last, following, share = _quantile(np.sort(-scores[~positive])[::-1], -scores, wanted)
    return _between(-last, -following, share) if following < last else math.nextafter(-last, math.inf)


def written(threshold: float) -> str:
    """Format a threshold with three significant digits, counted from 1 where it would otherwise round to 1."""
    return f"{1 - float(f'{1 - threshold:.3g}'):.15g}" if threshold > 0.999 else f"{threshold:.3g}"


def _quantile(ranked: np.ndarray, scores: np.ndarray, wanted: float) -> tuple[float, float, float]:
    """Return the last of one class's falling scores that must be kept, the next score, and how far on to cut.

    On new patients, the k-th of n scores keeps k / (n + 1) of the class, not k / n. So the cut is put as near to
    rank `wanted` x (n + 1) as it can be without keeping one more.
    """
    kept = max(math.ceil(wanted * len(ranked) - 1e-9), 1)
    last = ranked[kept - 1]
    share = float(np.clip(wanted * (len(ranked) + 1) - kept, 0.01, 0.99))
    if len(lower := ranked[ranked < last]):
        return last, lower[0], share
    others = scores[scores < last]  # the whole class is kept, so go halfway to the other one
    return last, others.max() if len(others) else last, 0.5


def _between(low: float, high: float, share: float) -> float:
    """Return a number above `low` and at most `high`, even if the two are neighbours in floating point."""
    return max(float(low + share * (high - low)), math.nextafter(low, math.inf))
