"""From an ensemble's output to a prediction, for each kind of target."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from retinalab.errors import InputError, did_you_mean, listing
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.prediction import DecisionRule, Findings, Measurement, Prediction, Thresholds
from retinalab.inference.preprocessed_image import PreprocessedSample
from retinalab.inference.segments import MarkedArea
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel

_EVEN = 0.5  # the threshold of a label until its run has chosen one


class _ChosenClass(DecisionRule[Prediction]):
    @property
    def columns(self) -> list[str]:
        return [f"p_{name}" for name in self.ensemble.classes]

    def decide(self, output: np.ndarray, sample: PreprocessedSample, threshold: Thresholds | None) -> Prediction:
        classes, thresholds = self.ensemble.classes, self.thresholds(threshold)
        chosen = float(output[1]) >= thresholds[classes[1]] if thresholds else output.argmax()
        return Prediction(classes[int(chosen)], sample, dict(zip(classes, output.tolist(), strict=True)))

    def cells(self, found: Prediction) -> dict[str, Any]:
        return dict(zip(self.columns, found.probabilities.values(), strict=True))

    def check(self, threshold: Thresholds | None = None, masks: Path | None = None) -> None:
        _refuse_masks(masks)
        if threshold is not None and (count := len(self.ensemble.classes)) != 2:
            raise InputError(f"A threshold needs a model of two classes; this one has {count}.")
        self.thresholds(threshold)

    def thresholds(self, given: Thresholds | None = None) -> dict[str, float]:
        positive = self.ensemble.classes[1:] if len(self.ensemble.classes) == 2 else []
        return _by_name(self.ensemble.threshold, positive) | _by_name(given, positive)

    def describe(self) -> tuple[str, dict[str, Any]]:
        if (threshold := self.ensemble.threshold) is None:
            return "in the order of classes; predict the likeliest", {"threshold": None}
        return "in the order of classes; predict the second if it is at least the threshold", {"threshold": threshold}

    def score(self, logits: Tensor, index: int) -> Tensor:
        """Return the log-odds in the folds' mean probabilities.

        A probability saturates when the model is confident, and one logit includes an offset common to all classes.
        """
        classes = logits.log_softmax(dim=2).logsumexp(dim=0)
        return classes[:, index] - torch.cat([classes[:, :index], classes[:, index + 1 :]], dim=1).logsumexp(dim=1)


class _PresentLabels(DecisionRule[Findings]):
    @property
    def columns(self) -> list[str]:
        return [f"{part}_{name}" for part in ("prediction", "p") for name in self.ensemble.classes]

    def decide(self, output: np.ndarray, sample: PreprocessedSample, threshold: Thresholds | None) -> Findings:
        thresholds = self.thresholds(threshold)
        probabilities = dict(zip(thresholds, output.tolist(), strict=True))
        present = [name for name, least in thresholds.items() if probabilities[name] >= least]
        return Findings(";".join(present) or "none", sample, probabilities, present, thresholds)

    def cells(self, found: Findings) -> dict[str, Any]:
        calls = (int(name in found.present) for name in found.probabilities)
        return dict(zip(self.columns, (*calls, *found.probabilities.values()), strict=True))

    def check(self, threshold: Thresholds | None = None, masks: Path | None = None) -> None:
        _refuse_masks(masks)
        self.thresholds(threshold)

    def thresholds(self, given: Thresholds | None = None) -> dict[str, float]:
        names = self.ensemble.classes
        return _by_name(self.ensemble.threshold or _EVEN, names) | _by_name(given, names)

    def describe(self) -> tuple[str, dict[str, Any]]:
        meaning = "in the order of classes; each is present if it is at least its own threshold"
        return meaning, {"threshold": list(self.thresholds().values())}

    def explained(self, found: Findings) -> str:
        """Return the likeliest of the labels that are present, or else the likeliest of all."""
        return max(found.present or found.probabilities, key=found.probabilities.__getitem__)

    def score(self, logits: Tensor, index: int) -> Tensor:
        """Return the log-odds of the folds' mean probability."""
        return F.logsigmoid(logits[..., index]).logsumexp(dim=0) - F.logsigmoid(-logits[..., index]).logsumexp(dim=0)


class _Number(DecisionRule[Measurement]):
    output_name, no_prediction, is_two_sided = "prediction", math.nan, True

    @property
    def columns(self) -> list[str]:
        return []

    def decide(self, output: np.ndarray, sample: PreprocessedSample, threshold: Thresholds | None) -> Measurement:
        value = output.item()
        return Measurement(format(value, ".0f" if abs(value) >= 100 else ".3g"), sample, {}, value)

    def cells(self, found: Measurement) -> dict[str, Any]:
        return {"prediction": found.value}

    def check(self, threshold: Thresholds | None = None, masks: Path | None = None) -> None:
        _refuse_masks(masks)
        if threshold is not None:
            raise InputError(f"This model predicts a number, {self.ensemble.classes[0]}, so it has no threshold.")

    def describe(self) -> tuple[str, dict[str, Any]]:
        return f"{self.ensemble.classes[0]}, in the units of the training labels", {}

    def explained(self, found: Measurement) -> str:
        return self.ensemble.classes[0]

    def score(self, logits: Tensor, index: int) -> Tensor:
        return logits[..., index].mean(dim=0)

    def in_words(self, found: Measurement, name: str) -> str:
        return f"{name}, predicted as {found.label}"


_RULES: dict[type, type[DecisionRule[Any]]] = {
    Classes: _ChosenClass,
    MultiLabel: _PresentLabels,
    Continuous: _Number,
    Masks: MarkedArea,
}


def decision_rule(ensemble: Ensemble) -> DecisionRule[Any]:
    """Return the rule for an ensemble's kind of target."""
    return _RULES[type(ensemble.target)](ensemble)


def _by_name(threshold: Thresholds | None, names: list[str]) -> dict[str, float]:
    """Return checked thresholds by name. A single one holds for all of `names`."""
    if threshold is None:
        return {}
    named = dict(threshold) if isinstance(threshold, Mapping) else dict.fromkeys(names, threshold)
    for name, value in named.items():
        if name not in names:
            raise InputError(
                f"The model has no threshold for '{name}'.{did_you_mean(str(name), names)} "
                f"It has one for: {listing(names, 20)}."
            )
        if not 0 <= value <= 1:
            raise InputError(f"The threshold is a probability, from 0 to 1, not {value}.")
    return named


def _refuse_masks(masks: Path | None) -> None:
    if masks:
        raise InputError("This model judges whole images, so it has no masks. `retinalab explain` draws maps.")
