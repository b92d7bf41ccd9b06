"""Loss functions that torch does not have."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.settings import checked

_CERTAINLY_ABSENT = -40.0  # a logit that costs nothing where the target is 0


def usual_loss() -> None:
    """Stand in a config for the loss that suits the kind of target, which each LightningModule has by default."""


class KnownCellsLoss(nn.Module):
    """Applies a loss to several labels, (batch, labels), and leaves out the cells whose target is NaN.

    Args:
        loss: A module that averages over all cells, such as `nn.BCEWithLogitsLoss`.
        label_smoothing: The fraction by which the targets are moved towards one half.
    """

    def __init__(self, loss: nn.Module, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.loss, self.label_smoothing = loss, label_smoothing

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        # Unknown cells are made right and not removed, so that a weight for each label still finds its column.
        known, smoothed = ~targets.isnan(), targets + self.label_smoothing * (0.5 - targets)
        mean = self.loss(logits.where(known, _CERTAINLY_ABSENT), smoothed.where(known, 0.0))
        return mean * known.numel() / known.sum().clamp(min=1)


class FocalLoss(nn.Module):
    """Focal loss (Lin et al. 2017): each sample's cross-entropy times (1 - p) ** gamma, with p its true class's.

    It takes logits (batch, classes) with class indices, or logits with binary targets of the same shape.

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
