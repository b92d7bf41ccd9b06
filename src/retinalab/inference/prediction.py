"""What a model found, and how its output is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage


@dataclass(frozen=True)
class Prediction:
    """What a model found in one image.

    Attributes:
        label: The predicted class.
        sight: The model's input, with the way back to the photograph.
        probabilities: A classifier's probability of each class.
    """

    label: str
    sight: PreprocessedImage
    probabilities: dict[str, float]


@dataclass(frozen=True)
class DecisionRule[Found: Prediction]:
    """How one kind of model's output is read.

    Attributes:
        pictures: The names of the pictures that `predict` writes for each image.
        why_no_saliency: Why saliency maps have no meaning, if they have none.
    """

    ensemble: Ensemble

    pictures: ClassVar[tuple[str, ...]] = ()
    why_no_saliency: ClassVar[str] = ""

    @property
    def columns(self) -> list[str]:
        """The columns of findings in a table of predictions."""
        raise NotImplementedError

    def decide(self, output: np.ndarray, image: PreprocessedImage, threshold: float | None) -> Found:
        """Return the prediction for the ensemble's output on one image. A `threshold` replaces the saved one."""
        raise NotImplementedError

    def cells(self, found: Found) -> dict[str, Any]:
        """Return a prediction's cells in those `columns`."""
        raise NotImplementedError

    def draw(self, found: Found) -> dict[str, np.ndarray]:
        """Return the `pictures` of a prediction."""
        return {}

    def check(self, threshold: float | None = None, masks: Path | None = None) -> None:
        """Refuse a threshold, or a folder for masks, that this kind of model has no use for."""
        raise NotImplementedError

    def describe(self) -> tuple[str, dict[str, Any]]:
        """Return what an exported model's output means, and any further entries of its description."""
        raise NotImplementedError
