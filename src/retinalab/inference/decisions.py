"""From an ensemble's output to a prediction, for each kind of target."""

from pathlib import Path
from typing import Any

import numpy as np

from retinalab.errors import InputError
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.prediction import DecisionRule, Prediction
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.segments import MarkedArea
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks


class _ChosenClass(DecisionRule[Prediction]):
    @property
    def columns(self) -> list[str]:
        return [f"p_{name}" for name in self.ensemble.classes]

    def decide(self, output: np.ndarray, image: PreprocessedImage, threshold: float | None) -> Prediction:
        classes, threshold = self.ensemble.classes, self.ensemble.threshold if threshold is None else threshold
        chosen = output.argmax() if threshold is None else float(output[1]) >= threshold
        return Prediction(classes[int(chosen)], image, dict(zip(classes, output.tolist(), strict=True)))

    def cells(self, found: Prediction) -> dict[str, Any]:
        return dict(zip(self.columns, found.probabilities.values(), strict=True))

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


def decision_rule(ensemble: Ensemble) -> DecisionRule[Any]:
    """Return the rule for an ensemble's kind of target."""
    return {Classes: _ChosenClass, Masks: MarkedArea}[type(ensemble.target)](ensemble)
