"""Fitting a reduction and a head together, and choosing among their settings by inner folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from retinalab.errors import InputError
from retinalab.inference.scoring import apply
from retinalab.methods.base import activated
from retinalab.models.covariates import ScaleCovariates, beside
from retinalab.models.fitted import FeatureSet, kind_of_labels, number_scale
from retinalab.models.heads.any_target import Head, fit_head
from retinalab.models.heads.reduction import Reduction
from retinalab.targets.base import Target, higher_is_better
from retinalab.targets.classes import Classes

TIE = 0.002  # in AUROC, or in standard deviations of a number; rounding alone moves a score by a good part of this


class Candidate(NamedTuple):
    """A head, with the settings that tell it from the other candidates."""

    head: Head
    choice: dict[str, Any]
    covariate_weight: float = 1.0


@dataclass(frozen=True)
class HeadInputs:
    """Makes a head's inputs from a `FeatureSet` whose features are the images', followed by any covariates.

    Attributes:
        reduction: What is done with the images' features. The covariates go round it, so that PCA cannot drop them.
        weights: A weight for each of the images' features.
        draws_features: Whether the head ignores scale, so that covariates are weighted by repeating them.
    """

    reduction: Reduction
    weights: np.ndarray
    draws_features: bool = False

    def fit(self, examples: FeatureSet, seed: int, covariate_weights: Sequence[float]) -> dict[float, nn.Module]:
        """Return the step for each weight: the covariates' total variance over that of the reduced features."""
        features, covariates = np.split(examples.features, [len(self.weights)], axis=1)
        reduction = self.reduction.fit(replace(examples, features=features), seed, self.weights)
        if not covariates.size:
            return dict.fromkeys(covariate_weights, reduction)
        scale, width = ScaleCovariates.fit(covariates), apply(reduction, features[:1]).shape[1]
        variances = {weight: weight * max(width / covariates.shape[1], 1) for weight in covariate_weights}
        return {
            weight: beside(reduction, scale, variance, max(round(variance), 1) if self.draws_features else 1)
            for weight, variance in variances.items()
        }


def transformed(examples: FeatureSet, step: nn.Module) -> FeatureSet:
    """Return the examples with a step applied to their features."""
    return replace(examples, features=apply(step, examples.features))


def out_of_fold(
    inputs: HeadInputs, candidates: list[Candidate], examples: FeatureSet, inner: np.ndarray, seed: int
) -> np.ndarray:
    """Return (candidates, held-out samples, outputs): a sample's outputs from a chain fitted without its patient.

    `inner` is (inner folds, samples), and says whether each inner fold holds a sample out.
    """
    logits = np.zeros((len(candidates), len(examples.labels), examples.n_classes), np.float32)
    covariate_weights = sorted({candidate.covariate_weight for candidate in candidates})
    for held_out in inner:
        training = examples.take(~held_out)
        if kind_of_labels(training.labels) is Classes and len(np.unique(training.labels)) < 2:
            raise InputError("A fitted head needs at least two training patients in each of two classes.")
        if not len(training.labels):
            raise InputError("A fitted head needs at least two training patients.")
        for weight, step in inputs.fit(training, seed, covariate_weights).items():
            reduced, unseen = transformed(training, step), apply(step, examples.features[held_out])
            for candidate, row in zip(candidates, logits, strict=True):
                if candidate.covariate_weight == weight:
                    row[held_out] = apply(fit_head(candidate.head, reduced, seed).module, unseen)
    return logits[:, inner.any(axis=0)]


def first_near_best(target: Target, labels: np.ndarray, logits: np.ndarray) -> int:
    """Return the first candidate whose main metric is within `TIE` of the best, from (candidates, samples, outputs).

    Scores are often level over a wide range of a penalty. The very best is then a matter of rounding.
    """
    scores = np.array([target.point_scores(labels, activated(target, each))[target.main_metric] for each in logits])
    merits = scores if higher_is_better(target.main_metric) else -scores / number_scale(labels)[1]
    merits = np.nan_to_num(merits, nan=-1e9)
    return int(np.argmax(merits >= merits.max() - TIE))
