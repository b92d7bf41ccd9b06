"""The operating point of two classes: a threshold for each fold, chosen on that fold's validation predictions."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from retinalab.errors import InputError
from retinalab.settings import Share, settings
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes, arrays_of, classes_of
from retinalab.targets.thresholds import sensitivity_threshold, specificity_threshold, written, youden_threshold

_Wanted = Annotated[float, Field(gt=0, le=1)]
_EVEN = 0.5  # the threshold where validation can choose none
_FEW_PATIENTS = 10  # of one class; with fewer, the sensitivity or specificity reached varies by over 0.1


@settings
class ThresholdConfig:
    """How the threshold is chosen. With nothing set, it has the greatest Youden's index.

    Attributes:
        sensitivity, specificity: The one to reach on validation data.
        value: A fixed probability.
    """

    sensitivity: _Wanted | None = None
    specificity: _Wanted | None = None
    value: Share | None = None

    def __post_init__(self) -> None:
        if len(given := [f"threshold.{name}" for name, value in asdict(self).items() if value is not None]) > 1:
            raise InputError(f"{' and '.join(given)} each fix the threshold. Set only one of them.")

    @property
    def rule(self) -> str:
        """The name of the setting that was given, or `youden`."""
        names = ("sensitivity", "specificity", "value")
        return next((name for name in names if getattr(self, name) is not None), "youden")

    @property
    def is_set(self) -> bool:
        """Whether the user chose a rule."""
        return self.rule != "youden"

    def check(self, target: Target) -> None:
        """Refuse a setting for a target that has no operating point."""
        if self.is_set and not has_operating_point(target):
            raise InputError(
                f"threshold.{self.rule} needs a classifier of two classes. Leave it out"
                + ", or merge the classes into two with data.relabel or data.task" * isinstance(target, Classes)
                + "."
            )

    def choose(self, scores: np.ndarray, positive: np.ndarray) -> float | None:
        """Return the threshold for one model's validation scores, or None if they do not tell."""
        if self.value is not None:
            return self.value
        if self.sensitivity is not None:
            return sensitivity_threshold(scores, positive, self.sensitivity) if positive.any() else None
        if self.specificity is not None:
            return None if positive.all() else specificity_threshold(scores, positive, self.specificity)
        return youden_threshold(scores, positive)


