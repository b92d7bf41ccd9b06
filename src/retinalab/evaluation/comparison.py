"""Ranking runs by validation score, and testing their differences on the same bootstrap samples of patients.

A t-test over folds would be wrong: the folds share most of their training data.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.errors import InputError, listing
from retinalab.evaluation.intervals import RESAMPLES, bootstrap, interval
from retinalab.evaluation.runs import FinishedRun, differing_settings, read_runs
from retinalab.targets.base import higher_is_better

_SAMPLE = ["repeat", "fold", "id"]


@dataclass(frozen=True)
class Comparison:
    """Ranked runs, with a row of `settings` and of `scores` for each."""

    metric: str
    runs: list[FinishedRun]  # best first
    settings: pd.DataFrame
    scores: pd.DataFrame
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each run, best first: its name, the metric, its settings and its scores."""
        names = pd.DataFrame({"run": [run.name for run in self.runs], "metric": self.metric})
        return pd.concat([names, self.settings, self.scores], axis=1)


def compare_folders(folders: list[Path], metric: str | None = None, paired: bool | None = True) -> Comparison:
    """Compare the finished runs in or directly below some folders. `paired=None` pairs them if that is possible."""
    runs, notes = read_runs(folders)
    if paired is None and (problem := _pairing_problem(runs)):
        notes.append(f"{problem} No differences are tested.")
        paired = False
    comparison = compare(runs, metric, paired is not False)
    return replace(comparison, notes=notes + comparison.notes)


def compare(runs: list[FinishedRun], metric: str | None = None, paired: bool = True) -> Comparison:
    """Rank runs by a metric, by default their target's main one. `paired` also tests each against the best."""
    metric = metric or runs[0].target.main_metric
    for run in runs:
        if metric not in run.metrics["pooled"]:
            raise InputError(
                f"Run {run.name} has no score named {metric}. It has: {listing(run.metrics['pooled'], 20)}."
            )
    if paired and (problem := _pairing_problem(runs)):
        raise InputError(
            f"{problem} Train them with the same data and split settings, or add --unpaired to list them without "
            "differences."
        )
    notes = []
    validation = _validation_scores(runs, metric, paired)
    if np.isnan(validation).all():
        notes.append("There are no validation scores to rank by, so the runs stand in the order given.")
    order = np.argsort(-validation if higher_is_better(metric) else validation, kind="stable")
    runs = [runs[place] for place in order]
    draws = [_score(run, run.test, metric, RESAMPLES) for run in runs]
    by_fold = [pd.Series([_score(run, rows, metric)[0] for _, rows in run.test.groupby(_SAMPLE[:2])]) for run in runs]
    scores = pd.DataFrame({"validation": validation[order], "test": [values[0] for values in draws]})
    scores[["test_low", "test_high"]] = [interval(values) or [np.nan] * 2 for values in draws]
    scores[["fold_mean", "fold_sd"]] = [(folds.mean(), folds.std()) for folds in by_fold]
    if paired:
        gaps = [values - draws[0] for values in draws[1:]]
        rows = [(gap[0], *(interval(gap) or [np.nan] * 2), _p_value(gap)) for gap in gaps]
        scores[["difference", "difference_low", "difference_high", "p"]] = [[np.nan] * 4, *rows]
        scores["p_holm"] = holm(scores.p.to_numpy())
    if any(run.metrics["generated"] for run in runs):
        notes.append("Scores on generated images say nothing about real eyes.")
    return Comparison(metric, runs, differing_settings(runs), scores, notes)


def _pairing_problem(runs: list[FinishedRun]) -> str | None:
    """Return why these runs' scores cannot be compared pair by pair, or None if they can."""
    for run in runs[1:]:
        if reason := _why_not_paired(runs[0], run):
            return f"Runs {runs[0].name} and {run.name} cannot be paired: their {reason} differ."
    return None


def holm(p: np.ndarray) -> np.ndarray:
    """Return p-values with Holm's step-down correction. NaN is not counted as a test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def _p_value(gap: np.ndarray) -> float:
    """Return a two-sided p-value from the bootstrap standard error. A count could not go below 1 in 500."""
    if interval(gap) is None:
        return math.nan
    spread = np.nanstd(gap[1:])
    return math.erfc(abs(gap[0]) / spread / math.sqrt(2)) if spread else float(gap[0] == 0)


def _score(run: FinishedRun, table: pd.DataFrame, metric: str, resamples: int = 0) -> np.ndarray:
    return bootstrap(table, run.target, resamples)[metric]


def _validation_scores(runs: list[FinishedRun], metric: str, paired: bool) -> np.ndarray:
    tables = [run.validation for run in runs if run.validation is not None]
    if len(tables) < len(runs):
        return np.full(len(runs), np.nan)
    if paired:  # fitted heads validate on more samples than networks do
        common = reduce(pd.merge, [table[_SAMPLE] for table in tables])
        tables = [table.merge(common) for table in tables]
    return np.array([_score(run, table, metric)[0] for run, table in zip(runs, tables, strict=True)])


def _why_not_paired(one: FinishedRun, other: FinishedRun) -> str | None:
    def rows(table: pd.DataFrame, *columns: str) -> set[tuple]:
        return set(table[[*_SAMPLE, *columns]].itertuples(index=False, name=None))

    if rows(one.splits, "patient", "role") != rows(other.splits, "patient", "role"):
        return "folds"
    same_classes = one.metrics["classes"] == other.metrics["classes"]
    return None if same_classes and rows(one.test, "label") == rows(other.test, "label") else "labels"
