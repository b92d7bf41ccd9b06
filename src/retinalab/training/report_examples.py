"""Choosing the predictions that a report shows: the worst errors, and some of the best for saliency maps."""

import numpy as np
import pandas as pd

from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

_ERRORS, _MAPS = 12, 3
_SAMPLE = ["id", "repeat", "fold"]


def choose_examples(table: pd.DataFrame, target: Target) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the errors to show and the predictions to explain, from one repeat of a predictions table.

    Each has `id`, `repeat` and `fold`, the `label` and the `prediction` in words, and the class or label `about`
    which they are.
    """
    cases = _CASES[type(target)](table.reset_index(drop=True), target)
    wrong = cases[cases.is_wrong].sort_values("fit", kind="stable")
    right = cases[cases.is_example].sort_values("fit", ascending=False, kind="stable")
    # From the one fold that got most classes right, so that one model is loaded.
    variety = right.groupby("fold").group.transform("nunique")
    right = right[right.fold == right.fold[variety == variety.max()].min()]
    return _from_each_group(wrong, _ERRORS), _from_each_group(right, _MAPS)


def _of_classes(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    labels, probabilities = target.arrays(table)
    rows, calls = np.arange(len(table)), pd.Index(target.scheme.classes).get_indexer(table.prediction)
    return table[_SAMPLE].assign(
        label=table.label,
        prediction=table.prediction + pd.Series(probabilities[rows, calls]).map(" ({:.2f})".format),
        about=table.label,
        group=-labels,  # the healthy class, which is the first, is shown last
        fit=probabilities[rows, labels],
        is_wrong=labels != calls,
        is_example=labels == calls,
    )


def _of_labels(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Return a case for each label of each sample, where it is known."""
    cases = []
    for group, (name, truth, stated) in enumerate(
        zip(target.scheme.classes, *(each.T for each in target.arrays(table)), strict=True)
    ):
        called = table[f"prediction_{name}"].to_numpy(bool)
        each = table[_SAMPLE].assign(
            label=np.where(truth == 1, name, f"no {name}"),
            prediction=np.where(called, name, f"no {name}") + pd.Series(stated).map(" (p\u00a0=\u00a0{:.2f})".format),
            about=name,
            group=group,
            fit=np.where(truth == 1, stated, 1 - stated),
            is_wrong=called != (truth == 1),
            is_example=called & (truth == 1),
        )
        cases.append(each[~np.isnan(truth)])
    return pd.concat(cases, ignore_index=True)


def _of_number(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    errors = (table.prediction - table.label).abs()
    return table[_SAMPLE].assign(
        label=table.label.map("{:.4g}".format),
        prediction=table.prediction.map("{:.4g}".format),
        about=target.scheme.classes[0],
        group=(_MAPS * (table.label.rank() - 1) // len(table)).where(errors <= errors.median(), 0),
        fit=-errors,
        is_wrong=errors > errors.median(),
        is_example=errors <= errors.median(),
    )


def _from_each_group(ranked: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return up to `most` different samples, by taking each group's next in turn."""
    turns = ranked.assign(turn=ranked.groupby("group").cumcount()).sort_values(["turn", "group"])
    return turns.drop_duplicates("id").head(most).sort_values("group", kind="stable")


_CASES = {Classes: _of_classes, MultiLabel: _of_labels, Continuous: _of_number}
