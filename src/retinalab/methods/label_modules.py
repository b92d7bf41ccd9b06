"""The LightningModules for labels of whole images or patients: classes, several labels, and a number."""

from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from retinalab.data.batches import Batch
from retinalab.errors import InputError
from retinalab.methods.base import activated
from retinalab.methods.losses import FocalLoss, KnownCellsLoss
from retinalab.methods.modules import NetworkModule, first_images
from retinalab.models.fitted import Affine, number_scale
from retinalab.models.network import mean_by_sample
from retinalab.targets.class_metrics import point_scores
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_metrics import label_point_scores
from retinalab.targets.multilabel import MultiLabel
from retinalab.targets.number_metrics import number_point_scores

_FOR_CLASSES = (nn.CrossEntropyLoss, nn.NLLLoss)


class LabelModule(NetworkModule):
    """The base of the modules whose network returns (batch, outputs). A patient's logits are their images' mean.

    Args:
        mixup: The alpha of MixUp; 0 turns it off.
        common: The arguments of `NetworkModule`.

    Attributes:
        wrong_losses: Losses that may accept its targets, but mean something else by them.
    """

    wrong_losses: ClassVar[tuple[type, ...]] = ()
    validation_loss: nn.Module

    def __init__(self, network: nn.Module, loss: nn.Module, *, mixup: float = 0.0, **common: Any) -> None:
        if wrong := [type(each).__name__ for each in loss.modules() if isinstance(each, self.wrong_losses)]:
            raise InputError(f"{wrong[0]} is no loss for {self.kind.needs}. Leave out model.loss, or choose another.")
        super().__init__(network, loss, **common)
        self.mixup = mixup

    @classmethod
    def for_labels(
        cls, network: Any, labels: np.ndarray, class_weights: bool, label_smoothing: float, **common: Any
    ) -> Self:
        """Return the module for these encoded training labels. It ignores a setting that they have no use for."""
        raise NotImplementedError

    @staticmethod
    def loss_example(outputs: int) -> tuple[Tensor, Tensor]:
        """Return logits and targets in the form that the loss is given."""
        raise NotImplementedError

    def loss_inputs(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return what the loss is given for a batch's logits and encoded labels."""
        return logits, targets

    def label_scores(self, targets: Tensor, logits: Tensor) -> dict[str, Any]:
        """Return the validation loss and the metrics, from all samples' labels as (samples, 1 or labels) floats."""
        raise NotImplementedError

    def training_loss(self, batch: Batch) -> Tensor:
        if not self.mixup:
            return self._loss(batch.images, batch.sample, batch.targets)[0]
        weight = float(torch.distributions.Beta(self.mixup, self.mixup).sample())
        images = batch.images.float()
        mixed = torch.lerp(images[_partners(batch)], images, weight)
        others, own = self._loss(mixed, batch.sample, batch.targets.roll(1, 0), batch.targets)
        return torch.lerp(others, own, weight)

    def sample_values(self, batch: Batch) -> Tensor:
        logits = mean_by_sample(self(batch.images).float(), batch.sample)
        self._width = logits.shape[1]
        return torch.column_stack([batch.targets, logits])

    def epoch_scores(self, values: Tensor) -> dict[str, Any]:
        return self.label_scores(values[:, : -self._width], values[:, -self._width :])

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.kind.activation(self.steps(mean_by_sample(self(batch.images).float(), batch.sample))[None])

    def _loss(self, images: Tensor, sample: Tensor | None, *targets: Tensor) -> list[Tensor]:
        logits = mean_by_sample(self._forward(self.network, images).float(), sample)
        return [self.loss(*self.loss_inputs(logits, each)) for each in targets]

    def _validation_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.validation_loss(*self.loss_inputs(logits.to(self.device), targets.to(self.device)))


class ClassificationModule(LabelModule):
    """Trains a network that returns (batch, classes).

    Args:
        loss: By default cross-entropy. The validation loss is the same, without label smoothing.
        class_weights: A weight for each class, given to the loss.
        label_smoothing: Given to the loss.
        common: The arguments of `LabelModule`.
    """

    kind = Classes

    def __init__(
        self,
        network: nn.Module,
        loss: nn.Module | None = None,
        *,
        class_weights: Tensor | None = None,
        label_smoothing: float = 0.0,
        **common: Any,
    ) -> None:
        loss = _with_setting(loss or nn.CrossEntropyLoss(), "weight", class_weights, "model.class_weights=false")
        smoothed = _with_setting(loss, "label_smoothing", label_smoothing or None, "model.label_smoothing=0")
        super().__init__(network, smoothed, **common)
        self.validation_loss = loss

    @classmethod
    def for_labels(
        cls, network: Any, labels: np.ndarray, class_weights: bool, label_smoothing: float, **common: Any
    ) -> Self:
        counts = np.bincount(labels, minlength=network.outputs)
        weights = torch.tensor(np.where(counts > 0, counts.max() / counts.clip(1), 1), dtype=torch.float32)
        return cls(network, class_weights=weights if class_weights else None, label_smoothing=label_smoothing, **common)

    @staticmethod
    def loss_example(outputs: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(outputs + 1, outputs), torch.zeros(outputs + 1, dtype=torch.int64)

    def label_scores(self, targets: Tensor, logits: Tensor) -> dict[str, Any]:
        labels = targets[:, 0].long()
        scores = point_scores(labels.numpy(), activated(Classes, logits.numpy()))
        return scores | {"loss": self._validation_loss(logits, labels)}


class MultiLabelModule(LabelModule):
    """Trains a network that returns (batch, labels). Cells that are NaN are unknown, and are left out of the loss.

    Args:
        loss: Takes logits and float targets, both (batch, labels). By default binary cross-entropy. The validation
            loss is the same, without label smoothing.
        class_weights: For each label, the weight of its positives, given to the loss as `pos_weight`.
        label_smoothing: The fraction by which the targets are moved towards one half.
        common: The arguments of `LabelModule`.
    """

    kind = MultiLabel
    wrong_losses = _FOR_CLASSES

    def __init__(
        self,
        network: nn.Module,
        loss: nn.Module | None = None,
        *,
        class_weights: Tensor | None = None,
        label_smoothing: float = 0.0,
        **common: Any,
    ) -> None:
        loss = _with_setting(loss or nn.BCEWithLogitsLoss(), "pos_weight", class_weights, "model.class_weights=false")
        super().__init__(network, KnownCellsLoss(loss, label_smoothing), **common)
        self.validation_loss = KnownCellsLoss(loss)

    @classmethod
    def for_labels(
        cls, network: Any, labels: np.ndarray, class_weights: bool, label_smoothing: float, **common: Any
    ) -> Self:
        positives, negatives = (labels == 1).sum(axis=0), (labels == 0).sum(axis=0)
        weights = torch.tensor(np.where(positives * negatives, negatives / positives.clip(1), 1), dtype=torch.float32)
        return cls(network, class_weights=weights if class_weights else None, label_smoothing=label_smoothing, **common)

    @staticmethod
    def loss_example(outputs: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(outputs + 1, outputs), torch.zeros(outputs + 1, outputs)

    def label_scores(self, targets: Tensor, logits: Tensor) -> dict[str, Any]:
        scores = label_point_scores(targets.numpy(), activated(MultiLabel, logits.numpy()))
        return scores | {"loss": self._validation_loss(logits, targets)}


class RegressionModule(LabelModule):
    """Trains a network that returns (batch, 1) on a standardised number. Scores and predictions are in its own units.

    Args:
        loss: Takes predictions and targets, both standardised and (batch,). By default the Huber loss, which is
            quadratic within one standard deviation and lets no mistyped label dominate.
        mean, std: Those of the training labels.
        common: The arguments of `LabelModule`.
    """

    kind = Continuous
    wrong_losses = (*_FOR_CLASSES, nn.BCEWithLogitsLoss, nn.BCELoss, FocalLoss)

    def __init__(
        self, network: nn.Module, loss: nn.Module | None = None, *, mean: float = 0.0, std: float = 1.0, **common: Any
    ) -> None:
        super().__init__(network, loss or nn.HuberLoss(), **common)
        self.validation_loss, self.mean, self.std = self.loss, mean, std
        self.steps.append(Affine(weight=np.array([[std]], float), bias=np.array([mean], float)))

    @classmethod
    def for_labels(
        cls, network: Any, labels: np.ndarray, class_weights: bool, label_smoothing: float, **common: Any
    ) -> Self:
        mean, std = number_scale(labels)
        return cls(network, mean=mean, std=std, **common)

    @staticmethod
    def loss_example(outputs: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(2), torch.zeros(2)

    def loss_inputs(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return logits[:, 0], (targets - self.mean) / self.std

    def label_scores(self, targets: Tensor, logits: Tensor) -> dict[str, Any]:
        scores = number_point_scores(targets[:, 0].numpy(), logits[:, 0].double().numpy() * self.std + self.mean)
        return scores | {"loss": self._validation_loss(logits, targets[:, 0])}


MODULES: dict[type, type[LabelModule]] = {
    module.kind: module for module in (ClassificationModule, MultiLabelModule, RegressionModule)
}


def _partners(batch: Batch) -> Tensor:
    """Return for each image the place of an image of the sample before its own. Samples are in random order."""
    places = torch.arange(len(batch.images), device=batch.images.device)
    if batch.sample is None:
        return places.roll(1)
    first, counts = first_images(batch), batch.sample.bincount()
    return first[batch.sample - 1] + (places - first[batch.sample]) % counts[batch.sample - 1]


def _with_setting(loss: nn.Module, name: str, value: Any, without: str) -> nn.Module:
    if value is None:
        return loss
    if not hasattr(loss, name):
        raise InputError(f"The loss {type(loss).__name__} has no `{name}`. Set {without}, or choose another loss.")
    setattr(loss := deepcopy(loss), name, value)
    return loss
