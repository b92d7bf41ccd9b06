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
from retinalab.inference.decisions import least_area
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.scoring import lesion_logits, outputs
from retinalab.run_files import read_run_table
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes, arrays_of
from retinalab.targets.label_scheme import EDEMA, LabelScheme, presence
from retinalab.targets.masks import Masks
from retinalab.targets.matching import Match, match
from retinalab.training.mask_scoring import marked_areas, pixel_counts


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


class _OfSegmenter(Transfer):
    def operating_point(self, matched: Match, run: Path, config: ThresholdConfig | None) -> OperatingPoint | None:
        if config:
            config.check(self.model.target)
        return None


class _OnMasks(_OfSegmenter):
    def predict(self, data: PreparedData, matched: Match, backend: Backend) -> tuple[pd.DataFrame, Target]:
        rows, target = np.arange(len(data.samples)), data.samples.target
        counts = pixel_counts(lesion_logits(self.model.mean_logits(), data.images, rows, backend), data)
        return target.prediction_table(data.samples.identify(rows), counts), target


class _ByMarkedArea(_OfSegmenter):
    def match(self, scheme: LabelScheme) -> Match:
        absent, present = presence("exudates").classes
        usual = [absent, present, present] if scheme == EDEMA else [absent, present]
        return match(self.model.target.scheme, scheme, usual if self.meanings is None else self.meanings)

    def notes(self, task: str) -> list[str]:
        truth = {"edema": "an oedema grade above 0", "referable": "referable retinopathy"}.get(task, "the label")
        return [
            f"Whole images are scored, and the truth is {truth}. An image is positive when over "
            f"{least_area(self.model):.3%} of its field is marked, as chosen in training. The p_ columns rank that "
            "area and are no probabilities."
        ]

    def _probabilities(self, data: PreparedData, backend: Backend) -> np.ndarray:
        areas = marked_areas(lesion_logits(self.model.mean_logits(), data.images, range(len(data.samples)), backend))
        positive = areas / (areas + max(least_area(self.model), 1e-9))
        return np.column_stack([1 - positive, positive])


def choose_transfer(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    """Return the way to score a model on a dataset. Where the user names no task, it tests the model most fully."""
    return {Classes: _for_classifier, Masks: _for_segmenter}[type(model.target)](model, data.reader, meanings)


def _for_classifier(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    sizes = {}
    for task, theirs in data.tasks.items():
        with suppress(InputError):
            sizes[task] = len(match(model.target.scheme, theirs).scheme.classes)
    return Transfer(model, meanings, max(sizes, key=sizes.__getitem__, default=None))


def _for_segmenter(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    lesion = model.target.scheme.measure
    if data.task in ("", lesion) and lesion in data.mask_tasks and meanings is None:
        return _OnMasks(model, None, lesion, Masks)
    stand_ins = [task for task in (lesion, "edema", "referable") if task in data.tasks]
    if meanings is None and (lesion != "exudates" or not stand_ins or data.task not in ("", *stand_ins)):
        raise InputError(
            f"The model marks {lesion}, and {data.title} has no masks of them or grades that imply them"
            f"{f' in data.task={data.task}' if data.task else ''}. To score whole images against its classes, say "
            f"what each means with meanings=[{','.join(model.classes)},...]."
        )
    return _ByMarkedArea(model, meanings, next(iter(stand_ins), None))
