"""What age and sex alone score on a run's own folds. An image model that does no better has shown little."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from retinalab.data.column_values import as_groups
from retinalab.data.demographics import age_columns, find_age, find_sex
from retinalab.data.plan import Fold
from retinalab.data.sample_table import SampleTable
from retinalab.evaluation.intervals import difference
from retinalab.evaluation.jackknife import jackknife
from retinalab.files import plain
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.kinds import is_reserved

_MOST_AGE_BANDS, _FOLDS = 20, 5


def demographic_baseline(
    samples: SampleTable, folds: Sequence[Fold], table: pd.DataFrame, how: str = "fitted and tested on the same folds"
) -> dict[str, Any] | None:
    """Compare a run with a logistic regression on age and sex.

    Args:
        samples: The run's data.
        folds: Its folds.
        table: Its test predictions.
        how: What the description says was done with the regression.

    Returns:
        The entry `demographic_baseline` of metrics.json: `name`, `description`, the baseline's `auroc` with `ci95`,
        and the run's paired `difference` from it with `difference_ci95`. It is None if there is no such baseline.
    """
    if not (known := _predictors(samples, folds)):
        return None
    baseline = _predictions(samples, folds, known)
    ours, theirs = (jackknife(each, samples.target)["auroc"] for each in (table, baseline))
    name, gap = " and ".join(known), difference(ours, theirs)
    description = f"As a baseline, a logistic regression on {name} alone was {how}."
    if "age" in known and known["age"].isna().any(axis=None):
        description += " An unknown age was replaced by the training mean, and marked as missing."
    entry = {"name": name, "description": description, "auroc": theirs.value, "ci95": theirs.interval()}
    interval = [gap.low, gap.high] if np.isfinite([gap.low, gap.high]).all() else None
    return plain(entry | {"difference": gap.value, "difference_ci95": interval})


def baseline_within(table: pd.DataFrame, target: Target) -> dict[str, Any] | None:
    """Return `demographic_baseline` for predictions that come without their training data.

    The regression is cross-validated over the scored patients, in the table's own folds if it has several.
    """
    if not isinstance(target, Classes):
        return None
    scored = table
    table = table.sort_values(["id", "repeat"]).drop_duplicates("id", ignore_index=True).assign(repeat=0)
    given = table[[heading for heading in table if not is_reserved(heading)]].set_axis(table.id)
    samples = replace(SampleTable.of(table[["id", "image", "patient", "label"]], target, Path()), given=given)
    if table.fold.nunique() == 1:
        table["fold"] = assign_parts(random_ranks(table.patient, "baseline"), samples.labels, [1.0] * _FOLDS)
    rows = np.arange(len(table))
    folds = [Fold(0, n, n, np.delete(rows, test), rows[:0], test) for n, test in table.groupby("fold").indices.items()]
    if any(np.unique(samples.labels[fold.train]).size < 2 for fold in folds):
        return None
    return demographic_baseline(samples, folds, scored, "cross-validated over the scored patients")


def demographic_predictions(samples: SampleTable, folds: Sequence[Fold]) -> pd.DataFrame | None:
    """Return the baseline's test predictions in the form of predictions.csv, or None if there is no such baseline."""
    return _predictions(samples, folds, known) if (known := _predictors(samples, folds)) else None


def _predictors(samples: SampleTable, folds: Sequence[Fold]) -> dict[str, pd.DataFrame]:
    """Return the features of `age` and of `sex`, for those of the two that vary among the samples."""
    if not isinstance(samples.target, Classes) or not all(len(fold.train) for fold in folds):
        return {}
    given, known = samples.other_columns(), {}
    bands = (groups for groups in map(as_groups, age_columns(given)) if 1 < groups.nunique() <= _MOST_AGE_BANDS)
    if (age := find_age(given)) is not None:
        known["age"] = age.to_frame()
    elif (band := next(bands, None)) is not None:
        known["age"] = pd.get_dummies(band)
    if (sex := find_sex(given)) is not None and sex[sex != ""].nunique() > 1:
        known["sex"] = pd.get_dummies(sex)
    return known


def _predictions(samples: SampleTable, folds: Sequence[Fold], known: dict[str, pd.DataFrame]) -> pd.DataFrame:
    features, tables = np.hstack([each.to_numpy(float) for each in known.values()]), []
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
    model = make_pipeline(imputer, StandardScaler(), LogisticRegression(max_iter=1000))
    for fold in folds:
        model.fit(features[fold.learned], samples.labels[fold.learned])
        probabilities = np.zeros((len(fold.test), samples.target.outputs))
        probabilities[:, model.classes_] = model.predict_proba(features[fold.test])
        tested = fold.with_name(samples.identify(fold.test, fold.repeat, fold.index))
        tables.append(samples.target.prediction_table(tested, probabilities))
    return pd.concat(tables, ignore_index=True)
