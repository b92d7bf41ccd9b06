"""The scalar model output that every saliency method explains."""

from dataclasses import dataclass

import torch
from torch import Tensor

from retinalab.errors import InputError
from retinalab.inference.decisions import decision_rule
from retinalab.inference.ensemble import Ensemble

_MAX_BATCHED_PARAMETERS = 5_000_000  # larger models take one image's gradient at a time


class NoMeaning(InputError):
    """The method is not defined for this model."""


@dataclass(frozen=True)
class Score:
    """The log-odds of one class or label in the folds' mean probabilities, or the folds' mean number."""

    ensemble: Ensemble
    target: int

    def __call__(self, images: Tensor) -> Tensor:
        return self.of_logits(self.ensemble.logits(images))

    def of_logits(self, logits: Tensor) -> Tensor:
        """Reduce logits (folds, batch, classes) to the score (batch,)."""
        return decision_rule(self.ensemble).score(logits, self.target)

    def gradient(self, images: Tensor) -> Tensor:
        images = images.detach().requires_grad_()
        return torch.autograd.grad(self(images).sum(), images)[0]

    @property
    def batch_size(self) -> int:
        return 8 if sum(weights.numel() for weights in self.ensemble.parameters()) < _MAX_BATCHED_PARAMETERS else 1
