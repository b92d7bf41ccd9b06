"""Training a network by gradient descent, with a new LightningModule and Trainer in each fold."""

import math
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from retinalab.data.batches import Batches
from retinalab.data.loaders import FoldDataModule, FoldSets
from retinalab.data.patches import Patches
from retinalab.data.sample_table import SampleTable
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import Backend
from retinalab.inference.saved import check_savable
from retinalab.methods.base import Fit, FoldCost, Method, Row, TrainingFold, Unused
from retinalab.methods.callbacks import BestEpoch, History, ResumeCheckpoint, SeedEachEpoch
from retinalab.methods.compiling import is_worth_compiling
from retinalab.methods.label_modules import MODULES, LabelModule
from retinalab.methods.memory import training_memory
from retinalab.methods.modules import NetworkModule
from retinalab.methods.optimizer import OptimizerConfig
from retinalab.methods.warm_start import weights_from_run
from retinalab.models.kinds import is_built_in
from retinalab.models.network import Architecture, Model, Network
from retinalab.settings import Dropout, checked
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous

_DIVERGED = 10  # times the loss of guessing; a network that merely learns nothing stays near 1


class FineTune(Method):
    """The base of the methods that train a network.

    Args:
        name: The name in reports.
        network: The architecture, with its starting weights.
        loss: A module that takes logits and targets; by default the LightningModule's own.
        init: An earlier run, or one of its folds, to start from.
        monitor: The validation metric whose best epoch is kept. `auto` is the target's main metric, and None keeps
            the last epoch.
        patience: Stop after this many epochs without a better one. With no `monitor`, the loss decides.
        compile: Whether to use `torch.compile`; `auto` does where it pays.
        optimizer: The fields of `OptimizerConfig`.
    """

    @checked
    def __init__(
        self,
        *,
        name: str,
        network: Architecture,
        loss: nn.Module | None = None,
        init: Path | None = None,
        monitor: str | None = None,
        patience: PositiveInt | None = None,
        compile: Literal["auto"] | bool = "auto",
        **optimizer: Any,
    ) -> None:
        self.name, self.architecture, self.loss, self.optimizer = name, network, loss, OptimizerConfig(**optimizer)
        self.init = init.expanduser().absolute() if init else None
        self.monitor, self.patience, self.compile = monitor or ("loss" if patience else None), patience, compile
        self._inherited: dict[str, Tensor] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_inherited": None}  # another process reads the weights itself

    def module(self, network: Network, labels: np.ndarray, **common: Any) -> NetworkModule:
        """Make a fold's LightningModule, given the encoded labels of its training samples."""
        raise NotImplementedError

    def training_set(self, fold: TrainingFold) -> Batches | Patches:
        """Return the dataset that a fold's training batches are drawn from."""
        raise NotImplementedError

    def epoch_shape(self, samples: SampleTable, recipe: Recipe) -> tuple[int, int]:
        """Return about how many images an epoch has, and their side."""
        return len(samples) * 2 // 3, recipe.input_size

    def output_shape(self, network: Network) -> tuple[int, ...]:
        """Return the shape of the logits that the network must give for one image."""
        raise NotImplementedError

    def loss_example(self, outputs: int) -> tuple[Tensor, Tensor]:
        """Return logits and targets in the form that the loss is given."""
        raise NotImplementedError

    def for_data(self, samples: SampleTable) -> Self:
        method, known = super().for_data(samples), ("loss", *samples.target.epoch_metrics)
        method.monitor = samples.target.main_metric if self.monitor == "auto" else self.monitor
        if method.monitor not in (None, *known):
            raise InputError(
                f"model.monitor={self.monitor} is no score of {samples.target.needs}. Choose from: {listing(known)}."
            )
        return method

    def check(self, samples: SampleTable, recipe: Recipe) -> None:
        network = self._network(recipe, samples.target)
        if not is_built_in(network.spec):
            self._check_output(network)
            check_savable(Model(network, []), samples.target)
        self._check_loss(
            self.module(network, samples.labels, loss=self.loss, optimizer=self.optimizer), network.outputs
        )
        self.optimizer.build(network.body)

    def backend(self, offered: Backend, samples: SampleTable, recipe: Recipe) -> Backend:
        return offered.suited_to(self._untrained(recipe, samples.target))

    def fold_cost(self, samples: SampleTable, recipe: Recipe, batch_size: int, epochs: int) -> FoldCost:
        network, (images, side) = self._untrained(recipe, samples.target), self.epoch_shape(samples, recipe)
        return FoldCost(epochs * images * side**2, training_memory(network, batch_size * side**2))

    def logged_metrics(self) -> list[str]:
        return ["train_loss", "val_loss", *(f"val_{name}" for name in self.kind.epoch_metrics)]

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield Unused(r"trainer\.limit_(test|predict)_batches", "every test image is scored")

    def fit(self, fold: TrainingFold) -> Fit | None:
        torch.manual_seed(fold.seed)
        data, training_set, history = fold.data, self.training_set(fold), History(fold.index, fold.progress_line)
        network = self._network(data.images.recipe, data.samples.target)
        best = BestEpoch(history, self.monitor, self.patience)
        trainer = fold.new_trainer(
            callbacks=[SeedEachEpoch(fold.seed), history, best, ResumeCheckpoint(fold.checkpoint)]
        )
        compiled = self.compile
        if compiled == "auto":
            compiled = is_worth_compiling(trainer, len(training_set), data.loader.batch_size)
        labels = data.samples.labels[data.samples.first_rows(fold.train)]
        module = self.module(network, labels, loss=deepcopy(self.loss), optimizer=self.optimizer, compile=compiled)
        trainer.fit(
            module,
            FoldDataModule(FoldSets(data, training_set, fold.val, fold.val[:0], fold.seed)),
            ckpt_path=fold.checkpoint if fold.checkpoint.exists() else None,
            weights_only=True,
        )
        if not fold.is_global_zero:
            return None
        epoch = best.epoch or len(history.rows)
        notes = _divergence_notes(history.rows[epoch - 1], network.outputs) if history.rows else []
        return Fit(Model(network, [module.steps]), history.rows, {"epoch": epoch}, notes, fold.backend)

    def _network(self, recipe: Recipe, target: Target) -> Network:
        if not self.init:
            return Network(self.architecture, recipe, target.outputs)
        network = self._untrained(recipe, target)
        if self._inherited is None:
            self._inherited = weights_from_run(self.init, network, target)
        network.body.load_state_dict(network.body.state_dict() | self._inherited)
        return network

    def _untrained(self, recipe: Recipe, target: Target) -> Network:
        return Network(self.architecture.spec(), recipe, target.outputs)

    def _check_loss(self, module: NetworkModule, outputs: int) -> None:
        logits, targets = self.loss_example(outputs)
        try:
            value = module.loss(logits, targets)
        except (RuntimeError, ValueError, TypeError) as error:
            shapes = f"logits of shape {tuple(logits.shape)} and targets of shape {tuple(targets.shape)}"
            raise InputError(f"model.loss cannot take {shapes}: {error}") from error
        if value.ndim:
            raise InputError("model.loss cannot be used, as it must return one number for a batch.")

    def _check_output(self, network: Network) -> None:
        images, wanted = network.example(), (2, *self.output_shape(network))
        for mode in ("evaluation", "training"):
            try:
                with torch.no_grad():
                    output = network.train(mode == "training")(images)
            except RuntimeError as error:
                raise InputError(
                    f"{self.name} fails on a batch of shape {tuple(network.normalise(images).shape)}: {error}. "
                    "Check transforms.size and transforms.colour."
                ) from error
            if (found := tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__) != wanted:
                raise InputError(
                    f"For 2 images, {self.name} must return logits of shape {wanted}, but in {mode} mode it returns "
                    f"{found}."
                )


