"""Fitting the pixel SVM to more pixels than libsvm can take, and choosing its settings out of fold."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from sklearn.svm import SVC

from retinalab.models.exudates.detector import ExudateSvm
from retinalab.models.exudates.svm import PixelSvm

_SCOUT_SAMPLES = 2000
_EASY = 0.03  # how often a pixel far on its right side is drawn, beside one within the margin


@dataclass(frozen=True)
class Pool:
    """A sample of the training pictures' candidate pixels."""

    features: np.ndarray
    labels: np.ndarray  # bool
    counts: np.ndarray  # how many of its picture's pixels each stands for
    groups: np.ndarray

    def take(self, rows: np.ndarray) -> "Pool":
        return Pool(self.features[rows], self.labels[rows], self.counts[rows], self.groups[rows])


def tune(
    pool: Pool, missed: float, chosen: ExudateSvm, rng: np.random.Generator, progress: Callable[[str], None]
) -> tuple[PixelSvm, dict[str, float]]:
    """The SVM of the grid's best point, with the best threshold at 0. `missed` exudate pixels were no candidates."""
    grid = list(product(chosen.c_grid, chosen.gamma_grid))
    fold_of = deal_folds(pool, chosen.folds)
    scores = np.zeros((len(grid), len(pool.labels)), np.float32)
    for fold in range(fold_of.max() + 1):
        progress(f"Grid search, fold {fold + 1} of {fold_of.max() + 1}")
        held = fold_of == fold
        fit = fitter(pool.take(~held), chosen.search_samples, rng)
        for row, point in zip(scores, grid, strict=True):
            row[held] = decide(fit(*point), pool.features[held])
    results = [best_threshold(row, pool.labels, pool.counts, missed) for row in scores]
    best = int(np.argmax([f1 for f1, _ in results]))
    (c, gamma), (f1, threshold) = grid[best], results[best]
    progress("Fitting the SVM")
    svm = fitter(pool, chosen.max_samples, rng)(c, gamma)
    svm.bias -= threshold
    return svm, {"c": c, "gamma": gamma, "threshold": threshold, "out_of_fold_f1": f1}


def deal_folds(pool: Pool, folds: int) -> np.ndarray:
    """Each pixel's fold. Groups are dealt in order of their exudates, so that every fold has some."""
    _, group = np.unique(pool.groups, return_inverse=True)
    exudates = np.bincount(group, pool.counts * pool.labels)
    rank = np.argsort(np.argsort(-exudates, kind="stable"))
    return (rank % min(folds, np.count_nonzero(exudates)))[group]


def fitter(pool: Pool, samples: int, rng: np.random.Generator) -> Callable[[float, float], PixelSvm]:
    """A function from C and gamma to an SVM, each fitted to the same `samples` pixels at most.

    Pixels beyond the margin do not move an SVM. A rough one finds them, few are drawn, and those weigh more.
    """
    weights = class_weights(pool)
    rows = draw(weights, pool.labels, min(samples, _SCOUT_SAMPLES), rng)[0]
    mean, scale = pool.features[rows].mean(axis=0), pool.features[rows].std(axis=0) + 1e-3

    def prepared(need: np.ndarray, count: int) -> Callable[[float, float], PixelSvm]:
        rows, chance = draw(weights * need, pool.labels, count, rng)
        x, weight = (pool.features[rows] - mean) / scale, weights[rows] / chance

        def fit(c: float, gamma: float) -> PixelSvm:
            svc = SVC(C=c, gamma=gamma / x.shape[1], tol=0.01, cache_size=500)
            return PixelSvm.of(svc.fit(x, pool.labels[rows], weight * (_SCOUT_SAMPLES * 5 / weight.sum())), mean, scale)

        return fit

    scout = prepared(np.ones(len(weights)), min(samples, _SCOUT_SAMPLES))(0.5, 0.5)
    margin = decide(scout, pool.features) * np.where(pool.labels, 1, -1)
    return prepared(np.clip(2 - margin, _EASY, 1), samples)


def class_weights(pool: Pool) -> np.ndarray:
    """Weights that take the classes half way to balance, on a log scale. Full balance costs precision."""
    weights = np.where(pool.labels, np.sqrt(pool.counts), pool.counts)
    return weights * np.where(pool.labels, np.sqrt(weights[~pool.labels].sum() / weights[pool.labels].sum()), 1)


def draw(need: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `count` rows, of both classes, drawn in proportion to `need`; and the chance that each had."""
    chance = np.minimum(need * (count / need.sum()), 1)
    for members in (labels, ~labels):
        chance[np.argmax(chance * members)] = 1
    rows = np.flatnonzero(rng.random(len(need)) < chance)
    return rows, chance[rows]


def decide(svm: PixelSvm, features: np.ndarray) -> np.ndarray:
    return svm(torch.from_numpy(features)).numpy()


def best_threshold(scores: np.ndarray, labels: np.ndarray, counts: np.ndarray, missed: float) -> tuple[float, float]:
    """The highest F1 that `scores > threshold` reaches, and that threshold."""
    levels, level = np.unique(-scores.astype(np.float64), return_inverse=True)
    hits, called = (np.bincount(level, weights).cumsum() for weights in (counts * labels, counts))
    f1 = 2 * hits / (called + hits[-1] + missed)
    best = int(f1.argmax())
    following = np.append(levels, levels[-1] + 1)[best + 1]
    return float(f1[best]), -float(levels[best] + following) / 2
