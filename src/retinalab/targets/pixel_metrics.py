"""Pixel scores inside the field of view. An image is kept as two histograms, whatever its number of pixels."""

import numpy as np

from retinalab.targets.base import Scores
from retinalab.targets.class_metrics import curve_areas, ratio

BINS, _REACH = 480, 12.0  # over logits from -12 to 12; the threshold, 0, is the middle edge
EDGES = np.linspace(-_REACH, _REACH, BINS + 1)


def histograms(logits: np.ndarray, truth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Count the logits of lesion pixels and of the others, (2, BINS). A bin includes its upper edge."""
    bins = (np.ceil(logits[inside] * (BINS / 2 / _REACH)) + (BINS // 2 - 1)).clip(0, BINS - 1).astype(np.int64)
    return np.bincount(bins + BINS * ~truth[inside], minlength=2 * BINS).reshape(2, BINS)


def confusion_counts(counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the true and false positives and the false and true negatives of histograms, (n, 2, BINS)."""
    (fn, tp), (tn, fp) = counts.reshape(len(counts), 2, 2, -1).sum(axis=3).transpose(1, 2, 0)
    return tp, fp, fn, tn


def pixel_scores(counts: np.ndarray) -> Scores:
    """Return the scores of pooled histograms, (weightings, 2, BINS)."""
    tp, fp, fn, tn = confusion_counts(counts)
    return {
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "aupr": curve_areas(*counts[..., ::-1].transpose(1, 2, 0))[1],
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "iou": ratio(tp, tp + fp + fn),
        "accuracy": ratio(tp + tn, tp + tn + fp + fn),
    }


def precision_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return precision and recall at each bin's lower edge, from pooled histograms (2, BINS)."""
    found, mistaken = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    return ratio(found, found + mistaken), ratio(found, found[:1])


def best_threshold(counts: np.ndarray) -> float | None:
    """Return the logit that gives pooled histograms their best F1, or None if they hold no lesion."""
    precision, recall = precision_recall(counts)
    f1 = ratio(2 * precision * recall, precision + recall)
    if not np.isfinite(f1).any():
        return None
    best = np.flatnonzero(f1 == np.nanmax(f1))
    return float(EDGES[best[len(best) // 2]])
