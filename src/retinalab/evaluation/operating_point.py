"""The operating point of two classes or of each of several labels, chosen on each fold's validation predictions."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from retinalab.errors import InputError, listing
from retinalab.settings import Share, settings
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.kinds import target_of
from retinalab.targets.multilabel import MultiLabel
from retinalab.targets.thresholds import sensitivity_threshold, specificity_threshold, written, youden_threshold

type Threshold = float | list[float]  # several labels have one each, in their order
_Wanted = Annotated[float, Field(gt=0, le=1)]
_EVEN = 0.5  # the threshold where validation can choose none
_FEW_PATIENTS = 10  # of one class; with fewer, the sensitivity or specificity reached varies by over 0.1
_NONE_CHOSEN = (
    f"No threshold could be chosen{{}}, so {_EVEN} was used: the validation images lack a class, or the model is no "
    "better than chance on them."
)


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
                f"threshold.{self.rule} needs a classifier of two classes, or of several labels. Leave it out"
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
    """The thresholds from which the second class, or each label, is predicted.

    Attributes:
        rule: `youden`, `sensitivity`, `specificity` or `value`.
        wanted: The number that the rule was given.
        thresholds: By repeat and fold.
        threshold: The one for the mean of the folds' probabilities.
        notes: What a reader must know of how they were chosen.
    """

    rule: str
    wanted: float | None
    thresholds: dict[tuple[int, int], Threshold]
    threshold: Threshold
    notes: tuple[str, ...] = ()

    @classmethod
    def from_metrics(cls, metrics: dict[str, Any]) -> OperatingPoint | None:
        """Return the operating point that a metrics.json records, if it has one."""
        if not (entry := metrics.get("operating_point")) or not entry["folds"]:
            return None
        thresholds = {(fold["repeat"], fold["fold"]): fold["threshold"] for fold in entry["folds"]}
        return cls(entry["rule"], entry["wanted"], thresholds, entry["threshold"], tuple(entry["notes"]))

    @classmethod
    def single(
        cls, rule: str, wanted: float | None, threshold: Threshold, notes: tuple[str, ...] = ()
    ) -> OperatingPoint:
        """Return the operating point of one model, whose predictions are those of fold 0 in repeat 0."""
        return cls(rule, wanted, {(0, 0): threshold}, threshold, notes)

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a predictions table with its predictions made at these thresholds."""
        names = _positives(target := target_of(table))
        thresholds = np.empty((len(table), len(names)))
        for fold, rows in table.groupby(["repeat", "fold"]).indices.items():
            thresholds[rows] = self.thresholds.get(fold, self.threshold)
        return target.with_calls(table, table[[f"p_{name}" for name in names]].to_numpy(float) >= thresholds)

    def entry(self, target: Target, sample: str = "an image") -> dict[str, Any]:
        """Return the `operating_point` of metrics.json. `sample` names what a row of the predictions is."""
        aims = {
            "youden": "for the greatest Youden's index",
            "sensitivity": f"for a sensitivity of {self.wanted}",
            "specificity": f"for a specificity of {self.wanted}",
        }
        low, high = (written(float(bound([*self.thresholds.values()]))) for bound in (np.min, np.max))
        is_one, has_failed = (
            is_binary(target),
            any(note.startswith(_NONE_CHOSEN.partition("{")[0]) for note in self.notes),
        )
        start = f"{sample.capitalize()} is called {target.scheme.classes[1]}" if is_one else "Each label is predicted"
        if self.rule == "value":
            how = f"a probability of {self.wanted:g}, as set by threshold.value"
        elif has_failed and low == high:
            how = f"a probability of {low}, as none could be chosen on validation data"
        elif low == high:
            how = f"a probability of {low}, chosen on validation data {aims[self.rule]}"
        else:
            whose = "each fold's " * (len(self.thresholds) > 1)
            which = "a threshold" if is_one else "a threshold of its own"
            how = f"{which} ({low} to {high}) chosen on {whose}validation data {aims[self.rule]}"
            how += f", or from {_EVEN} where none could be chosen" * has_failed
        return {
            "rule": self.rule,
            "wanted": self.wanted,
            "threshold": self.threshold,
            "folds": [{"repeat": r, "fold": f, "threshold": value} for (r, f), value in self.thresholds.items()],
            "description": f"{start} from {how}.",
            "notes": list(self.notes),
        }


def is_binary(target: Target) -> bool:
    """Return whether a target is of two classes."""
    return isinstance(target, Classes) and target.outputs == 2


def has_operating_point(target: Target) -> bool:
    """Return whether a target is of two classes or of several labels."""
    return is_binary(target) or isinstance(target, MultiLabel)


