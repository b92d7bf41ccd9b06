"""Pixel scores inside the field of view. An image is kept as two histograms, whatever its number of pixels."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from retinalab.targets.class_metrics import Scores, curve_areas, ratio

BINS, _REACH = 480, 12.0  # over logits from -12 to 12; the threshold, 0, is the middle edge
EDGES = np.linspace(-_REACH, _REACH, BINS + 1)


def histograms(logits: np.ndarray, truth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(2, BINS): the logits of lesion pixels and of the others. A bin holds its upper edge."""
    bins = (np.ceil(logits[inside] * (BINS / 2 / _REACH)) + (BINS // 2 - 1)).clip(0, BINS - 1).astype(np.int64)
    return np.bincount(bins + BINS * ~truth[inside], minlength=2 * BINS).reshape(2, BINS)


def pixel_table(samples: pd.DataFrame, counts: np.ndarray) -> pd.DataFrame:
    """The predictions table of a segmenter, from each sample's `histograms`."""
    (fn, tp), (tn, fp) = counts.reshape(len(counts), 2, 2, -1).sum(axis=3).transpose(1, 2, 0)
    lesion, background = ([" ".join(map(str, row)) for row in counts[:, side].tolist()] for side in (0, 1))
    return samples[["id", "image", "patient"]].assign(
        repeat=0, fold=0, label=samples.label, tp=tp, fp=fp, fn=fn, tn=tn, lesion=lesion, background=background
    )


def is_pixel_table(table: pd.DataFrame) -> bool:
    return "tp" in table


def counts_of(table: pd.DataFrame) -> np.ndarray:
    return np.array([[cell.split() for cell in row] for row in zip(table.lesion, table.background, strict=True)], float)


def pixel_scorer(table: pd.DataFrame) -> Callable[[np.ndarray], Scores]:
    counts = counts_of(table)
    return lambda weights: pixel_scores(np.tensordot(weights, counts, 1))


def pixel_scores(counts: np.ndarray) -> Scores:
    """From pooled histograms, (weightings, 2, BINS)."""
    (fn, tp), (tn, fp) = counts.reshape(len(counts), 2, 2, -1).sum(axis=3).transpose(1, 2, 0)
    return {
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "aupr": curve_areas(*counts[..., ::-1].transpose(1, 2, 0))[1],
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "iou": ratio(tp, tp + fp + fn),
        "accuracy": ratio(tp + tn, tp + tn + fp + fn),
    }


def precision_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each bin's lower edge, from pooled histograms (2, BINS)."""
    found, mistaken = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    return ratio(found, found + mistaken), ratio(found, found[:1])


def best_threshold(counts: np.ndarray) -> float | None:
    """The logit that gives pooled histograms their best F1; None if they hold no lesion."""
    precision, recall = precision_recall(counts)
    f1 = ratio(2 * precision * recall, precision + recall)
    if not np.isfinite(f1).any():
        return None
    best = np.flatnonzero(f1 == np.nanmax(f1))
    return float(EDGES[best[len(best) // 2]])