class FineTuneClassifier(FineTune):
    """Trains a network on whole images, and their classes, several labels or number.

    Args:
        class_weights: Whether to weight the loss by the inverse of each class's frequency in the fold.
        mixup: The alpha of MixUp; 0 turns it off.
        label_smoothing: Given to the loss.
        calibrate: Whether to calibrate the outputs on the validation set.
        common: The arguments of `FineTune`.
    """

    kind = Classes

    @checked
    def __init__(
        self,
        *,
        monitor: Literal["auto", "loss", "accuracy", "f1_macro", "auroc", "aupr", "mae", "rmse", "r2"] | None = None,
        class_weights: bool = False,
        mixup: NonNegativeFloat = 0.0,
        label_smoothing: Dropout = 0.0,
        calibrate: bool = True,
        **common: Any,
    ) -> None:
        super().__init__(monitor=monitor, **common)
        self.class_weights, self.mixup, self.label_smoothing = class_weights, mixup, label_smoothing
        self.calibrate = calibrate

    @property
    def kinds(self) -> tuple[type[Target], ...]:
        return tuple(MODULES)

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield from super().unused_settings(samples)
        if self.kind is Continuous:
            yield Unused(r"model\.(class_weights|label_smoothing)", "a number has no classes")

    def module(self, network: Network, labels: np.ndarray, **common: Any) -> LabelModule:
        make = MODULES[self.kind].for_labels
        return make(network, labels, self.class_weights, self.label_smoothing, mixup=self.mixup, **common)

    def training_set(self, fold: TrainingFold) -> Batches:
        return Batches.for_training(fold.data, fold.train, fold.augment, fold.seed)

    def output_shape(self, network: Network) -> tuple[int, ...]:
        return (network.outputs,)

    def loss_example(self, outputs: int) -> tuple[Tensor, Tensor]:
        return MODULES[self.kind].loss_example(outputs)


def _divergence_notes(chosen: Row, outputs: int) -> list[str]:
    """Return a note if the chosen epoch's training loss is finite, but far above that of guessing."""
    if chosen["train_loss"] < _DIVERGED * max(math.log(outputs), 1):
        return []
    return [
        f"Training diverged in at least one fold: its loss is over {_DIVERGED} times that of guessing "
        "(see history.csv), so the scores say nothing about this model. Lower model.lr."
    ]
