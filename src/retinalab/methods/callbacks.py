"""The callbacks that every fold of a network has. They come after the user's own."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from torch import Tensor
from tqdm import tqdm

from retinalab.errors import InputError
from retinalab.files import atomic
from retinalab.methods.base import Row
from retinalab.targets.base import higher_is_better

_CHECKPOINT_SHARE = 0.05  # of the time, at most: a huge model with short epochs skips some checkpoints


class SeedEachEpoch(Callback):
    """Seeds torch by the epoch and the rank, so that dropout and MixUp are the same after a run is resumed."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        random = np.random.default_rng([self.seed, trainer.current_epoch, trainer.global_rank])
        torch.manual_seed(random.integers(2**31))


class History(Callback):
    """Keeps a row for each epoch with all that was logged, shows the progress, and stops a diverged training."""

    def __init__(self, fold: int, line: int = 0) -> None:
        self.fold, self.line, self.rows = fold, line, list[Row]()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        hidden = None if trainer.is_global_zero and not trainer.progress_bar_callback else True
        title = f"Fold {self.fold}"
        self._bar = tqdm(None, title, trainer.max_epochs, False, unit="epoch", disable=hidden, position=self.line)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started, self._validation_started = time.perf_counter(), 0.0

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self._lr = max(group["lr"] for group in trainer.optimizers[0].param_groups)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # or Lightning would not validate an epoch that is cut short

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if pl_module.device.type == "cuda":
            torch.cuda.synchronize(pl_module.device)
        self._validation_started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        timing = {"lr": self._lr, "train_seconds": (self._validation_started or time.perf_counter()) - self._started}
        pl_module.log_dict(timing, sync_dist=True, reduce_fx="max")
        logged = {name: float(value) for name, value in trainer.callback_metrics.items()}
        # Lightning keeps an earlier epoch's validation scores.
        fresh = {name: value for name, value in logged.items() if self._validation_started or "val_" not in name}
        self.rows.append(row := {"epoch": len(self.rows) + 1, "train_loss": logged["train_loss"], **fresh, **timing})
        self._bar.set_postfix({name: f"{row[name]:.3f}" for name in ("train_loss", "val_loss") if name in row}, False)
        self._bar.update(len(self.rows) - self._bar.n)
        if not math.isfinite(row["train_loss"]):
            raise InputError(f"Training diverged in epoch {row['epoch']} of fold {self.fold}. Lower model.lr.")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.close()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]


class BestEpoch(Callback):
    """Restores the best epoch's weights when training ends, and stops after `patience` epochs without a better one.

    Unlike Lightning's own callbacks, it settles ties and undefined scores by the loss. A small validation set
    has many of both.

    Attributes:
        epoch: The best epoch so far, from 1; 0 before the first validation.
    """

    def __init__(self, history: History, metric: str | None, patience: int | None) -> None:
        self.history, self.metric, self.patience = history, f"val_{metric}" if metric else "", patience
        self.epoch, self._weights = 0, dict[str, Tensor]()

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.metric:  # now, as a callback that averages weights swaps them in only for the validation
            self._validated = {name: tensor.to("cpu", copy=True) for name, tensor in pl_module.state_dict().items()}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        rows = self.history.rows
        if self.metric not in rows[-1]:
            return
        if not self.epoch or self._merit(rows[-1]) > self._merit(rows[self.epoch - 1]):
            self.epoch, self._weights = len(rows), self._validated
        if self.patience and len(rows) - self.epoch >= self.patience:
            trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._weights:
            pl_module.load_state_dict(self._weights)

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "weights": self._weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epoch, self._weights = state_dict["epoch"], state_dict["weights"]

    def _merit(self, row: Row) -> tuple[float, float]:
        score = row[self.metric] * (1 if higher_is_better(self.metric) else -1)
        return score if math.isfinite(score) else -math.inf, -row["val_loss"]


class ResumeCheckpoint(Checkpoint):
    """Writes the checkpoint that `retinalab resume` goes on from, after each epoch but the last."""

    def __init__(self, path: Path) -> None:
        self.path, self._next = path, 0.0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        started = time.perf_counter()
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if is_last or not trainer.strategy.broadcast(started >= self._next):
            return
        if trainer.is_global_zero:
            with atomic(self.path) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
        else:
            trainer.save_checkpoint(self.path, weights_only=False)  # takes part, and writes nothing
        self._next = started + (time.perf_counter() - started) / _CHECKPOINT_SHARE
