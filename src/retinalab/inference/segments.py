"""Reading and drawing a segmenter's output."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from retinalab.errors import InputError
from retinalab.imaging.overlay import marked
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.pictures import LONGEST, outlined
from retinalab.inference.prediction import DecisionRule, Prediction, Thresholds
from retinalab.inference.preprocessed_image import PreprocessedImage, PreprocessedSample


@dataclass(frozen=True)
class Segmentation(Prediction):
    """What a segmenter found in one image.

    Attributes:
        lesions: Its marks over the model's input, (size, size) bool.
        lesion_share: The fraction of the field of view that they cover.
    """

    lesions: np.ndarray
    lesion_share: float

    @property
    def mask(self) -> np.ndarray:
        """The lesions at the photograph's own size, as bool."""
        return self.sight.placed(self.lesions) > 0.5


class MarkedArea(DecisionRule[Segmentation]):
    """A segmenter's rule: an image is positive when enough of its field of view is marked."""

    pictures = ("mask", "overlay")
    why_no_saliency = "a segmenter's mask, which `retinalab predict` draws, already shows where it sees lesions"

    @property
    def columns(self) -> list[str]:
        return ["lesion_share"]

    def decide(self, output: np.ndarray, sample: PreprocessedSample, threshold: Thresholds | None) -> Segmentation:
        inside = sample.images[0].levels[..., 0] > 0
        lesions = (output[0] > 0.5) & inside
        share = float(lesions.sum() / max(inside.sum(), 1))
        return Segmentation(self.ensemble.classes[share > least_area(self.ensemble)], sample, {}, lesions, share)

    def cells(self, found: Segmentation) -> dict[str, Any]:
        return {"lesion_share": found.lesion_share}

    def draw(self, found: Segmentation) -> dict[str, np.ndarray]:
        mask = found.mask.view(np.uint8) * np.uint8(255)
        return {"mask": mask, "overlay": lesion_overlay(found.sight, found.lesions)}

    def check(self, threshold: Thresholds | None = None, masks: Path | None = None) -> None:
        if threshold is not None:
            raise InputError("A segmenter's threshold was chosen in training, and cannot be set here.")

    def describe(self) -> tuple[str, dict[str, Any]]:
        return "above 0.5 is lesion, within the field of view", {"least_area": least_area(self.ensemble)}


def least_area(segmenter: Ensemble) -> float:
    """Return the fraction of the field of view that a segmenter must mark for an image to count as positive."""
    return float(torch.stack([model.steps[-1].least_area for model in segmenter.models]).mean())


def lesion_overlay(sight: PreprocessedImage, lesions: np.ndarray, longest: int = LONGEST) -> np.ndarray:
    """Draw a lesion mask of the model's input over the photograph. Return uint8 RGB."""
    picture = sight.picture(longest)
    return outlined(marked(picture, sight.placed(lesions, picture.shape) > 0.5), sight)
