"""Intervals from resampling patients, whose images are not independent of each other."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from retinalab.targets.class_metrics import Scores, ratio

RESAMPLES = 1000
_CHUNK = 500_000  # weights at a time, so that memory stays flat and the work stays in the CPU's cache

# Takes one repeat's rows; returns a function from sample weights, (weightings, rows), to scores.
MakeScorer = Callable[[pd.DataFrame], Callable[[np.ndarray], Scores]]


def resampled(table: pd.DataFrame, make_scorer: MakeScorer, resamples: int = RESAMPLES) -> Scores:
    """Each score on the table as it is, then on each resample. Repeats are scored one by one and averaged.

    Tables with the same patients get the same resamples, so their scores can be compared pair by pair.
    """
    patient, names = pd.factorize(table.patient, sort=True)
    repeats = [(make_scorer(table.iloc[rows]), patient[rows]) for rows in table.groupby("repeat").indices.values()]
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
    """The central 95% of one of `resampled`'s entries; None where it is mostly undefined."""
    defined = values[1:][np.isfinite(values[1:])]
    if not np.isfinite(values[0]) or len(defined) <= len(values) / 2:
        return None
    return np.percentile(defined, [2.5, 97.5]).tolist()


def _mean(values: list[np.ndarray]) -> np.ndarray:
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))
