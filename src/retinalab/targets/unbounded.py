"""Estimates of scores that have no upper or no lower limit, such as a mean error in years."""

import math
from functools import cached_property

import numpy as np

from retinalab.targets.estimate import TAIL, Estimate, effective_patients

ANY, POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
_MOST_LOG_REACH = 50  # far tails of Student's t would overflow


class Unbounded(Estimate):
    """A score whose interval is Student's, with the jackknife's variance.

    If one of its `limits` is finite, the interval is that of the logarithm of the distance from it. It is then
    skewed as the score is, and never crosses the limit.
    """

    @property
    def padded_variance(self) -> float:
        return self.variance

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's number: about that of the patients, and fewer if a handful of them make the variance."""
        squares = np.square(self.shifts - self.shifts.mean())
        excess = 1 / max(effective_patients(squares), 1) - 1 / max(self.patients, 1)
        return max(min(2 / max(excess, 1e-12), self.patients - 1), 1)

    def bounds(self, tail: float | np.ndarray = TAIL) -> np.ndarray:
        from scipy.special import stdtrit

        error = math.sqrt(self.variance) if self.patients > 1 else math.nan
        reach = np.multiply.outer([1, -1], stdtrit(self.degrees_of_freedom, tail) * error)
        limit = next(filter(math.isfinite, self.limits), None)
        if limit is None or not (distance := self.value - limit):
            return (self.value + reach).clip(*self.limits)
        return limit + distance * np.exp((reach / distance).clip(-_MOST_LOG_REACH, _MOST_LOG_REACH))

    def interval(self) -> list[float] | None:
        return super().interval() if self.patients > 1 else None