@dataclass(frozen=True)
class OperatingPoint:
    """The thresholds from which the second class is predicted.

    Attributes:
        rule: `youden`, `sensitivity`, `specificity` or `value`.
        wanted: The number that the rule was given.
        thresholds: By repeat and fold.
        threshold: The one for the mean of the folds' probabilities.
        notes: What a reader must know of how they were chosen.
    """

    rule: str
    wanted: float | None
    thresholds: dict[tuple[int, int], float]
    threshold: float
    notes: tuple[str, ...] = ()

    @classmethod
    def from_metrics(cls, metrics: dict[str, Any]) -> OperatingPoint | None:
        """Return the operating point that a metrics.json records, if it has one."""
        if not (entry := metrics.get("operating_point")) or not entry["folds"]:
            return None
        thresholds = {(fold["repeat"], fold["fold"]): fold["threshold"] for fold in entry["folds"]}
        return cls(entry["rule"], entry["wanted"], thresholds, entry["threshold"], tuple(entry["notes"]))

    @classmethod
    def single(cls, rule: str, wanted: float | None, threshold: float, notes: tuple[str, ...] = ()) -> OperatingPoint:
        """Return the operating point of one model, whose predictions are those of fold 0 in repeat 0."""
        return cls(rule, wanted, {(0, 0): threshold}, threshold, notes)

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a predictions table with its `prediction` made at these thresholds."""
        classes, thresholds = classes_of(table), np.empty(len(table))
        for fold, rows in table.groupby(["repeat", "fold"]).indices.items():
            thresholds[rows] = self.thresholds.get(fold, self.threshold)
        called = table[f"p_{classes[1]}"].to_numpy(float) >= thresholds
        return table.assign(prediction=np.where(called, classes[1], classes[0]))

    def entry(self, positive: str) -> dict[str, Any]:
        """Return the `operating_point` of metrics.json. `positive` is the name of the second class."""
        aims = {
            "youden": "for the greatest Youden's index",
            "sensitivity": f"for a sensitivity of {self.wanted}",
            "specificity": f"for a specificity of {self.wanted}",
        }
        low, high = (written(bound(self.thresholds.values())) for bound in (min, max))
        start = f"An image is called {positive} from "
        if self.rule == "value":
            description = f"{start}a probability of {self.wanted:g}, as set by threshold.value."
        elif low == high:
            description = f"{start}a probability of {low}, chosen on validation data {aims[self.rule]}."
        else:
            description = (
                f"{start}a threshold ({low} to {high}) chosen on each fold's validation data {aims[self.rule]}."
            )
        return {
            "rule": self.rule,
            "wanted": self.wanted,
            "threshold": self.threshold,
            "folds": [{"repeat": r, "fold": f, "threshold": value} for (r, f), value in self.thresholds.items()],
            "description": description,
            "notes": list(self.notes),
        }


def has_operating_point(target: Target) -> bool:
    """Return whether a target is of two classes."""
    return isinstance(target, Classes) and target.outputs == 2


def choose_operating_point(
    config: ThresholdConfig, table: pd.DataFrame, validation: pd.DataFrame | None = None
) -> OperatingPoint | None:
    """Choose a threshold for each fold of a predictions table, whose labels are never read.

    Returns:
        None if there are not two classes, or if there is neither a setting nor validation data.

    Raises:
        InputError: If the setting cannot be met.
    """
    if len(classes_of(table)) != 2:
        if config.is_set:
            raise InputError(f"threshold.{config.rule} needs predictions of two classes. Leave it out.")
        return None
    folds: list[Any] = list(table.groupby(["repeat", "fold"]).indices)
    if config.value is not None:
        return OperatingPoint("value", config.value, dict.fromkeys(folds, config.value), config.value)
    if validation is None:
        if config.is_set:
            raise InputError(
                f"threshold.{config.rule} needs validation predictions, as a threshold chosen on the test rows would "
                "flatter them. Give them as val_predictions.csv, or fix a probability with threshold.value."
            )
        return None
    labels, probabilities = arrays_of(validation)
    rows_of, patients = validation.groupby(["repeat", "fold"]).indices, pd.factorize(validation.patient)[0]
    chosen, sizes = {}, []
    for fold in folds:
        if (rows := rows_of.get(fold)) is None:
            raise InputError(
                f"The validation predictions have no row of fold {fold[1]} in repeat {fold[0]}, so its threshold "
                "cannot be chosen. Add them, or fix a probability with threshold.value."
            )
        chosen[fold] = config.choose(probabilities[rows, 1], labels[rows] == 1)
        needed = {"sensitivity": [1], "specificity": [0]}.get(config.rule, [0, 1])
        if chosen[fold] is not None:
            sizes += [len(set(patients[rows][labels[rows] == label])) for label in needed]
    thresholds = {fold: _EVEN if value is None else value for fold, value in chosen.items()}
    notes = _notes(list(chosen.values()), min(sizes, default=_FEW_PATIENTS))
    # A quantile is better estimated from all the folds' patients at once. Youden's index peaks at a noisy place, and
    # the mean of the folds' peaks is steadier than one peak.
    pooled = config.choose(probabilities[:, 1], labels == 1) if config.is_set else None
    together = float(np.mean([*thresholds.values()])) if pooled is None else pooled
    return OperatingPoint(config.rule, config.sensitivity or config.specificity, thresholds, together, notes)


def _notes(chosen: list[float | None], fewest: int) -> tuple[str, ...]:
    notes = []
    if failed := chosen.count(None):
        where = f" in {failed} of the {len(chosen)} folds" * (len(chosen) > 1)
        notes.append(
            f"No threshold could be chosen{where}, so {_EVEN} was used: the validation images lack a class, or the "
            "model is no better than chance on them."
        )
    if fewest < _FEW_PATIENTS:
        notes.append(
            f"A threshold was chosen on only {fewest} validation patient{'s' * (fewest > 1)} of a class, so it is "
            "rough. The test scores show what it achieves."
        )
    return tuple(notes)
