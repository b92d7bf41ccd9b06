"""The ways to score a segmenter on another dataset: on its masks, or on its labels."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from retinalab.data.masks import mask_column
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import DatasetInfo, SampleTable
from retinalab.data.standard_columns import POINT_COLUMNS
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError, listing
from retinalab.evaluation.operating_point import OperatingPoint, ThresholdConfig
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.segments import least_area
from retinalab.inference.structure_maps import StructureMaps, segment
from retinalab.reporting.wording import joined
from retinalab.targets.base import Target
from retinalab.targets.cup_ratio import CupRatio
from retinalab.targets.label_scheme import EDEMA, GLAUCOMA, LabelScheme, presence
from retinalab.targets.masks import Masks
from retinalab.targets.matching import Match, match
from retinalab.targets.structures import ANY_LESION, PARTS, in_common, layers_for
from retinalab.training.mask_comparison import compare_with_masks
from retinalab.training.transfer import Transfer


class _OfSegmenter(Transfer):
    @property
    def marked(self) -> Masks:
        """What the model marks."""
        return cast(Masks, self.model.target)

    def operating_point(self, matched: Match, run: Path, config: ThresholdConfig | None) -> OperatingPoint | None:
        if config:
            config.check(self.model.target)
        return None

    def _segmented(self, data: PreparedData, backend: Backend) -> Iterator[StructureMaps]:
        return segment(self.model.mean_logits(), self.marked, data.images, range(len(data.samples)), backend)


class _OnMasks(_OfSegmenter):
    def match(self, scheme: LabelScheme) -> Match:
        return match(scheme, scheme)

    def remarks(self, matched: Match, scheme: LabelScheme) -> list[str]:
        ours, theirs = self.marked.structures, Masks(scheme).structures
        scored = in_common(ours, theirs)
        missing = [name for name in ours if not layers_for(name, theirs)]
        lacks = f"The data has no masks of {joined(missing)}, so only {joined(scored)} could be scored."
        joins = [
            f"The data's {joined(list(PARTS[name]))} were joined as {name}, so what it marks as neither is background."
            for name in scored
            if len(layers_for(name, theirs)) > 1
        ]
        return [lacks] * bool(missing) + joins

    def predict(self, data: PreparedData, matched: Match, backend: Backend) -> tuple[pd.DataFrame, Target]:
        target = Masks.of(in_common(self.marked.structures, cast(Masks, data.samples.target).structures))
        return compare_with_masks(self._segmented(data, backend), data, np.arange(len(data.samples)), target), target


class _ByRatio(_OfSegmenter):
    @property
    def order_matters(self) -> bool:
        return True

    def inputs(self, samples: SampleTable) -> SampleTable:
        # A public set's disc centres come from its experts' outlines, and a user's own are those that `predict` gets.
        return samples if samples.info.is_own else samples.with_columns(**dict.fromkeys(POINT_COLUMNS, np.nan))

    def match(self, scheme: LabelScheme) -> Match:
        if self.meanings is None and len(scheme.classes) != 2:
            raise InputError(
                f"The cup-to-disc ratio is scored against two classes, and the data has {listing(scheme.classes, 20)}. "
                f"Say what each is, in that order, with meanings=[{','.join(GLAUCOMA.classes)},...]."
            )
        return match(GLAUCOMA, scheme, self.meanings or GLAUCOMA.classes)

    def remarks(self, matched: Match, scheme: LabelScheme) -> list[str]:
        ill = [name for name, meaning in matched.of_data.items() if meaning == GLAUCOMA.classes[1]]
        is_plain = self.meanings is not None or ill == GLAUCOMA.classes[1:]
        return [] if is_plain else [f"The class '{ill[0]}' was taken as glaucoma."]

    def predict(self, data: PreparedData, matched: Match, backend: Backend) -> tuple[pd.DataFrame, Target]:
        samples = data.samples.identify(np.arange(len(data.samples)))
        ratios = pd.DataFrame(
            [maps.ratio(data.images.recipe) for maps in self._segmented(data, backend)], samples.index
        )
        table = samples.assign(label=samples.label.map(matched.of_data)).join(ratios.astype({"vcdr": float}))
        return table, CupRatio(GLAUCOMA)


class _ByMarkedArea(_OfSegmenter):
    def match(self, scheme: LabelScheme) -> Match:
        absent, present = presence("exudates").classes
        usual = [absent, present, present] if scheme == EDEMA else [absent, present]
        return match(self.model.target.scheme, scheme, usual if self.meanings is None else self.meanings)

    def notes(self, task: str) -> list[str]:
        return [
            f"Whole images are scored, and the truth is {_truth(task)}. An image is positive when over "
            f"{least_area(self.model):.3%} of its field is marked, as chosen in training. The p_ columns rank that "
            "area and are no probabilities."
        ]

    def description(self, data: DatasetInfo) -> dict[str, Any]:
        (lesion,), truth = self.marked.structures, _truth(data.task)
        return {
            "task": f"Judging whole images by the area that is marked as {lesion}; the truth is {truth}",
            "scoring_methods": f"Whole images were ranked by the fraction of their field of view that the model marked "
            f"as {lesion}, and called positive above {least_area(self.model):.3%}, which had been chosen on training "
            f"images. The truth was {truth}.",
        }

    def _probabilities(self, data: PreparedData, backend: Backend) -> np.ndarray:
        areas = np.array([maps.share(*self.marked.structures) for maps in self._segmented(data, backend)])
        positive = areas / (areas + max(least_area(self.model), 1e-9))
        return np.column_stack([1 - positive, positive])


def for_segmenter(model: Ensemble, data: RetinaData, meanings: list[str] | None) -> Transfer:
    """Return the way to score a segmenter on a dataset: on its masks if it can be, and else on its labels."""
    target = cast(Masks, model.target)
    by_ratio = target.has_ratio and (meanings is not None or _may_have_glaucoma_labels(data))
    task = _mask_task(target, data) if meanings is None else None
    if task and (data.task or not by_ratio or _has_masks(data, task)):
        return _OnMasks(model, None, task, Masks)
    if by_ratio:
        return _ByRatio(model, meanings, GLAUCOMA.measure if GLAUCOMA.measure in data.tasks else None)
    names = joined(list(target.structures))
    marks = f"The model marks {names}, and {data.title} has no masks of them"
    where = f" in data.task={data.task}" if data.task else ""
    if not target.is_one_lesion:
        if meanings is not None:
            raise InputError(f"A model of {names} judges no whole images. Leave out meanings.")
        advice = " Name a table's structures with data.task, data.mask_values or data.mask_columns."
        advice = advice if data.is_own else f" Choose other data{' or another task' * bool(data.task)}."
        raise InputError(f"{marks}{' or glaucoma labels' * target.has_ratio}{where}.{advice}")
    (lesion,) = target.structures
    stand_ins = [task for task in (lesion, "edema", "referable") if task in data.tasks]
    if meanings is None and (lesion != "exudates" or not stand_ins or data.task not in ("", *stand_ins)):
        raise InputError(
            f"{marks} or grades that imply them{where}. To score whole images against its classes, say what each "
            f"means with meanings=[{','.join(model.classes)},...]."
        )
    return _ByMarkedArea(model, meanings, next(iter(stand_ins), None))


def _mask_task(target: Masks, data: RetinaData) -> str | None:
    """Return the dataset's task that scores the most of the model's structures, if any scores one."""
    if not data.task and ANY_LESION in data.mask_tasks and target.outputs > 1:
        return None  # a table does not say which of them its one column of masks holds
    tasks = {task: data.structures_in(task) for task in data.mask_tasks if data.task in ("", task)}
    ranks = {task: (len(in_common(target.structures, theirs)), -len(theirs)) for task, theirs in tasks.items()}
    return max((task for task in ranks if ranks[task][0]), key=ranks.__getitem__, default=None)


def _has_masks(data: RetinaData, task: str) -> bool:
    """Return whether this copy of a public dataset has a task's masks. Many have only its images and labels."""
    reader = copy(data)
    reader.task, reader.notes = task, []
    try:
        rows = reader.read_masks(reader.files())
    except InputError:
        return False
    return any((mask_column(rows, name) != "").any() for name in reader.structures)


def _may_have_glaucoma_labels(data: RetinaData) -> bool:
    if data.is_own:  # unless it declares masks, which have then been found to be of other structures
        return data.default_kind() is not Masks
    return GLAUCOMA.measure in data.tasks and data.task in ("", GLAUCOMA.measure)


def _truth(task: str) -> str:
    return {"edema": "an oedema grade above 0", "referable": "referable retinopathy"}.get(task, "the label")
