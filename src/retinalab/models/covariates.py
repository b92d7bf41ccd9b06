"""The steps that scale and impute covariates, and put them beside what an image gave."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from retinalab.models.branches import Branches
from retinalab.models.fitted import Affine, Fitted


class ScaleCovariates(Fitted):
    """Standardises covariates, (samples, k). An unknown one, which is NaN, becomes the mean."""

    mean: Tensor
    gain: Tensor

    @classmethod
    def fit(cls, covariates: np.ndarray) -> Self:
        """Return the step for these training samples. A column that does not vary among them is ignored."""
        known = np.ma.masked_invalid(covariates.astype(float))
        varies = (known.max(axis=0) > known.min(axis=0)).filled(False)
        # A category's column gets the spread of an even split, or a rare one's few members would lie far out.
        is_category = ((known == 0) | (known == 1)).filled(True).all(axis=0)
        spread = np.where(is_category | ~varies, 0.5, known.std(axis=0).filled(1))
        return cls(mean=known.mean(axis=0).filled(0), gain=varies / spread)

    def forward(self, x: Tensor) -> Tensor:
        return (torch.where(x.isnan(), self.mean, x) - self.mean) * self.gain


def beside(steps: nn.Module, scale: ScaleCovariates, variance: float = 1.0, copies: int = 1) -> Branches:
    """Return a step that applies `steps` to the first columns, and `scale` to the covariates that follow them.

    Args:
        steps: What is done with the image's features or logits.
        scale: The covariates' scaling.
        variance: The variance that each covariate is given, summed over its copies.
        copies: How many times the covariates are repeated.
    """
    count = len(scale.mean)
    weight = np.tile(np.eye(count), copies) * np.sqrt(variance / copies)
    weighted = nn.Sequential(scale, Affine(weight=weight, bias=np.zeros(count * copies)))
    return Branches.of([(slice(-count), steps), (slice(-count, None), weighted)])
