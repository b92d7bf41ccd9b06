"""From an ensemble's probabilities to a prediction, for each kind of target."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from retinalab.errors import InputError
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.pictures import lesion_overlay
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks


@dataclass(frozen=True)
class Prediction:
    """What a model found in one image.

    Attributes:
        label: The predicted class.
        sight: The model's input, with the way back to the photograph.
        probabilities: A classifier's probability of each class.
        lesions: A segmenter's marks over the model's input, (size, size) bool.
        lesion_share: The fraction of the field of view that they cover.
    """

    label: str
    sight: PreprocessedImage
    probabilities: dict[str, float]
    lesions: np.ndarray | None = None
    lesion_share: float | None = None

    @property
    def mask(self) -> np.ndarray | None:
        """A segmenter's lesions at the photograph's own size, as bool."""
        return None if self.lesions is None else self.sight.placed(self.lesions) > 0.5


@dataclass(frozen=True)
class DecisionRule:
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

    def decide(self, output: np.ndarray, image: PreprocessedImage, threshold: float | None) -> Prediction:
        """Return the prediction for the ensemble's output on one image. A `threshold` replaces the saved one."""
        raise NotImplementedError

    def draw(self, found: Prediction) -> dict[str, np.ndarray]:
        """Return the `pictures` of a prediction."""
        return {}

    def check(self, threshold: float | None = None, masks: Path | None = None) -> None:
        """Refuse a threshold, or a folder for masks, that this kind of model has no use for."""
        raise NotImplementedError

    def describe(self) -> tuple[str, dict[str, Any]]:
        """Return what an exported model's output means, and any further entries of its description."""
        raise NotImplementedError


class _ChosenClass(DecisionRule):
    @property
    def columns(self) -> list[str]:
        return [f"p_{name}" for name in self.ensemble.classes]

    def decide(self, output: np.ndarray, image: PreprocessedImage, threshold: float | None) -> Prediction:
        classes, threshold = self.ensemble.classes, self.ensemble.threshold if threshold is None else threshold
        chosen = output.argmax() if threshold is None else float(output[1]) >= threshold
        return Prediction(classes[int(chosen)], image, dict(zip(classes, output.tolist(), strict=True)))

    def check(self, threshold: float | None = None, masks: Path | None = None) -> None:
        if masks:
            raise InputError("This model classifies whole images, so it has no masks. `retinalab explain` draws maps.")
        if threshold is not None and (count := len(self.ensemble.classes)) != 2:
            raise InputError(f"A threshold needs a model of two classes; this one has {count}.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is a probability, from 0 to 1, not {threshold}.")

    def describe(self) -> tuple[str, dict[str, Any]]:
        if (threshold := self.ensemble.threshold) is None:
            return "in the order of classes; predict the likeliest", {"threshold": None}
        return "in the order of classes; predict the second if it is at least the threshold", {"threshold": threshold}


class _MarkedArea(DecisionRule):
    pictures = ("mask", "overlay")
    why_no_saliency = "a segmenter's mask, which `retinalab predict` draws, already shows where it sees lesions"

    @property
    def columns(self) -> list[str]:
        return ["lesion_share"]

    def decide(self, output: np.ndarray, image: PreprocessedImage, threshold: float | None) -> Prediction:
        inside = image.levels[..., 0] > 0
        lesions = (output[0] > 0.5) & inside
        share = float(lesions.sum() / max(inside.sum(), 1))
        return Prediction(self.ensemble.classes[share > least_area(self.ensemble)], image, {}, lesions, share)

    def draw(self, found: Prediction) -> dict[str, np.ndarray]:
        mask = np.asarray(found.mask).view(np.uint8) * np.uint8(255)
        return {"mask": mask, "overlay": lesion_overlay(found.sight, np.asarray(found.lesions))}

    def check(self, threshold: float | None = None, masks: Path | None = None) -> None:
        if threshold is not None:
            raise InputError("A segmenter's threshold was chosen in training, and cannot be set here.")

    def describe(self) -> tuple[str, dict[str, Any]]:
        return "above 0.5 is lesion, within the field of view", {"least_area": least_area(self.ensemble)}


def decision_rule(ensemble: Ensemble) -> DecisionRule:
    """Return the rule for an ensemble's kind of target."""
    return {Classes: _ChosenClass, Masks: _MarkedArea}[type(ensemble.target)](ensemble)


def least_area(segmenter: Ensemble) -> float:
    """Return the fraction of the field of view that a segmenter must mark for an image to count as positive."""
    return float(torch.stack([model.steps[-1].least_area for model in segmenter.models]).mean())
