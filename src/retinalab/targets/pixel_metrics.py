"""Pixel scores inside the field of view. An image is kept as two histograms, whatever its number of pixels."""

import numpy as np

from retinalab.targets.estimate import Estimate, effective_patients, leave_each_out, ratio

BINS, _REACH = 480, 12.0  # over logits from -12 to 12; the threshold, 0, is the middle edge
EDGES = np.linspace(-_REACH, _REACH, BINS + 1)


def histograms(logits: np.ndarray, truth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Count the logits of a structure's pixels and of the others. A bin includes its upper edge.

    Args:
        logits, truth: (..., height, width), such as a layer for each structure.
        inside: The field of view, (height, width) bool.

    Returns:
        (..., 2, BINS) integers.
    """
    if logits.ndim > 2:
        return np.stack([histograms(*layer, inside) for layer in zip(logits, truth, strict=True)])
    bins = (np.ceil(logits[inside] * (BINS / 2 / _REACH)) + (BINS // 2 - 1)).clip(0, BINS - 1).astype(np.int64)
    return np.bincount(bins + BINS * ~truth[inside], minlength=2 * BINS).reshape(2, BINS)


def confusion_counts(counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the true and false positives and the false and true negatives of histograms, (n, 2, BINS)."""
    (fn, tp), (tn, fp) = counts.reshape(len(counts), 2, 2, -1).sum(axis=3).transpose(1, 2, 0)
    return tp, fp, fn, tn


def image_dice(counts: np.ndarray) -> np.ndarray:
    """Return the Dice of each image's histograms, (images, 2, BINS). It is NaN where the reference is empty.

    That keeps the same images in every model's mean. False alarms on the others count in the pooled scores.
    """
    tp, fp, fn, _ = confusion_counts(counts)
    return ratio(2 * tp, (2 * tp + fp + fn) * (tp + fn > 0))


def image_mean(values: np.ndarray, patients: np.ndarray, count: int) -> Estimate:
    """Return the mean of images' scores from 0 to 1, with its jackknife over `count` patients. NaN is left out."""
    known = ~np.isnan(values)
    sums = np.column_stack([np.bincount(patients[known], weights, count) for weights in (values[known], None)])
    return _estimate(*leave_each_out(sums).T)


def pixel_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the scores of each of one model's pooled histograms, (n, 2, BINS)."""
    return {name: ratio(*terms) for name, terms in _fractions(counts).items()}


def pixel_estimates(counts: np.ndarray, folds: np.ndarray, patients: np.ndarray, count: int) -> dict[str, Estimate]:
    """Return the scores of images' histograms, (images, 2, BINS), with their jackknife over `count` patients.

    Numerators and denominators are summed over the folds. That pools the pixels at the threshold, and makes AUPR the
    mean of the folds' own, weighted by their lesion pixels, so that no two models' logits are ranked together.
    """
    totals: dict[str, np.ndarray] = {}
    for fold in np.unique(folds):
        present, patient = np.unique(patients[folds == fold], return_inverse=True)
        sums = np.zeros((len(present), 2, BINS))
        np.add.at(sums, patient, counts[folds == fold])
        without = np.zeros(count + 1, np.int64)  # leaving out a patient of another fold leaves this one whole
        without[present + 1] = np.arange(len(present)) + 1
        for name, terms in _fractions(leave_each_out(sums)).items():
            totals[name] = totals.get(name, 0) + np.array(terms)[:, without]
    pooled = {name: _estimate(top, bottom) for name, (top, bottom) in totals.items()}
    return {"dice": image_mean(image_dice(counts), patients, count)} | pooled


def _estimate(top: np.ndarray, bottom: np.ndarray) -> Estimate:
    values = ratio(top, bottom)
    if np.isnan(values).any():  # it rests on one patient, and the others' small shifts would pass for its variance
        values[1:] = np.nan
    return Estimate.of(values, effective_patients(bottom[0] - bottom[1:]), step=0.0)


def _fractions(counts: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each score's numerator and denominator, for histograms of shape (n, 2, BINS)."""
    tp, fp, fn, tn = confusion_counts(counts)
    found, mistaken = counts[..., ::-1].cumsum(axis=2).transpose(1, 0, 2)
    return {
        "f1": (2 * tp, 2 * tp + fp + fn),
        "aupr": ((counts[:, 0, ::-1] * found / np.maximum(found + mistaken, 1)).sum(axis=1), tp + fn),
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "iou": (tp, tp + fp + fn),
        "accuracy": (tp + tn, tp + tn + fp + fn),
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
