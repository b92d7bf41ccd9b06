"""Scores of a predicted number. An error is the prediction minus the label."""

import numpy as np

from retinalab.targets.estimate import Estimate, effective_patients, leave_each_out, ratio
from retinalab.targets.unbounded import ANY, POSITIVE, Unbounded

_AGREEMENT = 1.96  # Bland and Altman's limits lie this many standard deviations from the bias


def number_estimates(
    labels: np.ndarray, predictions: np.ndarray, patients: np.ndarray, count: int
) -> dict[str, Estimate]:
    """Return `mae`, `rmse`, `r2`, and Bland and Altman's `bias`, `loa_lower` and `loa_upper`.

    Args:
        labels, predictions: (samples,).
        patients: Each sample's patient, from 0.
        count: The number of patients.
    """
    sizes, errors = np.bincount(patients, minlength=count), predictions - labels
    samples = leave_each_out(sizes)

    def mean(values: np.ndarray) -> np.ndarray:  # of all patients, and then without each
        return ratio(leave_each_out(np.bincount(patients, values, count)), samples)

    def variance(values: np.ndarray) -> np.ndarray:
        centred = values - np.median(values)  # so that large values lose no digits, and equal ones give exactly 0
        return np.maximum(mean(np.square(centred)) - np.square(mean(centred)), 0)

    squared, bias, spread = np.maximum(mean(np.square(errors)), 0), mean(errors), variance(labels)
    reach = _AGREEMENT * np.sqrt(variance(errors) * ratio(samples, samples - 1))
    scores = {
        "mae": (mean(np.abs(errors)), POSITIVE),
        "rmse": (np.sqrt(squared), POSITIVE),
        "r2": (1 - ratio(squared, spread * (spread > 1e-12 * spread[0])), (-np.inf, 1.0)),
        "bias": (bias, ANY),
        "loa_lower": (bias - reach, ANY),
        "loa_upper": (bias + reach, ANY),
    }
    return {
        name: Unbounded.of(values, effective_patients(sizes), limits=limits)
        for name, (values, limits) in scores.items()
    }


def number_point_scores(labels: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Return one model's `mae`, `rmse` and `r2`, from two arrays of shape (samples,)."""
    estimates = number_estimates(labels.astype(float), predictions.astype(float), np.zeros(len(labels), np.int64), 1)
    return {name: estimates[name].value for name in ("mae", "rmse", "r2")}
