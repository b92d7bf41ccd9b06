"""Loss functions that torch does not have."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.settings import checked


class FocalLoss(nn.Module):
    """Focal loss (Lin et al. 2017): each sample's cross-entropy times (1 - p) ** gamma, with p its true class's.

    It takes logits (batch, classes) with class indices, or logits with a binary mask of the same shape.

    Args:
        gamma: The focusing parameter. With 0, this is cross-entropy.

    Attributes:
        weight, label_smoothing: As in `nn.CrossEntropyLoss`. They apply to classes only.
    """

    weight: Tensor | None

    @checked
    def __init__(self, *, gamma: NonNegativeFloat = 2.0) -> None:
        super().__init__()
        self.gamma, self.label_smoothing = gamma, 0.0
        self.register_buffer("weight", None)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits = logits.float()
        if logits.shape == targets.shape:
            losses = F.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")
            return (self._focus(losses) * losses).mean()
        losses = F.cross_entropy(logits, targets, self.weight, reduction="none", label_smoothing=self.label_smoothing)
        total = len(targets) if self.weight is None else self.weight[targets].sum()
        return (self._focus(F.cross_entropy(logits, targets, reduction="none")) * losses).sum() / total

    def _focus(self, cross_entropy: Tensor) -> Tensor:
        # Below a gamma of 1, the power has an infinite gradient at 0.
        return (-torch.expm1(-cross_entropy)).clamp(min=1e-12) ** self.gamma
