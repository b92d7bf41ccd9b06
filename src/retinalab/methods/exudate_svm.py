"""The classical exudate detector, fitted in one go."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from retinalab.data.sample_table import SampleTable
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import REFERENCE, Backend
from retinalab.methods.base import Fit, Method, TrainingFold, Unused, check_whole_images
from retinalab.models.exudates.detector import ExudateDetector, ExudateSvm
from retinalab.models.exudates.fitting import fit_detector
from retinalab.models.network import Model, Network
from retinalab.settings import checked
from retinalab.targets.masks import Masks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Lazy(Sequence):
    read: Callable[[int], np.ndarray | None]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        return None if (array := self.read(self.rows[place])) is None else np.array(array)


class ExudateMethod(Method):
    """Fits the exudate detector to the training images. It chooses its own threshold, on out-of-fold scores."""

    kind = Masks
    calibrate = False

    @checked
    def __init__(self, *, name: str, detector: ExudateSvm) -> None:
        self.name, self.architecture = name, detector

    def check(self, samples: SampleTable, recipe: Recipe) -> None:
        check_whole_images(recipe)
        if recipe.geometry.modality != "fundus":
            raise InputError("The exudate SVM needs photographs of the fundus. For other images, use model=unet.")
        if (task := samples.info.task) not in ("exudates", "soft_exudates", "lesion"):
            raise InputError(f"The exudate SVM finds bright lesions only. For {task}, use model=unet.")
        Network(self.architecture, recipe, 1)

    def backend(self, offered: Backend, samples: SampleTable, recipe: Recipe) -> Backend:
        return REFERENCE

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield from super().unused_settings(samples)
        yield Unused(
            r"trainer\.(?!parallel_folds$)\w+|data\.(batch_size|workers)", "this model works on the CPU, image by image"
        )

    def fit(self, fold: TrainingFold) -> Fit | None:
        if not fold.is_global_zero:
            return None
        torch.manual_seed(fold.seed)
        data, rows = fold.data, fold.train
        network = Network(self.architecture, data.images.recipe, 1)
        assert isinstance(network.body, ExudateDetector)
        images, masks, discs = (
            _Lazy(read, rows) for read in (data.images.__getitem__, lambda row: data.targets[row][0], data.targets.disc)
        )
        details = fit_detector(network.body, images, masks, discs, data.patients[rows], fold.seed, log.info)
        return Fit(Model(network, []), details=details)
