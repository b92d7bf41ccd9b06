"""A score with what its confidence interval needs: how it moves when each patient is left out.

Every bounded score gets Wilson's interval at an effective sample size: the number of independent trials at which a
proportion would vary as much as the score does in a jackknife over patients.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

TAIL = 0.025  # on each side of a 95% interval
# Few patients often show none of the rare, bad errors, and then their variance is far too small. So the variance is
# estimated as if this fraction of one more patient had been an error.
_UNSEEN_ERRORS = 0.5
# Counts move in whole steps, so Wilson's coverage falls to 89% at some true values. Moving the count outwards by a
# quarter keeps it above 93%, at half the cost in width of the usual continuity correction.
_CONTINUITY = 0.25


@dataclass(frozen=True)
class Estimate:
    """One score of a set of predictions.

    Attributes:
        value: The score, or NaN if it is undefined.
        shifts: The change in it when each patient is left out, (patients,).
        patients: How many patients it rests on, such as the positive ones for sensitivity. This is the least that
            its effective sample size can be.
        images: The most that it can be. Only a proportion of images has such a limit, and a continuity correction.
        step: How far one more error could move it, as a fraction of its range; 0 for scores of pixels.
        limits: The least and the greatest value that it can take.
        bias: How much too high it is expected to be. Its confidence limits are lowered by that.
    """

    value: float
    shifts: np.ndarray
    patients: float
    images: float = math.inf
    step: float = 0.0
    limits: tuple[float, float] = (0.0, 1.0)
    bias: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, patients: float, **more: object) -> Estimate:
        """Return the estimate whose `values` are the score of all patients, and then the score without each."""
        shifts = values[1:] - values[0]
        shifts[np.isnan(shifts)] = 0
        fields: dict = {"step": 1 / max(patients, 1)} | more
        return cls(float(values[0]), shifts, patients, **fields)

    @cached_property
    def variance(self) -> float:
        """The jackknife estimate of the score's variance."""
        centred = self.shifts - self.shifts.sum() / len(self.shifts)
        return float(centred @ centred) * (1 - 1 / len(centred))

    @property
    def padded_variance(self) -> float:
        """The variance, with the allowance for errors that were not seen."""
        return self.variance + _UNSEEN_ERRORS * (self.step * (self.limits[1] - self.limits[0])) ** 2

    @cached_property
    def effective_size(self) -> float:
        """The effective sample size, with Korn and Graubard's allowance for a variance from few patients."""
        from scipy.special import ndtri, stdtrit

        span = self.limits[1] - self.limits[0]
        fraction, variance = (self.value - self.limits[0]) / span, self.padded_variance / span**2
        size = (fraction * (1 - fraction) + _UNSEEN_ERRORS * self.step) / variance if variance > 1e-24 else 0
        size *= (ndtri(TAIL) / stdtrit(max(self.patients - 1, 1), TAIL)) ** 2
        return float(min(max(size, self.patients, 1), max(self.images, 1)))

    def bounds(self, tail: float | np.ndarray = TAIL) -> np.ndarray:
        """Return the lower and upper confidence limits, (2, ...), which each leave out the probability `tail`."""
        least, span = self.limits[0], self.limits[1] - self.limits[0]
        fraction = min(max((self.value - self.bias - least) / span, 0), 1)
        low, high = least + span * wilson(fraction, self.effective_size, tail, _CONTINUITY * math.isfinite(self.images))
        return np.array([low, np.maximum(high, self.value)])

    def interval(self) -> list[float] | None:
        """Return the 95% confidence interval, or None if the score is undefined."""
        return None if math.isnan(self.value) else self.bounds().tolist()


def wilson(fraction: float, size: float, tail: float | np.ndarray = TAIL, continuity: float = 0.0) -> np.ndarray:
    """Return Wilson's limits for a proportion, (2, ...), as Brown, Cai and DasGupta modified them near 0 and 1.

    Args:
        fraction, size: The proportion, and the number of trials.
        tail: The probability that each limit leaves out.
        continuity: How many events to take away for the lower limit, and to add for the upper one.
    """
    from scipy.special import gammaincinv, ndtri

    z = -ndtri(tail)

    def lower(count: float) -> np.ndarray:
        if (fewer := count - continuity) <= 0:
            return np.zeros_like(z)
        limit = (fewer + z**2 / 2 - z * np.sqrt(fewer * (1 - fewer / size) + z**2 / 4)) / (size + z**2)
        # The score interval misses too often beside a handful of events, where the Poisson limit holds.
        few = count < (2.5 if size <= 50 else 3.5)
        return np.minimum(limit, gammaincinv(count, 2 * tail) / size) if few else limit

    return np.array([lower(fraction * size), 1 - lower((1 - fraction) * size)])


def mean_over_classes(estimates: Sequence[Estimate], weights: np.ndarray | None = None) -> Estimate:
    """Return the mean of the classes' estimates. Those that are undefined, or have no weight, are left out."""
    weights = np.isfinite([each.value for each in estimates]) * (1.0 if weights is None else weights)
    if not weights.any():
        return replace(estimates[0], value=math.nan)
    parts = [(weight, each) for weight, each in zip(weights / weights.sum(), estimates, strict=True) if weight]
    step = math.hypot(*(weight * each.step for weight, each in parts))
    patients = 1 / math.hypot(*(weight / max(each.patients, 1) for weight, each in parts))
    value = sum(weight * each.value for weight, each in parts)
    shifts, bias = np.sum([w * each.shifts for w, each in parts], axis=0), sum(w * each.bias for w, each in parts)
    return Estimate(min(float(value), 1), shifts, patients, step=step, bias=bias)


def mean_over_repeats(estimates: Sequence[Estimate]) -> Estimate:
    """Return the mean of the repeats' estimates, which mostly share their patients and so gain little precision."""
    if len(defined := [each for each in estimates if not math.isnan(each.value)]) < 2:
        return (defined or estimates)[0]
    fields = ("value", "shifts", "patients", "images", "step", "bias")
    means = {name: np.mean([getattr(each, name) for each in defined], axis=0) for name in fields}
    return replace(defined[0], **means)


def effective_patients(sizes: np.ndarray) -> float:
    """Return Kish's effective number of patients who contribute these amounts: their count, if all are equal."""
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 0.0


def leave_each_out(sums: np.ndarray) -> np.ndarray:
    """Turn each patient's sums, (patients, ...), into the total and then the total without each patient."""
    return sums.sum(axis=0) - np.concatenate([np.zeros_like(sums[:1]), sums])


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide elementwise, with NaN where the divisor is 0."""
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom != 0)
