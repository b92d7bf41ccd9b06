"""A bounded sample of the training pictures' candidate pixels, which still counts for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retinalab.models.exudates.detector import Findings


@dataclass(frozen=True)
class Pool:
    features: np.ndarray
    labels: np.ndarray  # bool
    counts: np.ndarray  # how many of its picture's pixels each stands for, times the picture's weight
    groups: np.ndarray

    @classmethod
    def of(
        cls, found: Findings, truth: np.ndarray, group: int, weight: float, size: int, rng: np.random.Generator
    ) -> "Pool":
        """About `size` of one picture's candidates at most, up to a third of them exudates."""
        labels = truth[found.candidates]
        # False alarms come from the few negatives that stand out.
        need = np.where(labels, 1, np.exp(1.5 * found.features["salience"].astype(np.float64)))
        chance = np.ones(len(labels))
        for members, share in ((labels, 1 / 3), (~labels, 2 / 3)):
            chance[members] = np.minimum(share * size * need[members] / need[members].sum(), 1)
        rows = rng.random(len(labels)) < chance
        return cls(found.table[rows], labels[rows], weight / chance[rows], np.full(rows.sum(), group))

    @classmethod
    def joined(cls, pools: Sequence["Pool"]) -> "Pool":
        return cls(*map(np.concatenate, zip(*(vars(pool).values() for pool in pools), strict=True)))

    def take(self, rows: np.ndarray) -> "Pool":
        return Pool(self.features[rows], self.labels[rows], self.counts[rows], self.groups[rows])


def draw(need: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `count` rows, of both classes, drawn in proportion to `need`; and the chance that each had."""
    chance = np.minimum(need * (count / need.sum()), 1)
    for members in (labels, ~labels):
        chance[np.argmax(chance * members)] = 1
    rows = np.flatnonzero(rng.random(len(need)) < chance)
    return rows, chance[rows]
