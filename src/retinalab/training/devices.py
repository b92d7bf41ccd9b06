"""Lightning's Trainer from the user's settings, with the device and precision chosen where they are not given."""

import inspect
import io
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import (
    Checkpoint,
    EarlyStopping,
    ModelCheckpoint,
    ModelSummary,
    ProgressBar,
    StochasticWeightAveraging,
)
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import TorchSyncBatchNorm
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.strategies import ParallelStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import nn

from retinalab.errors import InputError, did_you_mean, listing
from retinalab.inference.arithmetic import set_tf32
from retinalab.inference.backend import AUTO, EXACT, Backend, checked_precision
from retinalab.inference.devices import gpu_problem, in_sweep_worker, sweep_slot
from retinalab.methods.base import Method, Unused
from retinalab.run_files import reading
from retinalab.settings import checked
from retinalab.targets.base import higher_is_better
from retinalab.training.distributed import World

# The run sets these itself. The first four follow from the `logger` and `callbacks` groups.
_OURS = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary", "use_distributed_sampler")
_MAY_BE_CUDA = ("auto", "gpu", "cuda")


class _WrittenInPlace(TorchCheckpointIO):
    """Writes checkpoints directly. Lightning would stage them in the temporary folder, which is often small."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # writing by itself, torch hides that the disk is full
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        with reading(Path(path)):
            try:
                return super().load_checkpoint(path, *arguments, **options)
            except Exception as error:  # torch raises many types
                raise ValueError("it is no whole checkpoint") from error


class _TimmSyncBatchNorm(TorchSyncBatchNorm):
    """Synchronised batch norm that keeps the activation which timm puts inside some norm layers."""

    def apply(self, model: nn.Module) -> nn.Module:
        from timm.layers import convert_sync_batchnorm

        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        # Lightning's own would drop the activations. In evaluation mode these layers are ordinary batch norms.
        return model


class TrainerFactory:
    """Makes a new Trainer for each fold.

    Args:
        callbacks: The user's callbacks, by name or in a list. Each fold gets fresh copies.
        parallel_folds: How many folds are fitted at a time, or `auto` for whatever is fastest.
        arguments: Any other arguments of Lightning's Trainer.
    """

    @checked
    def __init__(
        self,
        *,
        max_epochs: PositiveInt,
        accumulate_grad_batches: PositiveInt = 1,
        gradient_clip_val: NonNegativeFloat | None = None,
        callbacks: dict[str, Any] | list[Any] | None = None,
        precision: str | int = AUTO,
        parallel_folds: Literal["auto"] | PositiveInt = "auto",
        **arguments: Any,
    ) -> None:
        known = inspect.signature(Trainer).parameters
        for name in arguments:
            if name not in known:
                raise InputError(f"trainer.{name} is no argument of Lightning's Trainer.{did_you_mean(name, known)}")
            if name in _OURS:
                raise InputError(f"trainer.{name} is set by retinalab itself. Leave it out.")
        try:
            self.precision = checked_precision(precision)
        except InputError as error:
            raise InputError(f"The trainer's settings cannot work: trainer.{error}") from None
        for name in ("max_steps", "limit_train_batches"):
            if arguments.get(name) == 0:
                raise InputError(f"trainer.{name}=0 would train nothing. Raise it, or leave it out.")
        self.callbacks, self.parallel_folds, self.max_epochs = _listed_callbacks(callbacks), parallel_folds, max_epochs
        self.arguments = arguments | {
            "max_epochs": max_epochs,
            "accumulate_grad_batches": accumulate_grad_batches,
            "gradient_clip_val": gradient_clip_val,
        }

    def with_callbacks(self, callbacks: Any) -> TrainerFactory:
        """Return a factory with these callbacks too."""
        factory = copy(self)
        factory.callbacks = self.callbacks + _listed_callbacks(callbacks)
        return factory

    def backend(self, world: World) -> Backend:
        """Return this process's device, in the precision that the settings ask for.

        Raises:
            InputError: If the machine has a GPU that cannot be used, and the CPU was not asked for.
        """
        # Only this process's own GPU is tried, as the others may be full or someone else's.
        device = self.new(world).strategy.root_device if torch.cuda.is_available() else None
        index = device.index if device else None
        if self.arguments.get("accelerator", "auto") in _MAY_BE_CUDA and (problem := gpu_problem(index)):
            raise InputError(f"{problem} To train on the CPU all the same, add trainer.accelerator=cpu.")
        return Backend.on(device or self.new(world).strategy.root_device, self.precision)

    def placed(self, backend: Backend, number: int | None = None) -> TrainerFactory:
        """Return the factory for one process of a run with this backend. Parallel folds' processes have a `number`."""
        factory = copy(self)
        factory.precision = EXACT if backend.exact else AUTO if backend.precision == EXACT else backend.precision
        if number is not None and backend.device.type == "cuda" and self.arguments.get("devices", 1) == 1:
            factory.arguments = self.arguments | {"devices": [number % torch.cuda.device_count()]}
        return factory

    def fold_processes(self, processes: int) -> int | None:
        """Return how many folds to fit at a time where each takes so many processes, or None for the fastest."""
        if self.parallel_folds == "auto":
            # A user's own callback may expect to run in the caller's process.
            is_free = self.arguments.get("devices", 1) == 1 and not self._has_own_callbacks() and not in_sweep_worker()
            return None if processes == 1 and is_free else 1
        if self.parallel_folds > 1 and processes > 1:
            raise InputError(
                f"trainer.parallel_folds={self.parallel_folds} gives each fold one device, but {processes} processes "
                "are to share each fold. Leave it out, or leave out trainer.devices and torchrun or srun."
            )
        return self.parallel_folds

    def processes(self) -> int:
        """Return how many processes the settings ask for on this machine."""
        trainer = self.new(World())
        if trainer.num_nodes > 1:
            raise InputError("For several nodes, start the command with torchrun or srun; trainer.num_nodes follows.")
        return trainer.num_devices

    def unused_settings(self, processes: int) -> Iterator[Unused]:
        """Yield the Trainer's arguments that have no effect on any model, in a run with so many processes."""
        yield Unused(r"trainer\.default_root_dir", "each fold writes to its own folder")
        if processes == 1:
            yield Unused(r"trainer\.sync_batchnorm", "there is only one process")

    def check_callbacks(self, method: Method) -> None:
        """Refuse a callback that monitors an unknown metric or in the wrong direction, or would be overruled."""
        logged = method.logged_metrics()
        for callback in self.callbacks if logged else ():
            if isinstance(callback, StochasticWeightAveraging) and method.monitor:
                raise InputError(
                    "StochasticWeightAveraging averages when training ends, and the best epoch would replace that. "
                    "Add model.monitor=null model.patience=null."
                )
            if not isinstance(callback, EarlyStopping | ModelCheckpoint) or not (metric := callback.monitor):
                continue
            name, mode = type(callback).__name__, "max" if higher_is_better(metric) else "min"
            if metric in logged and callback.mode != mode:
                raise InputError(f"{name} monitors {metric} with mode={callback.mode}. Give it mode={mode}.")
            if metric not in (*logged, "epoch", "step") and not self._has_own_callbacks():
                raise InputError(f"{name} monitors {metric}, which is not logged. Choose from: {listing(logged)}.")

    def for_fold(
        self, world: World, folder: Path, logger: Logger, callbacks: Sequence[Callback] = (), **overrides: Any
    ) -> Trainer:
        """Make a Trainer with copies of the user's callbacks, followed by a method's own."""
        theirs = deepcopy(self.callbacks)
        for callback in theirs:
            if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
                callback.dirpath = str(folder / "checkpoints")  # a Path would make the checkpoint unreadable
        return self.new(world, callbacks=[*theirs, *callbacks], logger=logger, default_root_dir=folder, **overrides)

    def new(self, world: World, callbacks: Sequence[Callback] = (), **overrides: Any) -> Trainer:
        """Make a Trainer with only these callbacks. `overrides` replace the user's settings."""
        arguments = {"num_sanity_val_steps": 0, "logger": False, **self.arguments, **overrides}
        arguments["callbacks"] = list(callbacks)
        for switch, cls in (
            ("checkpointing", Checkpoint),
            ("progress_bar", ProgressBar),
            ("model_summary", ModelSummary),
        ):
            arguments[f"enable_{switch}"] = any(isinstance(callback, cls) for callback in callbacks)
        cuda = arguments.get("accelerator", "auto") in _MAY_BE_CUDA and torch.cuda.is_available()
        arguments.setdefault("precision", EXACT if self.precision == AUTO else self.precision)
        set_tf32(cuda and self.precision != EXACT)
        if cuda:
            arguments.setdefault("benchmark", not arguments.get("deterministic"))
        if world.size > 1:
            listed = isinstance(arguments.get("devices"), list) and len(arguments["devices"]) == world.per_node
            arguments["devices"] = arguments["devices"] if listed else world.per_node
            arguments["num_nodes"] = world.size // world.per_node
            arguments["strategy"] = "ddp" if arguments.get("strategy", "auto") == "auto" else arguments["strategy"]
        elif cuda and arguments.get("devices") == 1:
            arguments["devices"] = [sweep_slot() % torch.cuda.device_count()]
        plugins: list[Any] = [LightningEnvironment(), _WrittenInPlace()]
        if arguments.get("sync_batchnorm"):
            plugins.append(_TimmSyncBatchNorm())
        try:
            trainer = Trainer(**arguments, plugins=plugins)
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise InputError(f"The trainer's settings cannot work: {' '.join(str(error).split())}") from error
        if arguments.get("sync_batchnorm") and isinstance(trainer.strategy, ParallelStrategy) and not cuda:
            raise InputError("PyTorch synchronises batch norm only between GPUs. Leave out trainer.sync_batchnorm.")
        return trainer

    def _has_own_callbacks(self) -> bool:
        return any(not type(each).__module__.startswith("pytorch_lightning.") for each in self.callbacks)


def _listed_callbacks(callbacks: Any) -> list[Callback]:
    callbacks = [callbacks] if isinstance(callbacks, Callback) else callbacks
    listed = [each for each in (callbacks.values() if isinstance(callbacks, dict) else callbacks or ()) if each]
    if wrong := [each for each in listed if not isinstance(each, Callback)]:
        raise InputError(
            f"A callback must derive from pytorch_lightning.Callback, and have a _target_: {wrong[0]!r:.200}"
        )
    return listed
