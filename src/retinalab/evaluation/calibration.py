"""Whether probabilities can be taken at their word, and what acting on them gains.

A probability means the same whichever fold's model gave it, so the folds are taken together here.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from retinalab.targets.classes import arrays_of, classes_of
from retinalab.targets.estimate import TAIL, effective_patients

_CERTAIN = 1e-7  # nearer to 0 or 1, single precision no longer tells probabilities apart
_DECISION_THRESHOLDS = np.arange(1, 100) / 100


def calibration(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return the calibration slope and intercept, with 95% intervals, of each class against the rest.

    Of two classes only the second is given. The slope is that of a logistic regression of the label on the logit of
    the probability; the intercept is fitted with the slope held at 1. They are ideally 1 and 0.
    """
    classes, (labels, probabilities) = classes_of(table), arrays_of(table)
    patients, repeats = pd.factorize(table.patient)[0], table["repeat"].to_numpy()
    # Each repeat scores the same images again, which must not count as more of them.
    weight = table.id.nunique() / len(table) if np.ptp(repeats) else 1.0
    found = {}
    for index in range(len(classes) == 2, len(classes)):
        stated, truth = logit(probabilities[:, index].clip(_CERTAIN, 1 - _CERTAIN)), labels == index
        slope = intercept = (math.nan, None)
        if truth.any() and not truth.all():
            ones = np.ones((len(truth), 1))
            intercept = _last_coefficient(ones, stated, truth, patients, weight)
            # Where the classes do not overlap, the likelihood grows with the slope for ever.
            if stated[truth].min() < stated[~truth].max() and stated[~truth].min() < stated[truth].max():
                design = np.column_stack([ones, stated - stated.mean()])
                slope = _last_coefficient(design, np.zeros(len(truth)), truth, patients, weight)
        intervals = {"slope": slope[1], "intercept": intercept[1]}
        found[classes[index]] = {"slope": slope[0], "intercept": intercept[0], "ci95": intervals}
    return found


def decision_curve(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return, for two classes, the net benefit of treating by the model and of treating all, at each threshold."""
    labels, probabilities = arrays_of(table)
    thresholds = _DECISION_THRESHOLDS
    odds, prevalence = thresholds / (1 - thresholds), labels.mean()
    mistaken, found = (
        (len(scores) - np.searchsorted(scores, thresholds)) / len(labels)
        for scores in (np.sort(probabilities[labels == label, 1]) for label in (0, 1))
    )
    treat_all = prevalence - (1 - prevalence) * odds
    return {"threshold": thresholds, "model": found - mistaken * odds, "treat_all": treat_all}


def _last_coefficient(
    design: np.ndarray, offset: np.ndarray, truth: np.ndarray, patients: np.ndarray, weight: float
) -> tuple[float, Any]:
    """Return the last coefficient of a logistic regression, and an interval that allows for patients' images."""
    if (coefficients := _logistic_fit(design, offset, truth)) is None:
        return math.nan, None
    fitted = expit(design @ coefficients + offset)
    inverse = np.linalg.inv(design.T * (fitted * (1 - fitted)) @ design)
    influence = np.bincount(patients, design @ inverse[-1] * (truth - fitted))
    # The sandwich variance is too small with few patients, so the model's own is the least that is taken.
    variance = max(influence @ influence, inverse[-1, -1] / weight)
    fewest = min(effective_patients(np.bincount(patients, rows)) for rows in (truth, ~truth))
    value, reach = float(coefficients[-1]), float(-stdtrit(max(fewest - 1, 1), TAIL) * math.sqrt(variance))
    return value, [value - reach, value + reach]


def _logistic_fit(design: np.ndarray, offset: np.ndarray, truth: np.ndarray) -> np.ndarray | None:
    """Return the coefficients of greatest likelihood, or None if Newton's method does not settle on any."""

    def loss(coefficients: np.ndarray) -> float:
        logits = design @ coefficients + offset
        return float(np.logaddexp(0, np.where(truth, -logits, logits)).sum())

    coefficients = np.zeros(design.shape[1])
    least = loss(coefficients)
    for _ in range(100):
        fitted = expit(design @ coefficients + offset)
        gradient = design.T @ (truth - fitted)
        try:
            step = np.linalg.solve(design.T * (fitted * (1 - fitted)) @ design, gradient)
        except np.linalg.LinAlgError:
            return None
        if abs(step @ gradient) < 1e-9:
            return coefficients + step
        while (reached := loss(coefficients + step)) > least:  # a full step overshoots on overconfident models
            step /= 2
        coefficients, least = coefficients + step, reached
    return None
