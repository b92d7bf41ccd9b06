"""The number that every method explains."""

from dataclasses import dataclass

import torch
from torch import Tensor

from retinalab.errors import InputError
from retinalab.inference.ensemble import Ensemble

_SMALL = 5_000_000  # parameters, up to which several images' gradients are taken at once


class NoMeaning(InputError):
    """The method is not defined for this model."""


@dataclass(frozen=True)
class Score:
    """The log-odds of one class in the folds' mean probabilities.

    A probability has no gradient left when the model is sure, and a lone logit moves with what all classes share.
    """

    ensemble: Ensemble
    target: int

    def __call__(self, images: Tensor) -> Tensor:
        return self.of_logits(self.ensemble.logits(images))

    def of_logits(self, logits: Tensor) -> Tensor:
        """From (folds, batch, classes) to (batch,)."""
        classes = logits.log_softmax(dim=2).logsumexp(dim=0)
        others = torch.cat([classes[:, : self.target], classes[:, self.target + 1 :]], dim=1)
        return classes[:, self.target] - others.logsumexp(dim=1)

    def gradient(self, images: Tensor) -> Tensor:
        images = images.detach().requires_grad_()
        return torch.autograd.grad(self(images).sum(), images)[0]

    @property
    def batch_size(self) -> int:
        return 8 if sum(weights.numel() for weights in self.ensemble.parameters()) < _SMALL else 1
