"""What a model found, and how its output is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage, PreprocessedSample

Thresholds = float | Mapping[str, float]  # one probability, or one for each label that is named


@dataclass(frozen=True)
class Prediction:
    """What a model found in one sample, which is an image or a patient.

    Attributes:
        label: The prediction as text, such as the class.
        sample: The model's input.
        probabilities: The probability of each class or label, if the model gives any.
    """

    label: str
    sample: PreprocessedSample
    probabilities: dict[str, float]

    @property
    def sights(self) -> tuple[PreprocessedImage, ...]:
        """Each image as the model saw it, with the way back to the photograph."""
        return self.sample.images

    @property
    def sight(self) -> PreprocessedImage:
        """The first of `sights`."""
        return self.sample.images[0]

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each covariate that was imputed."""
        return tuple(f"{name} is unknown, so it was imputed as in training." for name in self.sample.imputed)


@dataclass(frozen=True)
class Findings(Prediction):
    """The prediction of several labels.

    Attributes:
        present: The labels whose probability reaches their threshold.
        thresholds: The threshold that was used for each label.
    """

    present: list[str]
    thresholds: dict[str, float]


@dataclass(frozen=True)
class Measurement(Prediction):
    """The prediction of a number. `value` is in the units of the training labels."""

    value: float


@dataclass(frozen=True)
class DecisionRule[Found: Prediction]:
    """How one kind of model's output is read.

    Attributes:
        pictures: The names of the pictures that `predict` writes for each image.
        why_no_saliency: Why saliency maps have no meaning, if they have none.
        is_two_sided: Whether what lowers the output explains it as much as what raises it.
        output_name: The name of an exported model's output.
        has_prediction: Whether a table of predictions has the column `prediction`.
        no_prediction: The `prediction` of a sample that cannot be used.
    """

    ensemble: Ensemble

    pictures: ClassVar[tuple[str, ...]] = ()
    why_no_saliency: ClassVar[str] = ""
    is_two_sided: ClassVar[bool] = False
    output_name: ClassVar[str] = "probabilities"
    has_prediction: ClassVar[bool] = True
    no_prediction: ClassVar[str | float] = ""

    @property
    def columns(self) -> list[str]:
        """The columns that follow `prediction` in a table of predictions."""
        raise NotImplementedError

    def decide(self, output: np.ndarray, sample: PreprocessedSample, threshold: Thresholds | None) -> Found:
        """Return the prediction for the ensemble's output on one sample. A `threshold` replaces the saved one."""
        raise NotImplementedError

    def cells(self, found: Found) -> dict[str, Any]:
        """Return a prediction's cells in those `columns`, and its `prediction` if that is not its label."""
        raise NotImplementedError

    def draw(self, found: Found) -> dict[str, np.ndarray]:
        """Return the `pictures` of a prediction."""
        return {}

    def check(self, threshold: Thresholds | None = None, masks: Path | None = None) -> None:
        """Refuse a threshold, or a folder for masks, that this kind of model has no use for."""
        raise NotImplementedError

    def thresholds(self, given: Thresholds | None = None) -> dict[str, float]:
        """Return the threshold of each class or label that is predicted from one. `given` replaces the saved ones."""
        return {}

    def describe(self) -> tuple[str, dict[str, Any]]:
        """Return what an exported model's output means, and any further entries of its description."""
        raise NotImplementedError

    def explained(self, found: Found) -> str:
        """Return the class, label or number that saliency maps explain unless another is asked for."""
        return found.label

    def score(self, logits: Tensor, index: int) -> Tensor:
        """Reduce the folds' logits, (folds, batch, outputs), to the value that saliency maps explain, (batch,)."""
        raise NotImplementedError

    def in_words(self, found: Found, name: str) -> str:
        """Return what was predicted for one class, label or number."""
        return f"{name}, at probability {found.probabilities[name]:.3f}"
