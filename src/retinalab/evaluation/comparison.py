"""Ranking runs, and testing their differences on the same test patients.

A t-test over folds would be wrong: the folds share most of their training data.
"""

from dataclasses import astuple, dataclass, replace
from functools import reduce
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from retinalab.errors import InputError, listing
from retinalab.evaluation.intervals import difference, holm
from retinalab.evaluation.jackknife import jackknife
from retinalab.evaluation.runs import FinishedRun, differing_settings, read_runs
from retinalab.evaluation.score_names import SCORE_NAMES
from retinalab.evaluation.score_text import rounded
from retinalab.targets.base import higher_is_better, overall
from retinalab.targets.estimate import Estimate

_SAMPLE = ["repeat", "fold", "id"]
_DIFFERENCE = ["difference", "difference_low", "difference_high", "p", "p_holm"]
_OTHER_NAMES = {"sensitivity": "recall", "ppv": "precision", "auc": "auroc", "r²": "r2", "vcdr": "vcdr_mae"}
_WITHOUT_THRESHOLD = ("auroc", "aupr", "brier")
_WITHOUT_DIRECTION = ("bias", "loa_lower", "loa_upper")  # neither higher nor lower is better


@dataclass(frozen=True)
class Comparison:
    """Ranked runs, with a row of `settings` and of `scores` for each.

    Attributes:
        runs: Best first.
        ranked_by: The scores that give the order, or `given` for the order in which the runs were named.
        reference: The run from which the differences are taken, or None if the runs are not paired.
        tests: How many tests the p-values are corrected for.
    """

    metric: str
    runs: list[FinishedRun]
    settings: pd.DataFrame
    scores: pd.DataFrame
    notes: list[str]
    ranked_by: Literal["validation", "test", "given"]
    reference: FinishedRun | None
    tests: int

    @property
    def table(self) -> pd.DataFrame:
        """A row for each run, best first: its name, the metric, its settings and its scores."""
        names = pd.DataFrame({"run": [run.name for run in self.runs], "metric": self.metric})
        how = {"ranked_by": self.ranked_by} | ({"reference": self.reference.name} if self.reference else {})
        return pd.concat([names, self.settings, self.scores], axis=1).assign(**how)


def compare_folders(
    folders: list[Path], metric: str | None = None, paired: bool | None = True, reference: Path | None = None
) -> Comparison:
    """Compare the finished runs in or directly below some folders.

    Args:
        folders: Runs or sweeps.
        metric: As for `compare`.
        paired: Whether to test differences. None tests them if that is possible.
        reference: The run to take differences from. It need not be among `folders`.
    """
    if reference and paired is False:
        raise InputError("A reference is for differences, which unpaired runs do not have. Leave out one of the two.")
    runs, notes = read_runs([*folders, reference] if reference else folders)
    chosen = next((run for run in runs if reference and reference.resolve() in run.folders), None)
    if reference and not chosen:
        raise InputError(f"The reference must be one finished run, and {reference} is not.")
    if paired is None and (problem := _pairing_problem(runs)):
        notes.append(f"{problem} No differences are tested.")
        paired = False
    comparison = compare(runs, metric, paired is not False, chosen)
    return replace(comparison, notes=notes + comparison.notes)


def compare(
    runs: list[FinishedRun], metric: str | None = None, paired: bool = True, reference: FinishedRun | None = None
) -> Comparison:
    """Rank runs by their validation scores, or by their test scores if validation would favour some of them.

    Args:
        runs: The runs.
        metric: The score's name; by default the target's main one. That of one label is named as in `auroc/DR`.
        paired: Whether to test each run's difference from the reference.
        reference: One of the runs; by default the best.
    """
    score, slash, part = (metric or runs[0].target.main_metric).partition("/")
    score = _OTHER_NAMES.get(score.lower(), score.lower())
    metric = score + slash + part
    if paired and (problem := _pairing_problem(runs)):
        raise InputError(
            f"{problem} Train them with the same data and split settings, or add --unpaired to list them without "
            "differences."
        )
    test = [_estimate(run, run.test, metric) for run in runs]
    tables = _validation_tables(runs, paired)
    validation = [_estimate(run, table, metric) for run, table in zip(runs, tables, strict=False)]
    scores = pd.concat(
        [_columns("validation", validation, tables), _columns("test", test, [r.test for r in runs])], axis=1
    )
    scores = scores.reindex(range(len(runs)))
    scores[["fold_mean", "fold_sd"]] = [_over_folds(run, metric) for run in runs]
    ranked_by, notes = _basis(runs, scores)
    keys = np.zeros(len(runs)) if ranked_by == "given" else scores[ranked_by].to_numpy()
    order = np.argsort(-keys if higher_is_better(metric) else keys, kind="stable")
    tests = 0
    if paired:
        # A best run that was picked with the help of the test images has in effect been compared with every other.
        seen = ranked_by == "test" or (ranked_by == "validation" and tables[0].id.isin(runs[0].test.id).any())
        base = next((place for place, run in enumerate(runs) if run is reference), order[0])
        scores[_DIFFERENCE], tests = _differences(test, base, all_pairs=bool(seen) and reference is None)
        reference = runs[base]
        if ranked_by == "validation" and len(runs) > 1:
            notes += _close_call([runs[place] for place in order[:2]], [validation[place] for place in order[:2]])
    if score not in _WITHOUT_THRESHOLD and len({run.threshold_rule for run in runs}) > 1:
        notes.append("These runs chose their thresholds by different rules, which alone can explain a difference.")
    if len({run.target.kind for run in runs}) > 1:
        notes.append("These runs have different kinds of target, so their scores may not measure the same thing.")
    if any(run.metrics["generated"] for run in runs):
        notes.append("Scores on generated images say nothing about real eyes.")
    runs, scores = [runs[place] for place in order], scores.iloc[order].reset_index(drop=True)
    return Comparison(metric, runs, differing_settings(runs), scores, notes, ranked_by, reference, tests)


