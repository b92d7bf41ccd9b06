"""The ways to score a model of several labels, or of a number, on another dataset."""

from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.label_parsing import spelling_key
from retinalab.data.prepared import PreparedData
from retinalab.datasets.base import RetinaData
from retinalab.datasets.own_data import OwnData
from retinalab.errors import InputError, listing
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.targets.base import Target
from retinalab.targets.continuous import MEDIAN, Continuous
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.matching import Match
from retinalab.targets.multilabel import MultiLabel
from retinalab.training.transfer import Transfer

UNMATCHED = "none"  # in `meanings`, for a label that the model does not have


class _SharedLabels(Transfer):
    """Scores the labels that both the model and the data have."""

    def match(self, scheme: LabelScheme) -> Match:
        ours, theirs = self.model.classes, scheme.classes
        meanings = self.meanings or [_namesake(name, ours) or UNMATCHED for name in theirs]
        named = [name for name in meanings if name != UNMATCHED]
        if self.meanings and (len(meanings) != len(theirs) or len(set(named) & set(ours)) != len(named) or not named):
            raise InputError(
                f"`meanings` must name another of the model's labels ({listing(ours, 20)}), or {UNMATCHED}, for each "
                f"of the data's, in this order: {listing(theirs, 20)}."
            )
        if not named:
            raise InputError(
                f"The model's labels ({listing(ours, 20)}) and the data's ({listing(theirs, 20)}) have no name in "
                f"common. If some do correspond, give the model's label, or {UNMATCHED}, for each of the data's with "
                "meanings=[...]."
            )
        scored = [name for name in ours if name in named]
        of_data = {own: name for own, name in zip(theirs, meanings, strict=True) if name != UNMATCHED}
        return Match(MultiLabel.named(*scored).scheme, {name: name for name in scored}, of_data)

    def remarks(self, matched: Match, scheme: LabelScheme) -> list[str]:
        lacking = {
            "the model's labels that the data lacks": [
                name for name in self.model.classes if name not in matched.of_model
            ],
            "the data's labels that the model lacks": [name for name in scheme.classes if name not in matched.of_data],
        }
        return [f"Not scored are {which}: {listing(names, 20)}." for which, names in lacking.items() if names]

    def scored_as(self, matched: Match) -> Target:
        return MultiLabel(matched.scheme)

    def _saved_threshold(self, matched: Match) -> list[float] | None:
        return [saved[name] for name in matched.of_model] if isinstance(saved := self.model.threshold, dict) else None

    def _validation_as(self, table: pd.DataFrame, matched: Match) -> pd.DataFrame:
        others = [name for name in self.model.classes if name not in matched.of_model]
        return table.drop(columns=[f"{part}_{name}" for name in others for part in ("label", "prediction", "p")])

    def predict(self, data: PreparedData, matched: Match, backend: Backend) -> tuple[pd.DataFrame, Target]:
        samples, target = data.samples.identify(np.arange(len(data.samples))), self.scored_as(matched)
        places = {matched.of_data.get(name): place for place, name in enumerate(data.samples.scheme.classes)}
        labels = data.samples.target.encode(samples.label)[:, [places[name] for name in matched.of_model]]
        columns = [self.model.classes.index(name) for name in matched.of_model]
        probabilities = self._probabilities(data, backend)[:, columns]
        return target.prediction_table(samples.assign(label=target.decode(labels)), probabilities), target


class _OneLabel(Transfer):
    """Scores one of the model's labels against two classes, of which the second has its name."""

    @property
    def order_matters(self) -> bool:
        return True

    def match(self, scheme: LabelScheme) -> Match:
        ours, theirs = self.model.classes, scheme.classes
        meanings = self.meanings or [UNMATCHED, _namesake(theirs[-1], ours)]
        if len(theirs) != 2 or len(meanings) != 2 or meanings[0] != UNMATCHED or meanings[1] not in ours:
            raise InputError(
                f"None of the model's labels ({listing(ours, 20)}) can be scored against the data's classes "
                f"({listing(theirs, 20)}). That takes two classes, of which the second has a label's name or is given "
                f"one, as in meanings=[{UNMATCHED},{ours[0]}]."
            )
        return Match(scheme, {meanings[1]: theirs[1]}, {name: name for name in theirs})

    def remarks(self, matched: Match, scheme: LabelScheme) -> list[str]:
        return [f"Of the model's labels, only {name} is scored." for name in matched.of_model]

    def _saved_threshold(self, matched: Match) -> float | None:
        (name,) = matched.of_model
        return saved[name] if isinstance(saved := self.model.threshold, dict) else None

    def _validation_as(self, table: pd.DataFrame, matched: Match) -> pd.DataFrame:
        (name,) = matched.of_model
        table = table.dropna(subset=f"label_{name}")
        labels = np.take(matched.scheme.classes, table[f"label_{name}"].to_numpy(int))
        samples = table[["id", "patient", "repeat", "fold"]].assign(label=labels)
        return self.scored_as(matched).prediction_table(
            samples, self._pooled(self.model.target.arrays(table)[1], matched)
        )

    def _pooled(self, probabilities: np.ndarray, matched: Match) -> np.ndarray:
        (name,) = matched.of_model
        present = probabilities[:, self.model.classes.index(name)]
        return np.column_stack([1 - present, present])


class _SameNumber(Transfer):
    """Scores a number against one that measures the same."""

    def match(self, scheme: LabelScheme) -> Match:
        own = self.model.target.scheme
        (ours,), (theirs,) = own.classes, scheme.classes
        is_same = own.measure == scheme.measure if own.measure and scheme.measure else _namesake(theirs, [ours])
        if self.meanings != [ours] if self.meanings else not is_same:
            raise InputError(
                f"The model predicts {own.measure or ours}, and the data has {scheme.measure or theirs}. Choose "
                f"another data.task or label column or, if they are the same quantity in the same unit, add "
                f"meanings=[{ours}]."
            )
        return Match(own, {ours: ours}, {theirs: ours})

    def scored_as(self, matched: Match) -> Target:
        return Continuous(matched.scheme)

    def _validation_as(self, table: pd.DataFrame, matched: Match) -> pd.DataFrame:
        return table

    def predict(self, data: PreparedData, matched: Match, backend: Backend) -> tuple[pd.DataFrame, Target]:
        samples, target = data.samples.identify(np.arange(len(data.samples))), self.scored_as(matched)
        return target.prediction_table(samples, self._probabilities(data, backend)), target

    def with_baseline(self, table: pd.DataFrame, run: Path) -> pd.DataFrame:
        medians = self._validation(run).groupby(["repeat", "fold"])[MEDIAN].first()
        return self.model.target.with_baseline(table, medians.to_numpy(float))


def for_labels(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    """Return the way to score a model of several labels: on several if the data has them, and else on two classes."""
    wants_classes = data.target == "class" if isinstance(data, OwnData) else data.task in data.tasks
    if data.tasks_for(MultiLabel) and not wants_classes:
        return _SharedLabels(model, meanings, None, MultiLabel).on_best_task(data)
    return _OneLabel(model, meanings, None).on_best_task(data)


def for_number(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    """Return the way to score a model of a number."""
    return _SameNumber(model, meanings, None, Continuous).on_best_task(data)


def _namesake(name: str, names: list[str]) -> str:
    """Return the one of `names` that differs from `name` at most in letter case and spacing, or an empty text."""
    alike = [other for other in names if _key(other) == _key(name)]
    return name if name in names else alike[0] if len(alike) == 1 else ""


def _key(name: str) -> str:
    return spelling_key(name.replace("_", " "))
