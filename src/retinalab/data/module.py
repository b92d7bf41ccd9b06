"""The base DataModule. A dataset's subclass only lists its samples; folds and batches are the same for all."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import ClassVar

import joblib
import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from retinalab.data.augment import Augment
from retinalab.data.batches import Batches, Draw, EpochDraws, blended_pairs
from retinalab.data.cache import PreparedImages
from retinalab.data.digests import file_digests, text_digest
from retinalab.data.folders import FileTree
from retinalab.data.reader import checked_samples, limited, with_shuffled_labels
from retinalab.data.samples import Samples
from retinalab.data.scales import Scale
from retinalab.data.splits import Fold, Plan
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Geometry, Recipe
from retinalab.settings import checked


class RetinaData(LightningDataModule):
    title: str  # as it appears beside scores
    expected: str  # the files that `read` looks for
    origin: str  # where to get them
    tasks: ClassVar[Mapping[str, Scale]] = {}  # the first is the default
    geometry = Geometry()
    generated = False

    samples: Samples
    images: PreparedImages
    fold: Fold

    @checked
    def __init__(
        self,
        *,
        root: Path,
        task: str | None = None,
        limit: PositiveInt | None = None,
        skip_missing: bool = False,
        shuffle_labels: bool = False,
        batch_size: PositiveInt = 32,
        workers: NonNegativeInt | None = None,
        balanced_sampler: bool = False,
        blended_pairs: NonNegativeInt = 0,
    ) -> None:
        super().__init__()
        if task is not None and task not in self.tasks:
            known = f"Choose from: {listing(self.tasks, 20)}." if self.tasks else "This data has just one."
            raise InputError(f"data.task={task} is not a task of {self.title}. {known}")
        self.root, self.task = root.expanduser().absolute(), task or next(iter(self.tasks), "")
        self.limit, self.skip_missing, self.shuffle_labels = limit, skip_missing, shuffle_labels
        self.batch_size, self.workers = batch_size, workers
        self.balanced_sampler, self.blended_pairs = balanced_sampler, blended_pairs

    def read(self, files: FileTree) -> pd.DataFrame:
        """The sample table's columns that this dataset has. Raise `self.not_found()` if it is not there."""
        raise NotImplementedError

    def scale(self, rows: pd.DataFrame) -> Scale:
        return self.tasks[self.task]

    def files(self) -> FileTree:
        if not self.root.is_dir():
            raise self.not_found()
        return FileTree(self.root)

    def not_found(self) -> InputError:
        state = f"looked for {self.expected}" if self.root.is_dir() else "there is no such folder"
        return InputError(
            f"Did not find {self.title} in {self.root} ({state}). {self.origin} "
            "Set data.root to its folder, or try generated images with data=demo."
        )

    def load(self, cache_dir: Path) -> Samples:
        files = self.files()
        rows = self.read(files)
        samples = limited(checked_samples(rows, self.scale(rows), files, self.skip_missing), self.limit)
        if samples.table.label.nunique() < 2:
            raise InputError(
                f"The {len(samples)} usable images in {self.root} have fewer than two classes "
                f"({listing(samples.table.label.unique()) or 'none'}). Check the labels, data.task and data.limit."
            )
        paths = [path for source in samples.sources for path in source.files]
        digests = iter(file_digests(paths, cache_dir / "digests" / f"{text_digest(str(files.root))}.json"))
        samples = samples.with_digests([list(islice(digests, len(source.files))) for source in samples.sources])
        self.samples = with_shuffled_labels(samples) if self.shuffle_labels else samples
        return self.samples

    def usable_part(self, plan: Plan) -> Plan:
        """The same folds, less the eyes that lack the one modality that an ablation keeps."""
        if self.geometry.widefield is None or (kept := self.geometry.widefield.modalities) == "both":
            return plan
        lacking = np.flatnonzero(self.samples.table["faf" if kept == "faf" else "image"] == "")
        note = f"{len(lacking)} eyes have no {kept} image and were left out."
        return plan.without(lacking, self.samples, note) if len(lacking) else plan

    def prepare_images(self, recipe: Recipe, cache_dir: Path, rows: np.ndarray) -> None:
        self.images = PreparedImages(self.samples, recipe, cache_dir)
        self.images.fill(rows)

    def start_fold(self, fold: Fold, augment: Augment, seed: int, epoch: Callable[[], int]) -> None:
        self.fold, self.seed, self.epoch = fold, seed, epoch
        blends = blended_pairs(fold.train, self.samples.labels, self.blended_pairs, seed)
        self.training_set = Batches(self.images, self.samples.labels, fold.train, augment, blends)

    def train_dataloader(self) -> DataLoader:
        trainer = self._trainer()
        draws = EpochDraws(
            self.training_set.labels,
            self.batch_size,
            self.seed,
            self.epoch,
            balanced=self.balanced_sampler,
            rank=trainer.global_rank,
            ranks=trainer.world_size,
        )
        return self._loader(self.training_set, draws, trainer)

    def val_dataloader(self) -> DataLoader:
        return self.in_order(self.fold.val, self._trainer())

    def in_order(self, rows: np.ndarray, trainer: Trainer | None = None) -> DataLoader:
        """Unchanged images, each once; shared out among the processes of `trainer`, if one is given."""
        batches = Batches(self.images, self.samples.labels, rows)
        share = (trainer.global_rank, trainer.world_size) if trainer else ()
        return self._loader(batches, batches.in_order(self.batch_size, *share), trainer)

    def _trainer(self) -> Trainer:
        assert self.trainer is not None
        return self.trainer

    def _loader(self, batches: Batches, draws: Iterable[list[Draw]], trainer: Trainer | None) -> DataLoader:
        workers, on_gpu = 0, trainer is not None and trainer.strategy.root_device.type == "cuda"
        if trainer is not None:
            # On a CPU the cores are better spent on the network.
            spare = min(joblib.cpu_count() // trainer.num_devices - 1, 8) if on_gpu else 0
            workers = max(spare, 0) if self.workers is None else self.workers
        return DataLoader(
            batches,
            batch_size=None,
            sampler=draws,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=on_gpu,
        )
