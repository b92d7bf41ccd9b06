"""The classical exudate detector, fitted in one go."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from retinalab.methods.base import FoldJob, FoldResult, Task, Unused
from retinalab.methods.segmenting import check_recipe, segmented
from retinalab.models.exudates.detector import ExudateDetector, ExudateSvm
from retinalab.models.exudates.fitting import fit_detector
from retinalab.models.network import Network
from retinalab.settings import checked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Lazy(Sequence):
    read: Callable[[int], np.ndarray | None]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        return None if (array := self.read(self.rows[place])) is None else np.array(array)


class ExudateTask(Task):
    needs_masks = True

    @checked
    def __init__(self, *, name: str, detector: ExudateSvm) -> None:
        super().__init__(name)
        self.architecture = detector

    def check(self, data: RetinaData, recipe: Recipe) -> None:
        check_recipe(recipe)
        if recipe.geometry.modality != "fundus":
            raise InputError("The exudate SVM needs photographs of the fundus. For other images, use model=unet.")
        if data.task not in ("exudates", "soft_exudates", "lesion"):
            raise InputError(f"The exudate SVM finds bright lesions only. For {data.task}, use model=unet.")
        Network(self.architecture, recipe, 1)

    def unused_settings(self, data: RetinaData) -> Iterator[Unused]:
        yield from super().unused_settings(data)
        yield Unused(r"trainer\.\w+|data\.(batch_size|workers)", "this model works on the CPU, image by image")

    def run_fold(self, job: FoldJob) -> FoldResult | None:
        if not job.leads:
            return None
        torch.manual_seed(job.seed)
        data, rows = job.data, job.fold.train
        network = Network(self.architecture, data.images.recipe, 1)
        assert isinstance(network.body, ExudateDetector)
        images, masks, discs = (
            _Lazy(read, rows) for read in (data.images.__getitem__, data.masks.__getitem__, data.masks.disc)
        )
        details = fit_detector(network.body, images, masks, discs, data.samples.patients[rows], job.seed, log.info)
        # Its threshold is already chosen, on out-of-fold scores.
        return segmented(job, network, "cpu", False, [], details)
