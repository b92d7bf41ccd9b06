"""What age and sex alone score on a run's own folds. An image model that does no better has shown little."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from retinalab.data.column_values import as_groups, as_text
from retinalab.data.covariates import sample_means
from retinalab.data.demographics import age_columns, find_age, find_sex
from retinalab.data.plan import Fold
from retinalab.data.sample_table import SampleTable
from retinalab.evaluation.intervals import difference
from retinalab.evaluation.jackknife import jackknife
from retinalab.files import plain
from retinalab.inference.scoring import apply
from retinalab.models.calibration import fit_calibration
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.kinds import is_reserved
from retinalab.targets.multilabel import MultiLabel

_MOST_AGE_BANDS, _FOLDS = 20, 5


def demographic_baseline(
    samples: SampleTable, folds: Sequence[Fold], table: pd.DataFrame, how: str = "fitted and tested on the same folds"
) -> dict[str, Any] | None:
    """Compare a run with a regression on age and sex.

    Args:
        samples: The run's data.
        folds: Its folds.
        table: Its test predictions.
        how: What the description says was done with the regression.

    Returns:
        The entry `demographic_baseline` of metrics.json: `name`, `description`, the target's main `metric`, the
        baseline's score under that metric's name with `ci95`, and the run's paired `difference` from it with
        `difference_ci95`. It is None if there is no such baseline.
    """
    if not (known := _predictors(samples, folds)):
        return None
    baseline, metric = _predictions(samples, folds, known), samples.target.main_metric
    ours, theirs = (jackknife(each, samples.target)[metric] for each in (table, baseline))
    name, gap = " and ".join(known), difference(ours, theirs)
    description = f"As a baseline, {_REGRESSIONS[type(samples.target)].name} on {name} alone was {how}."
    if "age" in known and known["age"].isna().any(axis=None):
        description += " An unknown age was replaced by the training mean, and marked as missing."
    entry = {"name": name, "description": description, "metric": metric, metric: theirs.value}
    interval = [gap.low, gap.high] if np.isfinite([gap.low, gap.high]).all() else None
    return plain(entry | {"ci95": theirs.interval(), "difference": gap.value, "difference_ci95": interval})


def baseline_within(table: pd.DataFrame, target: Target) -> dict[str, Any] | None:
    """Return `demographic_baseline` for predictions that come without their training data.

    The regression is cross-validated over the scored patients, in the table's own folds if it has several.
    """
    if type(target) not in _REGRESSIONS:
        return None
    scored = table
    table = table.sort_values(["id", "repeat"]).drop_duplicates("id", ignore_index=True)
    table = table.assign(repeat=0, label=target.decode(target.arrays(table)[0]))
    given = table[[heading for heading in table if not is_reserved(heading)]].set_axis(table.id)
    samples = replace(SampleTable.of(table[["id", "image", "patient", "label"]], target, Path()), given=given)
    if table.fold.nunique() == 1:
        table["fold"] = assign_parts(random_ranks(table.patient, "baseline"), samples.labels, [1.0] * _FOLDS)
    rows = np.arange(len(table))
    folds = [Fold(0, n, n, np.delete(rows, test), rows[:0], test) for n, test in table.groupby("fold").indices.items()]
    if any(samples.table.label[fold.train].nunique() < 2 for fold in folds):
        return None
    return demographic_baseline(samples, folds, scored, "cross-validated over the scored patients")


def _predictors(samples: SampleTable, folds: Sequence[Fold]) -> dict[str, pd.DataFrame]:
    """Return the features of `age` and of `sex`, for those of the two that vary among the samples."""
    if type(samples.target) not in _REGRESSIONS or not all(len(fold.train) for fold in folds):
        return {}
    given, known = samples.other_columns(), {}
    given = given.drop(columns=[heading for heading, column in given.items() if _is_label(column, samples)])
    bands = (groups for groups in map(as_groups, age_columns(given)) if 1 < groups.nunique() <= _MOST_AGE_BANDS)
    if (age := find_age(given)) is not None:
        known["age"] = age.to_frame()
    elif (band := next(bands, None)) is not None:
        known["age"] = pd.get_dummies(band)
    if (sex := find_sex(given)) is not None and sex[sex != ""].nunique() > 1:
        known["sex"] = pd.get_dummies(sex)
    return known


def _is_label(column: pd.Series, samples: SampleTable) -> bool:
    """Return whether a column repeats the label wherever it is filled in, as when age or sex is predicted."""
    text = as_text(column)
    ours, theirs = (each[text != ""].str.casefold() for each in (samples.table.label, text))
    numbers = (pd.to_numeric(each, errors="coerce").to_numpy(float) for each in (ours, theirs))
    return ours.eq(theirs).all() or np.allclose(*numbers)


def _predictions(samples: SampleTable, folds: Sequence[Fold], known: dict[str, pd.DataFrame]) -> pd.DataFrame:
    features = sample_means(np.hstack([each.to_numpy(float) for each in known.values()]), samples.units)
    target, tables = samples.target, []
    scaling = make_pipeline(SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler())
    for fold in folds:
        learned, test = samples.first_rows(fold.learned), samples.first_rows(fold.test)
        seen, labels = scaling.fit_transform(features[learned]), samples.labels[learned]
        predicted = _REGRESSIONS[type(target)].predict(seen, labels, scaling.transform(features[test]), target.outputs)
        tested = fold.with_name(samples.identify(fold.test, fold.repeat, fold.index))
        tables.append(target.with_baseline(target.prediction_table(tested, predicted), labels))
    return pd.concat(tables, ignore_index=True)


def _of_classes(seen: np.ndarray, labels: np.ndarray, new: np.ndarray, outputs: int) -> np.ndarray:
    probabilities, present = np.zeros((len(new), outputs)), np.unique(labels)
    varies = len(present) > 1
    probabilities[:, present] = LogisticRegression(max_iter=1000).fit(seen, labels).predict_proba(new) if varies else 1
    return probabilities


def _of_labels(seen: np.ndarray, labels: np.ndarray, new: np.ndarray, outputs: int) -> np.ndarray:
    pairs = zip(labels.T, ~np.isnan(labels.T), strict=True)
    return np.column_stack([_of_classes(seen[known], each[known].astype(int), new, 2)[:, 1] for each, known in pairs])


def _of_numbers(seen: np.ndarray, labels: np.ndarray, new: np.ndarray, outputs: int) -> np.ndarray:
    fitted, predicted = np.split(Ridge().fit(seen, labels).predict(np.vstack([seen, new]))[:, None], [len(seen)])
    # Calibrated as a model is, or on a skewed number any model would seem to beat it.
    return predicted if (step := fit_calibration(fitted, labels)) is None else apply(step, predicted).astype(float)


class _Regression(NamedTuple):
    name: str
    predict: Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]


_REGRESSIONS: dict[type[Target], _Regression] = {
    Classes: _Regression("a logistic regression", _of_classes),
    MultiLabel: _Regression("a logistic regression for each label", _of_labels),
    Continuous: _Regression("a ridge regression", _of_numbers),
}