def choose_operating_point(
    config: ThresholdConfig, table: pd.DataFrame, validation: pd.DataFrame | None = None
) -> OperatingPoint | None:
    """Choose the thresholds for each fold of a predictions table, whose labels are never read.

    Returns:
        None if the target has no operating point, or if there is neither a setting nor validation data.

    Raises:
        InputError: If the setting cannot be met.
    """
    if not has_operating_point(target := target_of(table)):
        if config.is_set:
            raise InputError(
                f"threshold.{config.rule} needs predictions of two classes, or of several labels. Leave it out."
            )
        return None
    folds: list[Any] = list(table.groupby(["repeat", "fold"]).indices)
    names = _positives(target)

    def shaped(values: list[float]) -> Threshold:
        return values[0] if is_binary(target) else values

    if config.value is not None:
        fixed = shaped([config.value] * len(names))
        return OperatingPoint("value", config.value, dict.fromkeys(folds, fixed), fixed)
    if validation is None:
        if config.is_set:
            raise InputError(
                f"threshold.{config.rule} needs validation predictions, as a threshold chosen on the test rows would "
                "flatter them. Give them as val_predictions.csv, or fix a probability with threshold.value."
            )
        return None
    rows_of, patients = validation.groupby(["repeat", "fold"]).indices, pd.factorize(validation.patient)[0]
    if lacking := [fold for fold in folds if fold not in rows_of]:
        raise InputError(
            f"The validation predictions have no row of fold {lacking[0][1]} in repeat {lacking[0][0]}, so its "
            "threshold cannot be chosen. Add them, or fix a probability with threshold.value."
        )
    labels, probabilities = target_of(validation).arrays(validation)
    columns = zip(labels.reshape(len(labels), -1).T, probabilities.T[-len(names) :], strict=True)
    each = [_choose(config, truth, scores, patients, [rows_of[fold] for fold in folds]) for truth, scores in columns]
    thresholds = {fold: shaped([choice.of_folds[place] for choice in each]) for place, fold in enumerate(folds)}
    notes = _notes_of_one(each[0]) if is_binary(target) else _notes_of_labels(dict(zip(names, each, strict=True)))
    together = shaped([choice.together for choice in each])
    return OperatingPoint(config.rule, config.sensitivity or config.specificity, thresholds, together, notes)


@dataclass(frozen=True)
class _Choice:
    """The thresholds of one label, with how many folds could choose none and the fewest patients that one rests on."""

    of_folds: list[float]
    together: float
    failed: int
    fewest: int


def _positives(target: Target) -> list[str]:
    """Return the class or the labels that have a threshold."""
    return target.scheme.classes[is_binary(target) :]


def _choose(
    config: ThresholdConfig, truth: np.ndarray, scores: np.ndarray, patients: np.ndarray, folds: list[Any]
) -> _Choice:
    """Choose a threshold on each fold's rows. `truth` is 1, 0, or NaN for a row that is skipped."""
    known, chosen, sizes = ~np.isnan(truth), [], []
    needed = {"sensitivity": [1], "specificity": [0]}.get(config.rule, [0, 1])

    def choose(rows: np.ndarray) -> float | None:
        return config.choose(scores[rows], truth[rows] == 1) if len(rows) else None

    for rows in folds:
        chosen.append(choose(rows[known[rows]]))
        if chosen[-1] is not None:
            sizes += [len(set(patients[rows][truth[rows] == label])) for label in needed]
    thresholds = [_EVEN if value is None else value for value in chosen]
    # A quantile is better estimated from all the folds' patients at once. Youden's index peaks at a noisy place, and
    # the mean of the folds' peaks is steadier than one peak.
    pooled = choose(np.flatnonzero(known)) if config.is_set else None
    # A rare label's threshold lies far below 0.5, so the folds that chose none stay out of the mean.
    found = [value for value in chosen if value is not None] or thresholds
    together = float(np.mean(found)) if pooled is None else pooled
    return _Choice(thresholds, together, chosen.count(None), min(sizes, default=_FEW_PATIENTS))


def _notes_of_one(choice: _Choice) -> tuple[str, ...]:
    notes = []
    if choice.failed:
        where = f" in {choice.failed} of the {len(choice.of_folds)} folds" * (len(choice.of_folds) > 1)
        notes.append(_NONE_CHOSEN.format(where))
    if (fewest := choice.fewest) < _FEW_PATIENTS:
        notes.append(
            f"A threshold was chosen on only {fewest} validation patient{'s' * (fewest > 1)} of a class, so it is "
            "rough. The test scores show what it achieves."
        )
    return tuple(notes)


def _notes_of_labels(choices: dict[str, _Choice]) -> tuple[str, ...]:
    notes = []
    if failed := {name: choice for name, choice in choices.items() if choice.failed}:
        where = " in some folds" * any(choice.failed < len(choice.of_folds) for choice in failed.values())
        notes.append(_NONE_CHOSEN.format(f" for {listing(failed)}{where}"))
    if rough := [name for name, choice in choices.items() if choice.fewest < _FEW_PATIENTS]:
        notes.append(
            f"Thresholds that rest on fewer than {_FEW_PATIENTS} positive or negative validation patients are rough: "
            f"{listing(rough)}. The test scores show what they achieve."
        )
    return tuple(notes)
