"""Intervals for differences and ratios of scores, by the method of variance estimates recovery (MOVER).

MOVER builds them from the two scores' own limits, so they are as skewed as those, and never rest on a variance of 0.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from retinalab.targets.estimate import TAIL, Estimate

SIGNIFICANT = 2 * TAIL
# The tail probabilities at which a difference's limits are computed, to find the one at which they reach 0.
_TAILS = np.unique(np.r_[np.geomspace(1e-16, TAIL, 100), np.linspace(TAIL, 0.5, 40)])


@dataclass(frozen=True)
class Difference:
    """One score less another, with its 95% interval and its two-sided p-value. All are NaN if it is undefined."""

    value: float
    low: float
    high: float
    p: float

    def entry(self) -> dict[str, Any]:
        """Return its `value` and its `ci95`, which is None if it is undefined, as metrics.json has them."""
        return {"value": self.value, "ci95": None if math.isnan(self.low + self.high) else [self.low, self.high]}


def difference(one: Estimate, other: Estimate) -> Difference:
    """Return `one` less `other`, whose shifts must stand for the same patients.

    The p-value is that of the widest interval that leaves out 0, so the two always agree.
    """
    if math.isnan(gap := one.value - other.value):
        return Difference(*[math.nan] * 4)
    one, other = (replace(each, bias=0) for each in (one, other))  # on the same folds, their biases cancel
    correlation = _correlation(one, other)
    (below, above), (other_below, other_above) = (np.abs(each.bounds(_TAILS) - each.value) for each in (one, other))
    down, up = (
        np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0))
        for a, b in ((below, other_above), (above, other_below))
    )
    reach = np.maximum.accumulate((down if gap > 0 else up)[::-1])  # towards 0, from the narrowest interval on
    p = 2 * math.exp(np.interp(abs(gap), reach, np.log(_TAILS[::-1]))) if gap else 1.0
    usual = np.searchsorted(_TAILS, TAIL)
    return Difference(gap, float(gap - down[usual]), float(gap + up[usual]), min(p, 1.0))


def holm(p: np.ndarray) -> np.ndarray:
    """Return p-values with Holm's step-down correction. NaN is not counted as a test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def likelihood_ratios(sensitivity: Estimate, specificity: Estimate) -> dict[str, tuple[float, list[float] | None]]:
    """Return `lr_positive` and `lr_negative`, each with its 95% interval. A ratio or a limit may be infinite."""
    if math.isnan(sensitivity.value + specificity.value):
        return dict.fromkeys(("lr_positive", "lr_negative"), (math.nan, None))
    found, cleared = (np.array([each.value, *each.bounds()]) for each in (sensitivity, specificity))
    missed, mistaken = (1 - each[[0, 2, 1]] for each in (found, cleared))
    return {"lr_positive": _ratio(found, mistaken), "lr_negative": _ratio(missed, cleared)}


def _ratio(top: np.ndarray, bottom: np.ndarray) -> tuple[float, list[float] | None]:
    """Divide two independent proportions, each given as its value and its lower and upper limit."""

    def lower(a: np.ndarray, b: np.ndarray) -> float:
        own, other, product = a[1] * (2 * a[0] - a[1]), b[2] * (2 * b[0] - b[2]), a[0] * b[0]
        return float(own / (product + math.sqrt(max(product**2 - own * other, 0)))) if own > 0 else 0.0

    if not (top[0] or bottom[0]):
        return math.nan, None
    inverse = lower(bottom, top)
    value = float(top[0] / bottom[0]) if bottom[0] else math.inf
    return value, [lower(top, bottom), 1 / inverse if inverse else math.inf]


def _correlation(one: Estimate, other: Estimate) -> float:
    """Return the correlation of two estimates. The errors that neither has shown yet are taken as independent."""
    covariance = float((one.shifts - one.shifts.mean()) @ other.shifts) * (1 - 1 / len(one.shifts))
    spread = math.sqrt(one.padded_variance * other.padded_variance)
    return covariance / spread if spread else 0.0
