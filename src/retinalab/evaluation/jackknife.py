"""The scores of a predictions table, with a jackknife that leaves out whole patients, whose images are correlated."""

from typing import Any

import numpy as np
import pandas as pd

from retinalab.evaluation.intervals import likelihood_ratios
from retinalab.targets.base import Target
from retinalab.targets.estimate import Estimate, mean_over_repeats


def jackknife(table: pd.DataFrame, target: Target) -> dict[str, Estimate]:
    """Score a predictions table. Repeats are scored one by one and averaged.

    The estimates' shifts stand for `patients_of(table)`, so those of two tables of the same patients can be compared
    with `intervals.difference`.
    """
    codes, patients = pd.factorize(table.patient, sort=True)
    folds, repeats = pd.factorize(table.fold)[0], table["repeat"].to_numpy()
    if (repeats == repeats[0]).all():
        return target.estimates(table, folds, codes, len(patients))
    each = [
        target.estimates(table[rows], folds[rows], codes[rows], len(patients))
        for rows in repeats == np.unique(repeats)[:, None]
    ]
    return {name: mean_over_repeats([estimates[name] for estimates in each]) for name in each[0]}


def patients_of(table: pd.DataFrame) -> pd.Index:
    """Return a table's patients, sorted."""
    return pd.factorize(table.patient, sort=True)[1]


def values_and_intervals(estimates: dict[str, Estimate]) -> tuple[dict[str, float], dict[str, Any]]:
    """Return the scores and their 95% intervals by name, with the likelihood ratios if there are two classes."""
    values = {name: estimate.value for name, estimate in estimates.items()}
    intervals = {name: estimate.interval() for name, estimate in estimates.items()}
    if "npv" in estimates:
        for name, (value, interval) in likelihood_ratios(estimates["recall"], estimates["specificity"]).items():
            values[name], intervals[name] = value, interval
    return values, intervals
