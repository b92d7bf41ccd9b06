"""What the steps of a fitted chain have in common."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel


class Fitted(nn.Module):
    """A step that is wholly described by the named arrays it was fitted to.

    Saved models rebuild it as `cls(**state_dict)`, so they depend on no other library's object layout.

    Attributes:
        why_no_gradient: Why saliency maps cannot pass through it, if they cannot.
        why_no_export: Why it cannot be written as ONNX, if it cannot.
    """

    why_no_gradient = why_no_export = ""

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


class Decision(Fitted):
    """Moves a segmenter's logits so that each structure's `threshold` lies at 0.

    For a model of one lesion, an image counts as positive when more than `least_area` of its field of view is marked.
    """

    threshold: Tensor
    least_area: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return x - self.threshold.reshape(-1, 1, 1)


@dataclass(frozen=True)
class FeatureSet:
    """The samples that a step is fitted to.

    Attributes:
        features: (samples, features) float32.
        labels: Class indices, float numbers, or (samples, labels) with NaN where unknown. A rare class may be absent
            from an inner fold.
        patients: Integer codes. Whatever is held out must be held out by patient.
        n_classes: The number of classes or labels in the whole dataset; 1 for a number.
        columns: The dataset's own columns that the head asked for, as numbers, with NaN where unknown.
    """

    features: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    n_classes: int
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def is_number(self) -> bool:
        """Whether the label is a number."""
        return kind_of_labels(self.labels) is Continuous

    @property
    def targets(self) -> np.ndarray:
        """The labels as (samples, n_classes) floats, to fit by least squares. Classes are one-hot."""
        if kind_of_labels(self.labels) is Classes:
            return np.eye(self.n_classes)[self.labels]
        return self.labels.reshape(len(self.labels), -1).astype(float)

    def take(self, rows: np.ndarray) -> FeatureSet:
        """Return only these rows."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return FeatureSet(self.features[rows], self.labels[rows], self.patients[rows], self.n_classes, columns)


@dataclass(frozen=True)
class HeadFit:
    """A fitted head.

    Attributes:
        module: From features to logits, (batch, n_classes).
        details: Plain numbers for the report.
        history: A row for each iteration of a search.
    """

    module: nn.Module
    details: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)


def kind_of_labels(labels: np.ndarray) -> type[Target]:
    """Return the kind of target that encodes its labels in this form."""
    return MultiLabel if labels.ndim == 2 else Continuous if labels.dtype.kind == "f" else Classes


def number_scale(numbers: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation to standardise by. Numbers that are all equal are only centred."""
    return float(numbers.mean(dtype=float)), float(numbers.std(dtype=float)) if np.ptp(numbers) else 1.0
