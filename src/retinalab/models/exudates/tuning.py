"""Cross-validated grid search for the pixel SVM, on more pixels than libsvm can take."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from sklearn.svm import SVC

from retinalab.models.exudates.detector import ExudateSvm
from retinalab.models.exudates.sampling import PixelSample, importance_sample
from retinalab.models.exudates.svm import PixelSvm, Scaling
from retinalab.stratify import assign_parts

_PILOT_SAMPLES = 2000
_EASY_RATE = 0.02  # the relative sampling rate of pixels far on the correct side of the boundary
_TOTAL_WEIGHT = 10_000  # whatever the number of samples, so that C means the same in the search and the last fit

Fit = Callable[[float, float], PixelSvm]  # from C, and gamma times the number of features


def tune(
    pool: PixelSample, missed: float, config: ExudateSvm, rng: np.random.Generator, progress: Callable[[str], None]
) -> tuple[PixelSvm, dict[str, float]]:
    """Choose C, gamma and the threshold by out-of-fold F1. Return the refitted SVM and the search's results.

    `missed` is the weighted number of exudate pixels that were not candidates. They count as false negatives.
    """
    grid = list(product(config.c_grid, config.gamma_grid))
    fold_of = patient_folds(pool, config.folds)
    scores = np.zeros((len(grid), len(pool.labels)), np.float32)
    for fold in range(fold_of.max() + 1):
        progress(f"Grid search, fold {fold + 1} of {fold_of.max() + 1}")
        held_out = fold_of == fold
        fit = make_fitter(pool.take(~held_out), config.search_samples, config.class_balance, rng)
        for row, point in zip(scores, grid, strict=True):
            row[held_out] = decision_values(fit(*point), pool.features[held_out])
    results = [best_threshold(row, pool.labels, pool.counts, missed) for row in scores]
    best = int(np.argmax([f1 for f1, _ in results]))
    (c, gamma), (f1, threshold) = grid[best], results[best]
    progress("Fitting the SVM")
    svm = make_fitter(pool, config.max_samples, config.class_balance, rng)(c, gamma)
    svm.bias -= threshold
    return svm, {"c": c, "gamma": gamma, "threshold": threshold, "out_of_fold_f1": f1}


def patient_folds(pool: PixelSample, folds: int) -> np.ndarray:
    """Return each pixel's fold. Patients are assigned in order of exudate area, so that every fold has exudates."""
    _, group = np.unique(pool.groups, return_inverse=True)
    exudates = np.bincount(group, pool.counts * pool.labels)
    rank = np.argsort(np.argsort(-exudates, kind="stable"))
    folds = min(folds, int(np.count_nonzero(exudates)))
    return assign_parts(rank, np.zeros_like(rank), [1.0] * folds)[group]


def make_fitter(pool: PixelSample, samples: int, balance: float, rng: np.random.Generator) -> Fit:
    """Return a function that fits an SVM for a given C and gamma, always to the same sample of about `samples` pixels.

    Pixels beyond the margin do not affect an SVM, so a pilot SVM finds them, and they are undersampled and reweighted.
    """
    labels = pool.labels
    rarity = np.where(labels, pool.counts[~labels].sum() / pool.counts[labels].sum(), 1)
    balanced, weights = pool.counts * rarity, pool.counts * rarity**balance
    scaling = Scaling.of(pool.features[importance_sample(balanced, labels, _PILOT_SAMPLES, rng)[0]])

    def fitter_on_sample(importance: np.ndarray, count: int) -> Fit:
        rows, probability = importance_sample(importance, labels, count, rng)
        x, weight = scaling.apply(pool.features[rows]), weights[rows] / probability
        weight *= _TOTAL_WEIGHT / weight.sum()

        def fit(c: float, gamma: float) -> PixelSvm:
            svc = SVC(C=c, gamma=gamma / x.shape[1], tol=0.01, cache_size=500, random_state=0)
            return PixelSvm.of(svc.fit(x, labels[rows], weight), scaling)

        return fit

    pilot = fitter_on_sample(balanced, min(samples, _PILOT_SAMPLES))(2, 0.4)
    margin = decision_values(pilot, pool.features) * np.where(labels, 1, -1)
    return fitter_on_sample(weights * np.clip(1.5 - margin, _EASY_RATE, 1), samples)


def decision_values(svm: PixelSvm, features: np.ndarray) -> np.ndarray:
    return svm(torch.from_numpy(features)).numpy()


def best_threshold(scores: np.ndarray, labels: np.ndarray, counts: np.ndarray, missed: float) -> tuple[float, float]:
    """Return the highest F1 that `scores > threshold` reaches, and that threshold."""
    levels, level = np.unique(-scores.astype(np.float64), return_inverse=True)
    true_positives, predicted = (np.bincount(level, weights).cumsum() for weights in (counts * labels, counts))
    f1 = 2 * true_positives / (predicted + true_positives[-1] + missed)
    best = int(f1.argmax())
    following = np.append(levels, levels[-1] + 1)[best + 1]
    return float(f1[best]), -float(levels[best] + following) / 2
