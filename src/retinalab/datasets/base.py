"""The base DataModule. A dataset's subclass only lists its samples; folds and batches are the same for all."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar

import joblib
import numpy as np
import pandas as pd
import torch
from pydantic import BeforeValidator, NonNegativeInt, PositiveInt
from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from retinalab.data.batches import Batches, Draw, EpochDraws
from retinalab.data.cache import PreparedImages
from retinalab.data.folders import FileTree
from retinalab.data.labels import relabelled, relabelled_scheme
from retinalab.data.masks import PreparedMasks, ValueRange, has_marks
from retinalab.data.patches import Patches
from retinalab.data.sample_table import MaskRule, SampleTable
from retinalab.data.selection import rows_where
from retinalab.data.splits import Fold, Plan
from retinalab.data.table_steps import (
    both_kinds,
    checked_samples,
    identified,
    limited,
    with_likely_patients,
    with_shuffled_labels,
)
from retinalab.errors import InputError, listing
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Geometry, Recipe
from retinalab.questions import Question, Unclear
from retinalab.settings import checked
from retinalab.targets.label_scheme import LabelScheme, presence

TrainingSet = Batches | Patches
# The command line gives pairs, since the keys of Hydra's mappings cannot hold all that a class name can.
_Relabel = Annotated[dict[str, str | None], BeforeValidator(lambda v: dict(v) if isinstance(v, list) else v)]


class RetinaData(LightningDataModule):
    title: str  # as it appears beside scores
    expected: str  # the files that `read` looks for
    origin: str  # where to get them
    tasks: ClassVar[Mapping[str, LabelScheme]] = {}  # the first is the default
    mask_tasks: tuple[str, ...] = ()  # the lesions that it has masks of
    geometry = Geometry()
    generated = False
    registry = ""  # datasets with the same one share their patient ids; by default, each has its own
    keeps_split = False  # whether a run follows the `split` column by default

    samples: SampleTable
    images: PreparedImages
    masks: PreparedMasks
    fold: Fold

    @checked
    def __init__(
        self,
        *,
        root: Path,
        task: str | None = None,
        where: str | None = None,
        relabel: _Relabel | None = None,
        limit: PositiveInt | None = None,
        skip_missing: bool = False,
        shuffle_labels: bool = False,
        batch_size: PositiveInt = 32,
        workers: NonNegativeInt | None = None,
        balanced_sampler: bool = False,
        blended_pairs: NonNegativeInt = 0,
    ) -> None:
        super().__init__()
        self.root, self.task, self.reads_masks = root.expanduser().absolute(), task or "", False
        self.registry = self.registry or self.title
        self.where, self.relabel = where, relabel or {}
        self.limit, self.skip_missing, self.shuffle_labels = limit, skip_missing, shuffle_labels
        self.batch_size, self.workers = batch_size, workers
        self.balanced_sampler, self.blended_pairs = balanced_sampler, blended_pairs

    def read(self, files: FileTree) -> pd.DataFrame:
        """The sample table's columns that this dataset has. Raise `self.not_found()` if it is not there."""
        raise NotImplementedError

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        """The same, with `mask` in place of `label`. An image that is free of the lesion may have no mask."""
        raise NotImplementedError

    def mask_rule(self, names: pd.Series, cache_dir: Path) -> MaskRule:
        """Return how these mask files mark the lesion. What is unclear in them goes to `self.questions`."""
        return ValueRange()

    @property
    def title_with_task(self) -> str:
        return f"{self.title}, task {self.task}" if len(self.tasks) > 1 or self.reads_masks else self.title

    def choose_task(self, masks: bool, preferred: str | None = None) -> None:
        """Settle the task for a model that needs masks, or labels. The user's choice comes first."""
        known, kind = (self.mask_tasks, "masks") if masks else (list(self.tasks), "image labels")
        if not known:
            raise InputError(
                f"This model needs {kind}, which {self.title} does not have. Choose other data or another model."
            )
        self.task, self.reads_masks = self.task or preferred or known[0], masks
        if self.task not in known:
            raise InputError(
                f"This model needs {kind}, and {self.title} has none for data.task={self.task}. "
                f"Choose from: {listing(known, 20)}."
            )

    def filter_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return all that the dataset says of these rows, which is what `data.where` can name."""
        return rows

    def known_classes(self, rows: pd.DataFrame) -> list[str]:
        """Return the classes that `data.relabel` can name."""
        return self.tasks[self.task].classes

    def interpret(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, LabelScheme]:
        """Return the rows that were kept, and their classes. What is unclear in them goes to `self.questions`."""
        return rows, LabelScheme.of("") if self.reads_masks else relabelled_scheme(self.tasks[self.task], self.relabel)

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

    def load(self, cache_dir: Path, order_matters: bool = True) -> SampleTable:
        """Read and check the dataset, and return its sample table.

        Args:
            cache_dir: Where the files' digests and what is known of the masks are kept.
            order_matters: Whether it must be certain which of two classes is the positive one.

        Raises:
            Unclear: With all the questions that the data leave open.
        """
        self.order_matters = order_matters
        self.questions: list[Question] = []
        self.notes: list[str] = []
        try:
            samples = self._listed_samples(cache_dir)
        except InputError as error:
            if self.questions:
                raise Unclear(self.questions, str(error)) from error
            raise
        if self.questions:
            raise Unclear(self.questions)
        samples = replace(samples, notes=(*self.notes, *samples.notes), keeps_split=self.keeps_split)
        samples = identified(limited(samples, self.limit), cache_dir)
        self.samples = with_shuffled_labels(samples) if self.shuffle_labels else samples
        return self.samples

    def _listed_samples(self, cache_dir: Path) -> SampleTable:
        files = self.files()
        every = self._selected((self.read_masks if self.reads_masks else self.read)(files))
        rows, scheme = self.interpret(every[every.left_out == ""])
        rows = with_likely_patients(rows, self.filter_columns(rows))
        rule = None
        if self.reads_masks:
            names, scheme = rows["mask"].fillna(""), presence(self.task)
            rule = self.mask_rule(names, cache_dir)
            marked = [False] * len(rows) if self.questions else has_marks(names, files.root, rule, cache_dir)
            rows = rows.assign(label=np.take(scheme.classes, marked))
        samples = checked_samples(pd.concat([rows, every[every.left_out != ""]]), scheme, files, self.skip_missing)
        return replace(samples, mask_rule=rule)

    def _selected(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Apply `data.where` and `data.relabel`. A new column, `left_out`, says why a row is not used."""
        rows = rows if rows.index.is_unique else rows.reset_index(drop=True)
        reasons = pd.Series("", rows.index)
        if self.where:
            reasons[~rows_where(self.filter_columns(rows), self.where)] = "do not meet data.where"
        if self.relabel:
            if self.reads_masks:
                raise InputError("data.relabel is for image labels. For masks, use data.mask_values.")
            labels = relabelled(rows.label.fillna(""), self.relabel, self.known_classes(rows))
            reasons[labels.isna() & (reasons == "")] = "have a label that data.relabel drops"
            rows = rows.assign(label=labels.fillna("").rename(rows.label.name))
        if (reasons != "").all():
            raise InputError("data.relabel leaves no image. Keep at least two classes.")
        return rows.assign(left_out=reasons)

    def usable_part(self, plan: Plan) -> Plan:
        """The same folds, less the eyes that lack the one modality that an ablation keeps."""
        if self.geometry.widefield is None or (kept := self.geometry.widefield.modalities) == "both":
            return plan
        lacking = np.flatnonzero(self.samples.table["faf" if kept == "faf" else "image"] == "")
        note = f"{len(lacking)} eyes have no {kept} image and were left out."
        return plan.without(lacking, self.samples, note) if len(lacking) else plan

    def prepare_images(self, recipe: Recipe, cache_dir: Path, rows: np.ndarray) -> None:
        """Fill the cache for these rows. Images that turn out to show the same eye become one patient."""
        self.images = PreparedImages(self.samples, recipe, cache_dir)
        self.images.fill(rows)
        self.samples = self.samples.joined(self.images.survey.near_duplicates())
        if self.reads_masks:
            self.masks = PreparedMasks(self.samples, self.images)
            self.masks.fill(rows)

    def profiles(self, rows: np.ndarray) -> dict[str, ImageProfile]:
        """Summarise these samples' files, for each file column that they fill."""
        files, image_stats = self.samples.files, self.images.survey.image_stats()
        chosen = files[files.row.isin(rows)].groupby("column").groups
        return {
            column: ImageProfile.of(
                image_stats["appearance"][places], image_stats["objection"][places].astype(str), self.geometry
            )
            for column, places in chosen.items()
        }

    def with_and_without_lesion(self, fold: Fold, most: int) -> tuple["RetinaData", np.ndarray]:
        """Images that a segmenter may learn its area threshold from: as many with the lesion as without."""
        return self, both_kinds(self.samples, np.union1d(fold.train, fold.val), most)

    def start_fold(self, fold: Fold, training_set: TrainingSet, seed: int, epoch: Callable[[], int]) -> None:
        self.fold, self.training_set, self.seed, self.epoch = fold, training_set, seed, epoch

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

    def _loader(self, batches: TrainingSet, draws: Iterable[list[Draw]], trainer: Trainer | None) -> DataLoader:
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
            generator=torch.Generator(),  # or starting an epoch would draw from the generator that dropout uses
        )
