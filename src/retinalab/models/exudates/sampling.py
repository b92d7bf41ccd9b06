"""Importance sampling of candidate pixels, with weights that keep totals unbiased."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retinalab.models.exudates.detector import StageResults


@dataclass(frozen=True)
class PixelSample:
    features: np.ndarray
    labels: np.ndarray  # bool
    counts: np.ndarray  # how many of its image's pixels each stands for, times the image's weight
    groups: np.ndarray

    @classmethod
    def from_image(
        cls, found: StageResults, truth: np.ndarray, group: int, weight: float, size: int, rng: np.random.Generator
    ) -> PixelSample:
        """Sample up to about `size` of one image's candidates, with a third of that number reserved for exudates."""
        labels = truth[found.candidates]
        # False positives come from the few negatives that stand out.
        importance = np.where(labels, 1, np.exp(1.5 * found.features["salience"].astype(np.float64)))
        probability = np.ones(len(labels))
        for members, fraction in ((labels, 1 / 3), (~labels, 2 / 3)):
            probability[members] = np.minimum(fraction * size * importance[members] / importance[members].sum(), 1)
        rows = rng.random(len(labels)) < probability
        return cls(found.table[rows], labels[rows], weight / probability[rows], np.full(rows.sum(), group))

    @classmethod
    def concatenate(cls, samples: Sequence[PixelSample]) -> PixelSample:
        return cls(*map(np.concatenate, zip(*(vars(sample).values() for sample in samples), strict=True)))

    def take(self, rows: np.ndarray) -> PixelSample:
        return PixelSample(self.features[rows], self.labels[rows], self.counts[rows], self.groups[rows])


def importance_sample(
    importance: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample about `count` rows of both classes, in proportion to `importance`. Return them and their probabilities."""
    probability = np.minimum(importance * (count / importance.sum()), 1)
    for members in (labels, ~labels):
        probability[np.argmax(probability * members)] = 1
    rows = np.flatnonzero(rng.random(len(importance)) < probability)
    return rows, probability[rows]
