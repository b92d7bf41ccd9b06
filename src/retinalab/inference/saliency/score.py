"""The scalar model output that every saliency method explains."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from retinalab.errors import InputError
from retinalab.inference.decisions import decision_rule
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage, PreprocessedSample, collate

_MAX_BATCHED_PARAMETERS = 5_000_000  # larger models take one image's gradient at a time


class NoMeaning(InputError):
    """The method is not defined for this model."""


@dataclass(frozen=True)
class Score:
    """The log-odds of one class or label in the folds' mean probabilities, or the folds' mean number.

    It is a function of one image. Each image in a batch stands for that one, with the rest of its sample held fixed.

    Attributes:
        ensemble: The model.
        target: The index of the class or label.
        others: For each of the ensemble's networks, its outputs for the patient's other images, (images, width).
        covariates: The sample's encoded covariates, (1, k).
    """

    ensemble: Ensemble
    target: int
    others: list[Tensor] | None = None
    covariates: Tensor | None = None

    @classmethod
    def within(cls, ensemble: Ensemble, target: int, sample: PreprocessedSample, sight: PreprocessedImage) -> Self:
        """Return the score as a function of `sight`, which is one of a sample's images."""
        rest = replace(sample, images=tuple(image for image in sample.images if image is not sight))
        images, _, covariates = collate([rest], next(ensemble.buffers()).device)
        with torch.no_grad():
            others = None if images is None else [network(images) for network in ensemble.networks]
        return cls(ensemble, target, others, covariates)

    def __call__(self, images: Tensor) -> Tensor:
        return self.of_outputs([network(images) for network in self.ensemble.networks])

    def of_outputs(self, outputs: list[Tensor]) -> Tensor:
        """Reduce the outputs of the ensemble's networks, each (batch, width), to the score (batch,)."""
        if self.others:  # a model averages its network's outputs over a patient's images
            pairs = zip(outputs, self.others, strict=True)
            outputs = [(own + rest.sum(dim=0)) / (len(rest) + 1) for own, rest in pairs]
        covariates = None if self.covariates is None else self.covariates.expand(len(outputs[0]), -1)
        return self.of_logits(self.ensemble.finish(outputs, None, covariates))

    def of_logits(self, logits: Tensor) -> Tensor:
        """Reduce logits (folds, batch, classes) to the score (batch,)."""
        return decision_rule(self.ensemble).score(logits, self.target)

    def gradient(self, images: Tensor) -> Tensor:
        images = images.detach().requires_grad_()
        return torch.autograd.grad(self(images).sum(), images)[0]

    @property
    def batch_size(self) -> int:
        return 8 if sum(weights.numel() for weights in self.ensemble.parameters()) < _MAX_BATCHED_PARAMETERS else 1