def _basis(runs: list[FinishedRun], scores: pd.DataFrame) -> tuple[Literal["validation", "test", "given"], list[str]]:
    """Return the scores by which these runs can be ranked fairly, with a note if those are not the validation's."""
    if scores.validation.isna().all():
        return "given", ["There are no validation scores to rank by, so the runs stand in the order given."]
    if len({run.validation_use for run in runs}) == 1:
        return "validation", []
    return "test", [
        "These runs did not use their validation images alike: a network may have kept the epoch that did best on "
        "them or weighed its covariates on them, and a fitted head is validated by inner folds. So the order is that "
        "of the test scores. If you choose a run by it, its test score is a little too good: confirm it on other data."
    ]


def _close_call(leaders: list[FinishedRun], validation: list[Estimate]) -> list[str]:
    found = difference(*validation)
    if not found.low <= 0 <= found.high:
        return []
    return [
        f"Validation does not tell {leaders[0].name} and {leaders[1].name} apart: their difference there is "
        f"{rounded(found.value)} ({rounded(found.low)} to {rounded(found.high)})."
    ]


def _differences(estimates: list[Estimate], base: int, all_pairs: bool) -> tuple[np.ndarray, int]:
    """Return the `_DIFFERENCE` of each estimate from the one at `base`, and the number of tests corrected for."""
    others = [place for place in range(len(estimates)) if place != base]
    pairs = [(place, base) for place in others] + list(combinations(others, 2)) * all_pairs
    found = np.array([astuple(difference(estimates[a], estimates[b])) for a, b in pairs]).reshape(-1, 4)
    rows = np.full((len(estimates), len(_DIFFERENCE)), np.nan)
    rows[others] = np.column_stack([found, holm(found[:, -1])])[: len(others)]
    return rows, len(pairs)


def _estimate(run: FinishedRun, table: pd.DataFrame, metric: str) -> Estimate:
    estimates = {
        name: estimate
        for name, estimate in jackknife(table, run.target).items()
        if name not in _WITHOUT_DIRECTION and name.partition("/")[0] in SCORE_NAMES
    }
    if metric not in estimates:
        choice = listing(overall(estimates), 20)
        choice += next((f", or one label's or structure's, as in {name}" for name in estimates if "/" in name), "")
        raise InputError(f"Run {run.name} cannot be compared by {metric}. Choose from: {choice}.")
    return estimates[metric]


def _columns(name: str, estimates: list[Estimate], tables: list[pd.DataFrame]) -> pd.DataFrame:
    rows = [
        (each.value, *(each.interval() or [np.nan] * 2), table.id.nunique(), table.patient.nunique())
        for each, table in zip(estimates, tables, strict=True)
    ]
    return pd.DataFrame(rows, columns=[name + end for end in ("", "_low", "_high", "_images", "_patients")])


def _over_folds(run: FinishedRun, metric: str) -> tuple[float, float]:
    folds = pd.Series([_estimate(run, rows, metric).value for _, rows in run.test.groupby(_SAMPLE[:2])])
    return folds.mean(), folds.std()


def _validation_tables(runs: list[FinishedRun], paired: bool) -> list[pd.DataFrame]:
    """Return each run's validation predictions, of the shared images if `paired`, or none if any run has none."""
    tables = [run.validation for run in runs if run.validation is not None]
    if paired and tables:  # fitted heads validate on more samples than networks do
        common = reduce(pd.merge, [table[_SAMPLE] for table in tables])
        tables = [table.merge(common) for table in tables]
    return tables if len(tables) == len(runs) and all(map(len, tables)) else []


def _pairing_problem(runs: list[FinishedRun]) -> str | None:
    """Return why these runs' scores cannot be compared pair by pair, or None if they can."""
    for run in runs[1:]:
        if reason := _why_not_paired(runs[0], run):
            return f"Runs {runs[0].name} and {run.name} cannot be paired: their {reason} differ."
    return None


def _why_not_paired(one: FinishedRun, other: FinishedRun) -> str | None:
    def rows(table: pd.DataFrame, *columns: str) -> set[tuple]:
        return set(table[[*_SAMPLE, *columns]].itertuples(index=False, name=None))

    if rows(one.splits, "patient", "role") != rows(other.splits, "patient", "role"):
        return "folds"
    if one.metrics.get("unit", "image") != other.metrics.get("unit", "image"):
        return "settings of data.unit"
    if getattr(one.target, "structures", ()) != getattr(other.target, "structures", ()):
        return "structures"
    same_classes = all(one.metrics.get(key) == other.metrics.get(key) for key in ("classes", "labels"))
    ours, theirs = (rows(run.test.assign(label=run.target.labels_of(run.test)), "label") for run in (one, other))
    return None if same_classes and ours == theirs else "labels"
