"""Bootstrap confidence intervals. Patients are resampled, as their images are not independent."""

import numpy as np
import pandas as pd

from retinalab.targets.base import Scores, Target
from retinalab.targets.class_metrics import ratio

RESAMPLES = 1000
_CHUNK = 500_000  # weights at a time, so that memory stays flat and the work stays in the CPU's cache


def bootstrap(table: pd.DataFrame, target: Target, resamples: int = RESAMPLES) -> Scores:
    """Score a predictions table, and then each bootstrap sample of its patients.

    Repeats are scored one by one and averaged. Tables with the same patients get the same bootstrap samples, so
    their scores can be compared pair by pair.

    Returns:
        For each metric, 1 + `resamples` values, of which the first is the point estimate.
    """
    patient, names = pd.factorize(table.patient, sort=True)
    repeats = [(target.scorer(table.iloc[rows]), patient[rows]) for rows in table.groupby("repeat").indices.values()]
    random = np.random.default_rng(0)
    step = max(_CHUNK // len(patient), 1)
    parts = []
    for start in range(0, resamples + 1, step):
        draws = [
            np.bincount(random.integers(len(names), size=len(names)), minlength=len(names)) if n else [1] * len(names)
            for n in range(start, min(start + step, resamples + 1))
        ]
        times = np.array(draws, float)
        scored = [scorer(times[:, patients]) for scorer, patients in repeats]
        parts.append({name: _mean([scores[name] for scores in scored]) for name in scored[0]})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def interval(values: np.ndarray) -> list[float] | None:
    """Return the 95% percentile interval of a metric from `bootstrap`, or None if it is mostly undefined."""
    defined = values[1:][np.isfinite(values[1:])]
    if not np.isfinite(values[0]) or len(defined) <= len(values) / 2:
        return None
    return np.percentile(defined, [2.5, 97.5]).tolist()


def _mean(values: list[np.ndarray]) -> np.ndarray:
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))
