"""What the steps of a fitted chain have in common."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Fitted(nn.Module):
    """A step that is wholly described by the named arrays it was fitted to.

    Saved models rebuild it as `cls(**state_dict)`, so they depend on no other library's object layout.
    """

    def __init__(self, **arrays: Tensor | np.ndarray | float) -> None:
        super().__init__()
        for name, array in arrays.items():
            tensor = torch.as_tensor(array).detach()
            tensor = tensor.float() if tensor.is_floating_point() else tensor
            self.register_buffer(name, tensor.contiguous())


class Affine(Fitted):
    """`x @ weight + bias`, with weight of shape (inputs, outputs)."""

    weight: Tensor
    bias: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


@dataclass(frozen=True)
class FeatureSet:
    """What a step may learn from."""

    features: np.ndarray  # (samples, features), float32
    labels: np.ndarray  # class indices; a rare class may be absent from an inner fold
    patients: np.ndarray  # integer codes; whatever is held out is held out by patient
    n_classes: int
    cup_ratios: np.ndarray | None = None  # the graders' cup-to-disc ratios; NaN where there is none

    def take(self, rows: np.ndarray) -> "FeatureSet":
        ratios = None if self.cup_ratios is None else self.cup_ratios[rows]
        return FeatureSet(self.features[rows], self.labels[rows], self.patients[rows], self.n_classes, ratios)


@dataclass(frozen=True)
class HeadFit:
    module: nn.Module  # features to logits, (batch, n_classes)
    details: dict[str, Any] = field(default_factory=dict)  # plain numbers, for the report
    history: list[dict[str, float]] = field(default_factory=list)  # a row per iteration of a search
