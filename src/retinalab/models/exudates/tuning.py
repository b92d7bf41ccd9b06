"""Fitting the pixel SVM to more pixels than libsvm can take, and choosing its settings out of fold."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from sklearn.svm import SVC

from retinalab.models.exudates.detector import ExudateSvm
from retinalab.models.exudates.sampling import Pool, draw
from retinalab.models.exudates.svm import PixelSvm, Scaling

_SCOUT_SAMPLES = 2000
_EASY = 0.02  # how often a pixel far on its right side is drawn, beside one near the boundary
_TOTAL_WEIGHT = 10_000  # whatever the number of samples, so that C means the same in the search and the last fit

Fit = Callable[[float, float], PixelSvm]  # from C, and gamma times the number of features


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
        fit = fitter(pool.take(~held), chosen.search_samples, chosen.class_balance, rng)
        for row, point in zip(scores, grid, strict=True):
            row[held] = decide(fit(*point), pool.features[held])
    results = [best_threshold(row, pool.labels, pool.counts, missed) for row in scores]
    best = int(np.argmax([f1 for f1, _ in results]))
    (c, gamma), (f1, threshold) = grid[best], results[best]
    progress("Fitting the SVM")
    svm = fitter(pool, chosen.max_samples, chosen.class_balance, rng)(c, gamma)
    svm.bias -= threshold
    return svm, {"c": c, "gamma": gamma, "threshold": threshold, "out_of_fold_f1": f1}


def deal_folds(pool: Pool, folds: int) -> np.ndarray:
    """Each pixel's fold. Groups are dealt in order of their exudates, so that every fold has some."""
    _, group = np.unique(pool.groups, return_inverse=True)
    exudates = np.bincount(group, pool.counts * pool.labels)
    rank = np.argsort(np.argsort(-exudates, kind="stable"))
    return (rank % min(folds, int(np.count_nonzero(exudates))))[group]


def fitter(pool: Pool, samples: int, balance: float, rng: np.random.Generator) -> Fit:
    """Fits SVMs, all to the same draw of about `samples` pixels.

    Pixels beyond the margin do not move an SVM. A rough one finds them, few are drawn, and those weigh more.
    """
    labels = pool.labels
    rarity = np.where(labels, pool.counts[~labels].sum() / pool.counts[labels].sum(), 1)
    balanced, weights = pool.counts * rarity, pool.counts * rarity**balance
    scaling = Scaling.of(pool.features[draw(balanced, labels, _SCOUT_SAMPLES, rng)[0]])

    def drawn(need: np.ndarray, count: int) -> Fit:
        rows, chance = draw(need, labels, count, rng)
        x, weight = scaling.apply(pool.features[rows]), weights[rows] / chance
        weight *= _TOTAL_WEIGHT / weight.sum()

        def fit(c: float, gamma: float) -> PixelSvm:
            svc = SVC(C=c, gamma=gamma / x.shape[1], tol=0.01, cache_size=500, random_state=0)
            return PixelSvm.of(svc.fit(x, labels[rows], weight), scaling)

        return fit

    scout = drawn(balanced, min(samples, _SCOUT_SAMPLES))(2, 0.4)
    margin = decide(scout, pool.features) * np.where(labels, 1, -1)
    return drawn(weights * np.clip(1.5 - margin, _EASY, 1), samples)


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
