"""The ways to score a segmenter on another dataset: on its masks, or on its labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.prepared import PreparedData
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.operating_point import OperatingPoint, ThresholdConfig
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.scoring import lesion_logits
from retinalab.inference.segments import least_area
from retinalab.targets.base import Target
from retinalab.targets.label_scheme import EDEMA, LabelScheme, presence
from retinalab.targets.masks import Masks
from retinalab.targets.matching import Match, match
from retinalab.training.mask_scoring import marked_areas, pixel_counts
from retinalab.training.transfer import Transfer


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


def for_segmenter(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    """Return the way to score a segmenter on a dataset."""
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
