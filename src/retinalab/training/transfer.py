"""How each kind of model is scored on another dataset: which task to take, and how its classes correspond."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from retinalab.data.loaders import ordered_loader
from retinalab.data.prepared import PreparedData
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
    """A classifier on another dataset's classes. The subclasses are the ways to score a segmenter.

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

    def match(self, scheme: LabelScheme) -> Match:
        """Return how the model's classes correspond to the data's."""
        return match(self.model.target.scheme, scheme, self.meanings)

    def notes(self, task: str) -> list[str]:
        """Return what a reader must know of this way of scoring."""
        return []

    def operating_point(self, matched: Match, run: Path, config: ThresholdConfig | None) -> OperatingPoint | None:
        """Return the model's saved operating point, or the one that `config` chooses on the run's validation data."""
        target, saved = Classes(matched.scheme), self.model.operating_point
        if config is None:
            threshold = self.model.threshold
            return (
                OperatingPoint.single(saved.rule, saved.wanted, threshold) if saved and threshold is not None else None
            )
        config.check(target)
        if config.value is not None:
            return OperatingPoint.single("value", config.value, config.value)
        table = self._validation(run)
        samples = table[["id", "patient", "repeat", "fold"]].assign(label=table.label.map(matched.of_model))
        table = target.prediction_table(samples, matched.pooled(arrays_of(table)[1]))
        point = choose_operating_point(config, table, table)
        return point and OperatingPoint.single(point.rule, point.wanted, point.threshold, point.notes)

    def predict(self, data: PreparedData, matched: Match, backend: Backend) -> tuple[pd.DataFrame, Target]:
        """Return the predictions table of all the samples, and the target that it is scored as."""
        samples, target = data.samples.identify(np.arange(len(data.samples))), Classes(matched.scheme)
        samples = samples.assign(label=samples.label.map(matched.of_data))
        return target.prediction_table(samples, matched.pooled(self._probabilities(data, backend))), target

    def _validation(self, run: Path) -> pd.DataFrame:
        tables = [read_run_table(run / f"fold_{number}" / "val_predictions.csv") for number in self.model.folds]
        return pd.concat(tables, ignore_index=True)

    def _probabilities(self, data: PreparedData, backend: Backend) -> np.ndarray:
        batches = tqdm(ordered_loader(data, np.arange(len(data.samples))), "Scoring", leave=False, disable=None)
        return outputs(self.model, (batch.images for batch in batches), backend)


def for_classifier(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    """Return the way to score a classifier on a dataset, by default on the task that tests it most fully."""
    sizes = {}
    for task, theirs in data.tasks.items():
        with suppress(InputError):
            sizes[task] = len(match(model.target.scheme, theirs).scheme.classes)
    return Transfer(model, meanings, max(sizes, key=sizes.__getitem__, default=None))
