"""Classification scores under many weightings of the samples at once, which makes the bootstrap cheap.

Whatever is undefined is NaN. Averages over classes take in the classes for which the score is defined.
"""

from typing import Any

import numpy as np

from retinalab.targets.base import Scores

PER_CLASS = ("precision", "recall", "specificity", "f1", "auroc", "aupr")


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide elementwise, with NaN where the divisor is 0."""
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom != 0)


class ClassScorer:
    """Scores class indices (samples,) against probabilities (samples, classes). `ordered` enables quadratic kappa."""

    def __init__(self, labels: np.ndarray, probabilities: np.ndarray, ordered: bool = True) -> None:
        count, self.n_classes = probabilities.shape
        self.ordered = ordered or self.n_classes == 2
        self.cells = _tally(labels * self.n_classes + probabilities.argmax(axis=1), self.n_classes**2)
        self.squared_error = np.square(probabilities - np.eye(self.n_classes)[labels]).sum(axis=1)
        self.rankings = []
        for index in range(self.n_classes):
            # Samples that tie share a threshold; thresholds run from the highest down.
            values, threshold = np.unique(-probabilities[:, index], return_inverse=True)
            self.rankings.append(_tally(threshold + len(values) * (labels != index), 2 * len(values)))
        self.once = np.ones((1, count))

    def confusion(self, weights: np.ndarray) -> np.ndarray:
        """Return the confusion matrices, (weightings, true class, predicted class)."""
        return (self.cells @ weights.T).T.reshape(-1, self.n_classes, self.n_classes)

    def curve_counts(self, index: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a class's positives and negatives at each threshold, each (thresholds, weightings)."""
        positives, negatives = np.split(self.rankings[index] @ weights.T, 2)
        return positives, negatives

    def __call__(self, weights: np.ndarray) -> Scores:
        """Return each score for each row of `weights`. Per-class scores are named `class/<index>/<score>`."""
        confusion = self.confusion(weights)
        hits, true, called = (
            confusion.diagonal(axis1=1, axis2=2),
            confusion.sum(axis=2),
            confusion.sum(axis=1),
        )
        total = true.sum(axis=1)
        others = total[:, None] - true
        areas = np.stack([curve_areas(*self.curve_counts(i, weights)) for i in range(self.n_classes)], axis=2)
        each = {
            "precision": ratio(hits, called),
            "recall": ratio(hits, true),
            "specificity": ratio(others - called + hits, others),
            "f1": ratio(2 * hits, true + called),
            "auroc": areas[0],
            "aupr": areas[1],
        }
        scores = {"accuracy": ratio(hits.sum(axis=1), total), "balanced_accuracy": _macro(each["recall"])}
        scores |= {name: values[:, 1] if self.n_classes == 2 else _macro(values) for name, values in each.items()}
        scores["f1_macro"] = _macro(each["f1"])
        scores["f1_weighted"] = ratio(np.nansum(each["f1"] * true, axis=1), total)
        steps = np.abs(np.subtract.outer(*[np.arange(self.n_classes)] * 2))
        by_chance = true[:, :, None] * called[:, None, :]
        for name, cost in (("kappa", steps > 0), ("qwk", steps**2 * self.ordered)):
            scores[name] = 1 - ratio(total * (confusion * cost).sum(axis=(1, 2)), (by_chance * cost).sum(axis=(1, 2)))
        spread = (total**2 - np.square(true).sum(axis=1)) * (total**2 - np.square(called).sum(axis=1))
        scores["mcc"] = ratio(hits.sum(axis=1) * total - (true * called).sum(axis=1), np.sqrt(spread))
        scores["brier"] = ratio(weights @ self.squared_error, total) / (2 if self.n_classes == 2 else 1)
        return scores | {f"class/{i}/{name}": each[name][:, i] for i in range(self.n_classes) for name in PER_CLASS}


def curve_areas(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return AUROC and average precision, from counts per threshold on the first axis, the highest first."""
    found, mistaken = positives.cumsum(axis=0), negatives.cumsum(axis=0)
    auroc = ratio((negatives * (found - positives / 2)).sum(axis=0), found[-1] * mistaken[-1])
    return np.stack([auroc, ratio((positives * found / np.maximum(found + mistaken, 1e-12)).sum(axis=0), found[-1])])


def point_scores(labels: np.ndarray, probabilities: np.ndarray, ordered: bool = True) -> dict[str, float]:
    """Return each score with every sample counted once."""
    scorer = ClassScorer(labels, probabilities, ordered)
    return {name: float(values[0]) for name, values in scorer(scorer.once).items()}


def _tally(bins: np.ndarray, count: int) -> Any:
    from scipy.sparse import csr_array  # slow to import, and `predict` scores nothing

    return csr_array((np.ones(len(bins)), (bins, np.arange(len(bins)))), shape=(count, len(bins)))


def _macro(values: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))
