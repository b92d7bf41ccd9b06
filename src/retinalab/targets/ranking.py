"""AUROC, average precision and their curves, for one class against the rest.

Each fold has its own model, whose scores are on its own scale, so a score is only ever compared with others of its
fold. The folds' ROC curves are averaged with van Elteren's weights, positives x negatives / samples, and everything
here describes that one curve. A fold with one class has no weight.
"""

import math
from dataclasses import dataclass

import numpy as np

from retinalab.targets.estimate import Estimate, effective_patients, ratio

_HALVINGS = 8


@dataclass(frozen=True)
class _Counts:
    """For each sample, how many samples of one kind in its group score higher, how many tie, and how many there are."""

    above: np.ndarray
    tied: np.ndarray
    total: np.ndarray

    @property
    def rate(self) -> np.ndarray:
        """The fraction that a threshold at the sample's own score calls positive."""
        return (self.above + self.tied) / np.maximum(self.total, 1)


class Ranking:
    """The order of the samples within their folds.

    Args:
        scores: Higher for the positive class, (samples,).
        positive: Whether each sample is of that class.
        folds, patients: Each sample's fold and patient, as integers from 0.
        count: The number of patients.
    """

    def __init__(
        self, scores: np.ndarray, positive: np.ndarray, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> None:
        self.positive, self.folds, self.patients, self.count = positive, folds, patients, count
        self.ranks = np.unique(-scores, return_inverse=True)[1]
        self.positives, self.negatives = _count_within(self.ranks, positive, folds)
        # A sample's share of its fold's weight is the fraction of that fold that it is compared with.
        others = np.where(positive, self.negatives.total, self.positives.total)
        self.weights = others / (self.positives.total + self.negatives.total)
        self.defined = bool(others.any())

    def auroc(self) -> Estimate:
        """Return the area under the ROC curve, with its exact jackknife."""
        if not self.defined:
            return self._undefined()
        # A cell is a patient's samples in one fold. Few patients have two.
        keys, cells = np.unique(self.folds * self.count + self.patients, return_inverse=True)
        right = _pairs_in_order(self.positive, self.positives, self.negatives)
        own = right
        if len(keys) < len(cells):  # a pair within a cell is counted from both its ends
            own = right - self.positive * _pairs_in_order(
                self.positive, *_count_within(self.ranks, self.positive, cells)
            )
        by_fold = np.array([np.bincount(self.folds, x) for x in (right / 2, self.positive, ~self.positive)])
        by_cell = np.array([np.bincount(cells, x) for x in (own, self.positive, ~self.positive)])
        terms = _van_elteren(*by_fold)
        changes = _van_elteren(*(by_fold[:, keys // self.count] - by_cell)) - terms[:, keys // self.count]
        top, bottom = (
            total + np.r_[0, np.bincount(keys % self.count, change, self.count)]
            for total, change in zip(terms.sum(axis=1), changes, strict=True)
        )
        values = ratio(top, np.where(bottom > 1e-9, bottom, 0))
        fewest = min(self._patients(self.positive), self._patients(~self.positive))
        # A patient whom the model cannot read is ranked at random, and so gets a uniform share of their pairs wrong.
        return Estimate.of(values, fewest, step=math.sqrt(1 / 3) / fewest)

    def average_precision(self) -> Estimate:
        """Return the average precision. A patient's shift is the sum of those of their samples."""
        if not self.defined:
            return self._undefined()
        rates, mass, found, mistaken, level = self._thresholds()
        precision = found / (found + mistaken)
        value = _mean_precision(mass, found, mistaken)
        one_fewer = np.maximum(found + mistaken - 1, 1e-9)
        without_positive = np.where(mistaken > 0, np.maximum(found - 1, 0) / one_fewer, 1)
        without_negative = np.minimum(found / one_fewer, 1)

        def gain(changed: np.ndarray) -> np.ndarray:  # a sample counts at its own threshold and at all lower ones
            return np.r_[np.cumsum((mass * (changed - precision))[::-1])[::-1], 0]

        shifts = gain(without_negative)[np.searchsorted(rates, self.negatives.rate)] / found[-1]
        own = gain(without_positive)[level] + value - without_positive[level]
        shifts[self.positive & (self.weights > 0)] = own / max(found[-1] - 1, 1)
        by_patient = np.bincount(self.patients, shifts * self._scaled_weights(), self.count)
        # Each further fold has its own top ranks, where a small sample seldom shows the false positives to come.
        errors = 1 + (len(np.unique(self.folds[self.weights > 0])) - 1) * max(1 - value, 0)
        patients = self._patients(self.positive)
        step = math.sqrt(errors) / patients
        return Estimate.of(min(value, 1) + np.r_[0, by_patient], patients, step=step, bias=self._fold_bias(value))

    def roc_curve(self, most_points: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the false and the true positive rates of the ROC curve, which is thinned if it has many corners."""
        corners = np.unique(np.r_[0, self.negatives.rate, 1])
        if 2 * len(corners) > most_points:
            corners = np.linspace(0, 1, most_points // 2)
        sides = np.add.outer(corners, [-1e-12, 1e-12]).ravel()  # the curve rises vertically at a corner
        curves, weights = [], []
        for fold in np.unique(self.folds[self.weights > 0]):
            rows = np.flatnonzero(self.folds == fold)
            rows = rows[np.argsort(self.ranks[rows])]
            curves.append(np.interp(sides, np.r_[0, self.negatives.rate[rows]], np.r_[0, self.positives.rate[rows]]))
            weights.append(self.weights[rows].sum())
        return corners.repeat(2), np.average(curves, axis=0, weights=weights)

    def precision_recall_curve(self, most_points: int) -> tuple[np.ndarray, np.ndarray]:
        """Return recall and precision. Each precision holds for the recalls up to its own."""
        _, _, found, mistaken, _ = self._thresholds()
        kept = np.unique(np.linspace(0, len(found) - 1, most_points).astype(int))
        precision = (found / (found + mistaken))[kept]
        return np.r_[0, found[kept] / found[-1]], np.r_[precision[0], precision]

    def _fold_bias(self, value: float) -> float:
        """Estimate how much ranking within folds raises the average precision, from the rise when they are halved.

        This is Quenouille's half-sample method. In simulation the rise is about half the bias.
        """
        if (count := len(np.unique(self.folds[self.weights > 0]))) < 2:
            return 0.0
        # Patients are numbered by their best rank, so that the halves do not depend on their ids or the rows' order.
        best = np.full(self.count, len(self.ranks))
        np.minimum.at(best, self.patients, self.ranks)
        halves = np.random.default_rng(0).integers(2, size=(_HALVINGS, self.count))[:, best.argsort().argsort()]
        halved = (
            Ranking(-self.ranks, self.positive, 2 * self.folds + half[self.patients], self.patients, self.count)
            for half in halves
        )
        rises = [_mean_precision(*each._thresholds()[1:4]) - value for each in halved if each.defined]
        return 2 * max(float(np.mean(rises or [0])), 0) * (1 - 1 / count)

    def _thresholds(self) -> tuple[np.ndarray, ...]:
        """Walk along the mean ROC curve, scaled to all the samples, and stop wherever it gains positives.

        The mean of the folds' own average precisions would be too high where a fold has only a few positives.

        Returns:
            At each stop, the false positive rate, the positives gained, and the true and the false positives so far.
            Then, for each positive that has weight, its stop.
        """
        rows = self.positive & (self.weights > 0)
        # Complex numbers sort by their real part first.
        stops, level = np.unique(self.negatives.rate[rows] + 1j * self.positives.rate[rows], return_inverse=True)
        mass = np.bincount(level, self._scaled_weights()[rows])
        return stops.real, mass, mass.cumsum(), stops.real * (~self.positive).sum(), level

    def _scaled_weights(self) -> np.ndarray:
        """Return the weights, scaled so that each class's add up to its number of samples."""
        sizes = np.where(self.positive, self.positive.sum(), (~self.positive).sum())
        return self.weights * sizes / self.weights[self.positive].sum()

    def _patients(self, rows: np.ndarray) -> float:
        return effective_patients(np.bincount(self.patients, self.weights * rows))

    def _undefined(self) -> Estimate:
        return Estimate.of(np.full(self.count + 1, np.nan), 0)


def _mean_precision(mass: np.ndarray, found: np.ndarray, mistaken: np.ndarray) -> float:
    """Return the average precision from the positives gained, and the true and false positives, at each stop."""
    return float(mass @ (found / (found + mistaken)) / found[-1])


def _count_within(ranks: np.ndarray, positive: np.ndarray, groups: np.ndarray) -> tuple[_Counts, _Counts]:
    """Return the counts of positives and of negatives. Rank 0 is the highest score."""
    keys, level = np.unique(groups * len(ranks) + ranks, return_inverse=True)
    counts = []
    for kind in (positive, ~positive):
        tied, totals = np.bincount(level, kind, len(keys)), np.bincount(groups, kind)
        above = (tied.cumsum() - tied)[level] - (totals.cumsum() - totals)[groups]
        counts.append(_Counts(above, tied[level], totals[groups]))
    return counts[0], counts[1]


def _pairs_in_order(positive: np.ndarray, positives: _Counts, negatives: _Counts) -> np.ndarray:
    """Return how many of each sample's pairs with the other class are in the right order. A tie counts half."""
    return np.where(
        positive, negatives.total - negatives.above - negatives.tied / 2, positives.above + positives.tied / 2
    )


def _van_elteren(in_order: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return each fold's terms of the numerator and the denominator of the weighted mean AUROC."""
    return np.array([in_order, positives * negatives]) / np.maximum(positives + negatives, 1)
