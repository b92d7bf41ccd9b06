"""What the LightningModules that train a network have in common. They work in any Trainer."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric, Metric
from torchmetrics.utilities import dim_zero_cat

from retinalab.data.batches import Batch
from retinalab.errors import InputError
from retinalab.methods.compiling import forward_pass
from retinalab.methods.optimizer import OptimizerConfig
from retinalab.models.network import Normalise, Normalised, Steps, allows_channels_last, declared_normalisation
from retinalab.targets.base import Target


class UniqueSamples(Metric):
    """Collects a vector for each sample from all processes, and counts a sample that was repeated only once.

    Scores are computed from these by our own metrics, as torchmetrics gives an absent class an AUROC of 0.
    """

    values: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("values", [], dist_reduce_fx="cat")

    def update(self, rows: Tensor, values: Tensor) -> None:
        """Add `values`, (samples, width), for these rows of the sample table."""
        self.values.append(torch.column_stack([rows, values.float()]))

    def compute(self) -> Tensor:
        """Return (samples, width) on the CPU, in the order of the rows."""
        values = dim_zero_cat(self.values).cpu()
        return values[torch.from_numpy(np.unique(values[:, 0], return_index=True)[1]), 1:]


class NetworkModule(LightningModule):
    """The base of the modules that train a network on `Batch`es.

    After each epoch it logs `train_loss`, `val_loss`, and `val_` with each of its target's `epoch_metrics`.

    Args:
        network: Any module from images to logits. It gets them in 0..1, or by its `input_mean` and `input_std`.
        loss: A module that takes logits and targets.
        optimizer: The optimiser and its schedule.
        compile: Whether to train through `torch.compile`.

    Attributes:
        steps: What follows the network in the fitted model.
    """

    kind: ClassVar[type[Target]]

    def __init__(
        self, network: nn.Module, loss: nn.Module, optimizer: OptimizerConfig | None = None, compile: bool = False
    ) -> None:
        super().__init__()
        if not isinstance(network, Normalised):
            network = Normalised(Normalise(*declared_normalisation(network)), network)
        self.network, self.loss, self.optimizer_config = network, loss, optimizer or OptimizerConfig()
        self.optimizer_config.adapt(network.body)
        self._compiled, self.steps = compile, Steps()
        self.train_loss = MeanMetric(nan_strategy="disable")  # checking would wait for the GPU at each step
        self.scored = UniqueSamples()

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits of images in grey levels, (batch, channels, size, size)."""
        return self.network(images)

    def training_loss(self, batch: Batch) -> Tensor:
        """Return the loss of a training batch."""
        raise NotImplementedError

    def sample_values(self, batch: Batch) -> Tensor:
        """Return what `epoch_scores` needs to know of each sample, (batch, width)."""
        raise NotImplementedError

    def epoch_scores(self, values: Tensor) -> dict[str, Any]:
        """Return the loss and the metrics of all samples."""
        raise NotImplementedError

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.training_loss(batch)
        self.train_loss.update(loss.detach(), torch.ones_like(loss))
        if batch_idx == 0:  # Lightning keeps the metric itself, and reads it when the epoch ends
            self.log("train_loss", self.train_loss, on_step=False, on_epoch=True, prog_bar=True)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.scored.update(batch.rows[first_images(batch)], self.sample_values(batch))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.kind.activation(self(batch.images).float()[None])

    def on_fit_start(self) -> None:
        if not allows_channels_last(self.device):
            self.to(memory_format=torch.contiguous_format)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().load_state_dict(*arguments, **options)
        except RuntimeError as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"The network's layers have changed since its checkpoint was written: {reason}") from error

    def configure_optimizers(self) -> Any:
        # Under fp16 a fused optimiser unscales the gradients itself, too late for them to be clipped.
        late = self.trainer.precision == "16-mixed" and bool(self.trainer.gradient_clip_val)
        optimizer = self.optimizer_config.build(self.network.body, self.device.type in ("cpu", "cuda") and not late)
        scheduler = self.optimizer_config.scheduler(optimizer, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        # Lightning's own refuses a fused optimiser even under bf16, where nothing is scaled.
        if gradient_clip_val:
            by_value = gradient_clip_algorithm == "value"
            clip = torch.nn.utils.clip_grad_value_ if by_value else torch.nn.utils.clip_grad_norm_
            clip(self.network.parameters(), gradient_clip_val)

    @property
    def _forward(self) -> Callable[[nn.Module, Tensor], Tensor]:
        return forward_pass(self._compiled)

    def _log_scores(self, stage: str) -> None:
        scores = self.epoch_scores(self.scored.compute())
        self.scored.reset()
        names = ("loss", *self.kind.epoch_metrics)
        self.log_dict({f"{stage}_{name}": float(scores[name]) for name in names}, sync_dist=True, reduce_fx="max")


def first_images(batch: Batch) -> Tensor:
    """Return the place in a batch of each sample's first image. A sample's images are next to each other."""
    samples = torch.arange(len(batch.targets), device=batch.rows.device)
    return samples if batch.sample is None else torch.searchsorted(batch.sample, samples)
