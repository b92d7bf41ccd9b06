"""Training by gradient: the schedule, the history, early stopping and the checkpoint."""

import math
import time
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from pytorch_lightning import Trainer
from torch import Tensor
from torchmetrics import MeanMetric
from torchmetrics.utilities.distributed import gather_all_tensors

from retinalab.datasets.base import RetinaData, TrainingSet
from retinalab.errors import InputError
from retinalab.files import atomic
from retinalab.imaging.recipe import Recipe
from retinalab.methods.base import FoldJob, Row, Task, Unused
from retinalab.methods.compiling import forward_pass
from retinalab.methods.optimising import OptimizerConfig
from retinalab.models.network import Architecture, Network
from retinalab.settings import checked

_CHECKPOINT_SHARE = 0.05  # of the time, at most: a huge model with short epochs skips some checkpoints
_DIVERGED = 10  # times the loss of guessing; a network that merely learns nothing stays near 1


class GradientTask(Task):
    """A subclass's `validation_step` adds a matrix to `seen`, whose first column is the samples' rows."""

    network: Network
    history: list[Row]

    @checked
    def __init__(
        self,
        *,
        name: str,
        network: Architecture,
        monitor: str | None = None,
        patience: PositiveInt | None = None,
        compile: Literal["auto"] | bool = "auto",
        **optimising: Any,
    ) -> None:
        super().__init__(name)
        self.architecture, self.optimising = network, OptimizerConfig(**optimising)
        self.monitor, self.patience, self.compile_wish = monitor or ("loss" if patience else None), patience, compile
        self.training_loss = MeanMetric(nan_strategy="disable")  # checking would wait for the GPU at each step

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def training_set(self, job: FoldJob) -> TrainingSet:
        raise NotImplementedError

    def validation_scores(self, seen: Tensor) -> Row:
        """The epoch's scores, with `loss` among them, from what `validation_step` noted of each sample."""
        raise NotImplementedError

    def outputs(self, data: RetinaData) -> int:
        return len(data.samples.scheme.classes)

    def check(self, data: RetinaData, recipe: Recipe) -> None:
        body = Network(self.architecture, recipe, self.outputs(data)).body
        self.optimising.adapt(body)
        self.optimising.optimiser(body)

    def unused_settings(self, data: RetinaData) -> Iterator[Unused]:
        yield Unused(r"trainer\.limit_(test|predict)_batches", "every test image is scored")

    def fit(self, job: FoldJob) -> Trainer:
        """Train a fresh network, or go on from the checkpoint, and leave the chosen epoch's weights in it."""
        self.job, self.history = job, []
        self.best_epoch, self.best_weights = 0, dict[str, Tensor]()
        self.next_checkpoint = 0.0
        torch.manual_seed(job.seed)
        self.network = Network(self.architecture, job.data.images.recipe, self.outputs(job.data))
        self.train()
        self.optimising.adapt(self.network.body)
        job.data.start_fold(job.fold, self.training_set(job), job.seed, epoch=lambda: len(self.history))
        trainer = job.new_trainer()
        trainer.fit(self, job.data, ckpt_path=job.checkpoint if job.checkpoint.exists() else None, weights_only=True)
        if self.best_weights:
            self.network.load_state_dict(self.best_weights)
        return trainer

    @property
    def chosen_epoch(self) -> int:
        return self.best_epoch or len(self.history)

    def divergence_notes(self) -> list[str]:
        """Say so if the chosen epoch's training loss is finite, but far above that of guessing."""
        guessing = max(math.log(self.network.outputs), 1)
        if not self.history or self.history[self.chosen_epoch - 1]["train_loss"] < _DIVERGED * guessing:
            return []
        return [
            f"Training diverged in at least one fold: its loss is over {_DIVERGED} times that of guessing "
            "(see history.csv), so the scores say nothing about this model. Lower model.lr."
        ]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Under fp16 a fused optimiser unscales the gradients itself, too late for them to be clipped.
        late = self.trainer.precision == "16-mixed" and bool(self.trainer.gradient_clip_val)
        return self.optimising.optimiser(self.network.body, fused=self.device.type in ("cpu", "cuda") and not late)

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning's own refuses a fused optimiser even under bf16, where nothing is scaled.
        if gradient_clip_val:
            by_value = gradient_clip_algorithm == "value"
            clip = torch.nn.utils.clip_grad_value_ if by_value else torch.nn.utils.clip_grad_norm_
            clip(self.network.parameters(), gradient_clip_val)

    def on_train_start(self) -> None:
        images = round(len(self.job.data.training_set.labels) * self._epochs())
        self.forward_pass = forward_pass(self.compile_wish, self.device, images)

    def on_train_epoch_start(self) -> None:
        # Dropout and MixUp are then the same whether or not the run was interrupted.
        torch.manual_seed(np.random.default_rng([self.job.seed, len(self.history), self.global_rank]).integers(2**31))
        self.training_loss.reset()
        self.scores: Row = {}
        self.epoch_started, self.training_ended = time.perf_counter(), 0.0

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        done = len(self.history) + (batch_idx + 0.5) / self.trainer.num_training_batches
        self.optimising.set_rates(self.trainer.optimizers[0], done / self._epochs())

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.trainer.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # or Lightning would not validate an epoch that is cut short

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        loss = self.loss(batch)
        self.training_loss.update(loss.detach(), torch.ones_like(loss))
        return loss

    def on_validation_epoch_start(self) -> None:
        self.seen: list[Tensor] = []
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        self.training_ended = time.perf_counter()

    def on_validation_epoch_end(self) -> None:
        seen = torch.cat(self.seen).to(self.device)
        seen = (torch.cat(gather_all_tensors(seen)) if self.trainer.world_size > 1 else seen).cpu()
        once = np.unique(seen[:, 0], return_index=True)[1]
        self.scores = self.validation_scores(seen[once, 1:])  # a sanity pass's are dropped when the first epoch starts

    def on_train_epoch_end(self) -> None:
        row = {"epoch": len(self.history) + 1, "train_loss": float(self.training_loss.compute())}
        row |= {f"val_{name}": float(value) for name, value in self.scores.items()}
        row["lr"] = max(group["lr"] for group in self.trainer.optimizers[0].param_groups)
        row["train_seconds"] = (self.training_ended or time.perf_counter()) - self.epoch_started
        self.history.append(row)
        self.job.log(row)
        if self.monitor and self.scores:
            if not self.best_epoch or self._merit(row) > self._merit(self.history[self.best_epoch - 1]):
                self.best_epoch = len(self.history)
                self.best_weights = {k: v.to("cpu", copy=True) for k, v in self.network.state_dict().items()}
            if self.patience and len(self.history) - self.best_epoch >= self.patience:
                self.trainer.should_stop = True
        if not math.isfinite(row["train_loss"]):
            raise InputError(
                f"Training diverged in epoch {row['epoch']} of fold {self.job.fold.index}. Lower model.lr."
            )
        if not self.trainer.should_stop and len(self.history) != self.trainer.max_epochs:
            self._save_checkpoint()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = (self.history, self.best_epoch, self.best_weights)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.best_epoch, self.best_weights = checkpoint["progress"]

    def _epochs(self) -> float:
        """The length of the training in epochs, by whichever of max_epochs and max_steps ends it first."""
        trainer = self.trainer
        epochs, batches = float(trainer.max_epochs or 1), trainer.num_training_batches
        if trainer.max_steps < 1:
            return epochs
        whole, steps = divmod(trainer.max_steps, math.ceil(batches / trainer.accumulate_grad_batches))
        return min(epochs, whole + steps * trainer.accumulate_grad_batches / batches)

    def _merit(self, row: Row) -> tuple[float, float]:
        """Ties, and scores that a small validation set leaves undefined, are settled by the loss."""
        score = row[f"val_{self.monitor}"]
        return (score if self.monitor != "loss" and math.isfinite(score) else 0.0), -row["val_loss"]

    def _save_checkpoint(self) -> None:
        started = time.perf_counter()
        if not self.trainer.strategy.broadcast(started >= self.next_checkpoint):
            return
        if self.trainer.is_global_zero:
            with atomic(self.job.checkpoint) as scratch:
                self.trainer.save_checkpoint(scratch, weights_only=False)
        else:
            self.trainer.save_checkpoint(self.job.checkpoint, weights_only=False)  # takes part, writes nothing
        self.next_checkpoint = started + (time.perf_counter() - started) / _CHECKPOINT_SHARE
