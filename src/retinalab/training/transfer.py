"""How each kind of model is scored on another dataset: which task to take, and how its classes correspond."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from tqdm import tqdm

from retinalab.data.loaders import ordered_loader
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import DatasetInfo, SampleTable
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.operating_point import OperatingPoint, ThresholdConfig, choose_operating_point
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.scoring import outputs
from retinalab.run_files import read_run_table
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes, arrays_of
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.matching import Match, match


@dataclass(frozen=True)
class Transfer:
    """A classifier on another dataset's classes. The subclasses are the ways to score the other kinds of model.

    Attributes:
        model: The trained model.
        meanings: The model's class for each of the data's, if the user gave them.
        task: The dataset's task to use unless the user chose one.
        kind: The kind of target to ask the dataset for.
    """

    model: Ensemble
    meanings: list[str] | None
    task: str | None
    kind: type[Target] = Classes

    @property
    def order_matters(self) -> bool:
        """Whether the order of the data's classes must be certain, as they are not matched by name alone."""
        return self.meanings is not None

    def description(self, data: DatasetInfo) -> dict[str, Any]:
        """Return the entries of metrics.json that this way of scoring sets itself."""
        return {}

    def inputs(self, samples: SampleTable) -> SampleTable:
        """Return the samples without any annotation that the model must not be given."""
        return samples

    def match(self, scheme: LabelScheme) -> Match:
        """Return how the model's classes correspond to the data's."""
        return match(self.model.target.scheme, scheme, self.meanings)

    def notes(self, task: str) -> list[str]:
        """Return what a reader must know of this way of scoring."""
        return []

    def remarks(self, matched: Match, scheme: LabelScheme) -> list[str]:
        """Return what a reader must know of how the data's labels, `scheme`, were matched."""
        return []

    def on_best_task(self, data: RetinaData) -> Self:
        """Return this way of scoring with the dataset's task that tests the model most fully, if any matches."""
        sizes, by_name = {}, replace(self, meanings=None)
        schemes = {**data.tasks, **{task: target.scheme for task, target in data.targets.items()}}
        for task in data.tasks_for(self.kind):
            if schemes[task].classes:  # a user's own labels are not known until they are read
                with suppress(InputError):
                    sizes[task] = len(by_name.match(schemes[task]).scheme.classes)
        return replace(self, task=max(sizes, key=sizes.__getitem__, default=None))

    def scored_as(self, matched: Match) -> Target:
        """Return the target that the predictions are scored as."""
        return Classes(matched.scheme)

    def lacks_threshold(self, matched: Match) -> bool:
        """Return whether two classes are scored, for which the model saved no threshold as it has more."""
        return self.model.threshold is None and len(matched.scheme.classes) == 2 < len(self.model.classes)

    def operating_point(self, matched: Match, run: Path, config: ThresholdConfig | None) -> OperatingPoint | None:
        """Return the model's saved operating point, or the one that `config` chooses on the run's validation data."""
        if config is None:
            saved, threshold = self.model.operating_point, self._saved_threshold(matched)
            if saved is None or threshold is None:
                return None
            return OperatingPoint.single(saved.rule, saved.wanted, threshold)
        config.check(self.scored_as(matched))
        table = self._validation_as(self._validation(run), matched)
        point = choose_operating_point(config, table, table)
        return point and OperatingPoint.single(point.rule, point.wanted, point.threshold, point.notes)

    def predict(self, data: PreparedData, matched: Match, backend: Backend) -> tuple[pd.DataFrame, Target]:
        """Return the predictions table of all the samples, and the target that it is scored as."""
        samples, target = data.samples.identify(np.arange(len(data.samples))), self.scored_as(matched)
        samples = samples.assign(label=samples.label.map(matched.of_data))
        return target.prediction_table(samples, self._pooled(self._probabilities(data, backend), matched)), target

    def with_baseline(self, table: pd.DataFrame, run: Path) -> pd.DataFrame:
        """Return a predictions table with what the run would have guessed without an image, if that is a column."""
        return table

    def _saved_threshold(self, matched: Match) -> Any:
        return self.model.threshold

    def _validation(self, run: Path) -> pd.DataFrame:
        tables = [read_run_table(run / f"fold_{number}" / "val_predictions.csv") for number in self.model.folds]
        return pd.concat(tables, ignore_index=True)

    def _validation_as(self, table: pd.DataFrame, matched: Match) -> pd.DataFrame:
        """Return the run's validation predictions in the form in which the data is scored."""
        samples = table[["id", "patient", "repeat", "fold"]].assign(label=table.label.map(matched.of_model))
        return self.scored_as(matched).prediction_table(samples, self._pooled(arrays_of(table)[1], matched))

    def _pooled(self, probabilities: np.ndarray, matched: Match) -> np.ndarray:
        """Return the probabilities of the scored classes, from the model's own."""
        return matched.pooled(probabilities)

    def _probabilities(self, data: PreparedData, backend: Backend) -> np.ndarray:
        batches = tqdm(ordered_loader(data, np.arange(len(data.samples))), "Scoring", leave=False, disable=None)
        return outputs(self.model, ((batch.images, batch.sample, batch.covariates) for batch in batches), backend)


def for_classifier(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    """Return the way to score a classifier on a dataset, by default on the task that tests it most fully."""
    return Transfer(model, meanings, None).on_best_task(data)
