"""DataLoaders for one fold, in any Lightning Trainer."""

import sys
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from retinalab.data.batches import Batches, EpochSampler, OrderedSampler
from retinalab.data.patches import Patches
from retinalab.data.prepared import LoaderConfig, PreparedData


@dataclass(frozen=True)
class FoldSets:
    """One fold's training set, and its validation and test rows of `data`."""

    data: PreparedData
    train: Batches | Patches
    val: np.ndarray
    test: np.ndarray
    seed: int


class FoldDataModule(LightningDataModule):
    """Makes the loaders of one fold. They yield `Batch`es, and shard themselves over the Trainer's processes."""

    sets: FoldSets

    def __init__(self, sets: FoldSets | None = None) -> None:
        super().__init__()
        self._first_epoch = 0
        if sets is not None:
            self.sets = sets

    def train_dataloader(self) -> DataLoader:
        sets, config = self.sets, self.sets.data.loader
        strata = sets.train.strata if config.balanced_sampler else None
        size = sets.train.items_in(config.batch_size) if isinstance(sets.train, Batches) else config.batch_size
        sampler = EpochSampler(len(sets.train), size, sets.seed, strata, *_rank_and_size(self.trainer))
        # Workers start to prefetch before Lightning first sets the epoch.
        sampler.set_epoch(self._first_epoch)
        return _loader(sets.train, sampler, config, self.trainer)

    def val_dataloader(self) -> DataLoader:
        return ordered_loader(self.sets.data, self.sets.val, self.trainer)

    def test_dataloader(self) -> DataLoader:
        return ordered_loader(self.sets.data, self.sets.test, self.trainer)

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()

    def state_dict(self) -> dict[str, Any]:
        return {"next_epoch": self.trainer.current_epoch + 1} if self.trainer else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._first_epoch = state_dict["next_epoch"]


def ordered_loader(
    data: PreparedData, rows: np.ndarray, trainer: Trainer | None = None, by_image: bool = False
) -> DataLoader:
    """Return a loader of the samples among these rows, in the order of `first_rows` and not augmented.

    Args:
        trainer: With it, each process gets its own share.
        by_image: Whether to take each row as a sample without covariates, as for computing features.
    """
    batches = Batches(data.images, data.targets, rows, samples=None if by_image else data.samples)
    sampler = OrderedSampler(len(batches), batches.items_in(data.loader.batch_size), *_rank_and_size(trainer))
    return _loader(batches, sampler, data.loader, trainer)


def _rank_and_size(trainer: Trainer | None) -> tuple[int, int]:
    return (trainer.global_rank, trainer.world_size) if trainer else (0, 1)


def _loader(dataset: Batches | Patches, sampler: Any, config: LoaderConfig, trainer: Trainer | None) -> DataLoader:
    workers, on_gpu = 0, trainer is not None and trainer.strategy.root_device.type == "cuda"
    if trainer is not None:
        # On a CPU the cores are better spent on the network. A GPU's process has its share of them.
        spare = (
            min(joblib.cpu_count() // max(trainer.num_devices, torch.cuda.device_count(), 1) - 1, 8) if on_gpu else 0
        )
        workers = max(spare, 0) if config.workers is None else config.workers
    return DataLoader(
        dataset,
        batch_size=None,
        sampler=sampler,
        num_workers=workers,
        persistent_workers=workers > 0,
        # Named, because a process that joblib started would pass on its own method, which cannot start workers.
        multiprocessing_context=("fork" if sys.platform == "linux" else "spawn") if workers else None,
        pin_memory=on_gpu,
        generator=torch.Generator(),  # or starting an epoch would draw from the generator that dropout uses
    )
