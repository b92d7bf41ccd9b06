"""The base class of datasets. A subclass only lists its samples; checks, folds and batches are the same for all."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pandas as pd
from pydantic import BeforeValidator, PositiveInt

from retinalab.data import table_steps
from retinalab.data.folders import FileTree
from retinalab.data.label_parsing import one_spelling
from retinalab.data.labels import relabelled, relabelled_scheme
from retinalab.data.loaders import FoldDataModule
from retinalab.data.masks import ValueRange, mask_column, mask_labels, with_own_masks
from retinalab.data.plan import Fold
from retinalab.data.prepared import LoaderConfig, PreparedData
from retinalab.data.sample_table import POINT_COLUMNS, TEXT_COLUMNS, DatasetInfo, MaskRule, SampleTable, mask_columns
from retinalab.data.selection import rows_where
from retinalab.data.tables import python_strings
from retinalab.datasets.standalone import Standalone
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Geometry
from retinalab.notes import Note
from retinalab.questions import Question, Unclear
from retinalab.settings import checked
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.masks import Masks
from retinalab.targets.structures import structures_of

# The command line gives pairs, since the keys of Hydra's mappings cannot hold all that a class name can.
_Relabel = Annotated[dict[str, str | None], BeforeValidator(lambda v: dict(v) if isinstance(v, list) else v)]


class RetinaData(FoldDataModule):
    """A dataset, which is also a LightningDataModule for one of its folds.

    A subclass implements `read`. If it declares no `tasks` or `mask_tasks`, its rows are checked like the table of
    `data=csv`, whose settings it then takes too.

    Args:
        root: The folder of the files.
        task: Which of the dataset's labels or masks to use; by default the first.
        where: A condition on the dataset's columns that a row must meet.
        relabel: New names for classes. None leaves a class out.
        limit: The approximate size of a stratified subset of whole patients.
        skip_missing: Whether to go on without listed images that are not on disk.
        shuffle_labels: Whether to permute the labels, as a control.
        settings: The fields of `LoaderConfig` and, for use in your own Trainer, those of `Standalone`.

    Attributes:
        title: The dataset's name beside scores.
        expected: The files that `read` looks for, for the message when they are not found.
        download: A sentence that says where to get them.
        tasks: The classes of each task. The first is the default.
        mask_tasks: The structures that it has masks of, and the tasks that mark several, such as `disc_cup`.
        id_namespace: Datasets with the same one share their patient ids. By default each has its own.
    """

    title = expected = download = id_namespace = ""
    tasks: ClassVar[Mapping[str, LabelScheme]] = {}
    mask_tasks: tuple[str, ...] = ()
    geometry = Geometry()
    generated = is_own = False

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
        **settings: Any,
    ) -> None:
        super().__init__()
        self.root, self.task = root.expanduser().absolute(), task or ""
        self.title = self.title or type(self).__name__
        self.id_namespace = self.id_namespace or self.title
        self.where, self.relabel = where, relabel or {}
        self.limit, self.skip_missing, self.shuffle_labels = limit, skip_missing, shuffle_labels
        self.given_settings = set(settings)
        self.loader = LoaderConfig(**{k: settings.pop(k) for k in LoaderConfig.__annotations__ if k in settings})
        self._table: RetinaData | None = None
        if not (self.tasks or self.mask_tasks):
            from retinalab.datasets.own_table import ListedTable  # a subclass of this one

            selection = {"where": where, "relabel": relabel, "limit": limit, "shuffle_labels": shuffle_labels}
            own = {name: settings.pop(name) for name in list(settings) if name not in Standalone.__annotations__}
            self._table = ListedTable(self, root=root, task=task, skip_missing=skip_missing, **selection, **own)
            self.geometry = self._table.geometry
        self.standalone = Standalone(**settings)

    def read(self, files: FileTree) -> pd.DataFrame:
        """List the samples.

        Args:
            files: The files below `self.root`.

        Returns:
            A row per image with `image`, a path below the root, and `label`. It may have `patient`, `eye`, `split`,
            `disc_x`, `disc_y` and any columns of its own. A dataset that declares its tasks also gives a unique `id`.
        """
        raise InputError(f"This model needs image labels, and {self.title} has no `read` method that lists them.")

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        """List the samples as `read` does, with `mask` in place of `label`. A healthy image needs no mask.

        Where each of `self.structures` has a file of its own, give a column `mask_<structure>` for each instead.
        """
        return self.read(files)

    def structures_in(self, task: str) -> tuple[str, ...]:
        """Return the structures that one of the `mask_tasks` marks."""
        return structures_of(task)

    @property
    def structures(self) -> tuple[str, ...]:
        """The structures that the chosen task marks."""
        return self.structures_in(self.task)

    def sample_table(
        self,
        cache_dir: Path,
        kind: type[Target] | None = None,
        task: str | None = None,
        order_matters: bool = True,
        seed: int = 0,
    ) -> SampleTable:
        """Read and check the dataset. This object is left unchanged.

        Args:
            cache_dir: Where the files' digests and what is known of the masks are kept.
            kind: The kind of target that is needed. By default it follows from the task.
            task: The task to use unless the user has chosen one.
            order_matters: Whether it must be certain which of two classes is the positive one.
            seed: Chooses the permutation of `shuffle_labels`.

        Raises:
            Unclear: With all the questions that the data leave open.
        """
        reader = copy(self.reader)
        kind = kind or reader.default_kind()
        reader.task, reader.order_matters = reader.choose_task(kind, task), order_matters
        reader.questions, reader.notes = [], []
        try:
            with python_strings():
                samples = _READERS[kind](reader, reader.files(), cache_dir)
        except InputError as error:
            if reader.questions:
                raise Unclear(reader.questions, str(error)) from error
            raise
        if reader.questions:
            raise Unclear(reader.questions)
        samples = table_steps.add_digests(table_steps.subsample(samples, self.limit), cache_dir)
        return table_steps.shuffle_labels(samples, seed) if self.shuffle_labels else samples

    def setup(self, stage: str) -> None:
        """Read the dataset, fill the cache and make the fold that `Standalone` describes."""
        if not hasattr(self, "sets"):
            samples = self.sample_table(self.standalone.cache_dir, self.standalone.kind)
            self.sets = self.standalone.fold_sets(samples, self.loader)

    @property
    def reader(self) -> RetinaData:
        """The dataset that interprets the rows: this one, or the table that stands in for it."""
        return self._table or self

    def tasks_for(self, kind: type[Target]) -> list[str]:
        """Return the tasks that the dataset has for a kind of target."""
        return {Classes: list(self.tasks), Masks: list(self.mask_tasks)}[kind]

    def default_kind(self) -> type[Target]:
        """Return the first kind of target that has the chosen task, or else any task."""
        kinds = [kind for kind in _READERS if self.tasks_for(kind)]
        return next((kind for kind in kinds if self.task in self.tasks_for(kind)), kinds[0])

    def choose_task(self, kind: type[Target], preferred: str | None = None) -> str:
        """Return the task for a kind of target. The user's choice comes first."""
        if not (known := self.tasks_for(kind)):
            raise InputError(
                f"This model needs {kind.needs}, which {self.title} does not have. Choose other data or another model."
            )
        if (task := self.task or preferred or known[0]) not in known:
            raise InputError(
                f"This model needs {kind.needs}, and {self.title} has none for data.task={task}. "
                f"Choose from: {listing(known, 20)}."
            )
        return task

    def files(self) -> FileTree:
        """Return the files below the root."""
        if not self.root.is_dir():
            raise self.not_found()
        return FileTree(self.root)

    def not_found(self) -> InputError:
        """Return the error for a root that does not hold the dataset."""
        state = f"looked for {self.expected}" if self.root.is_dir() else "there is no such folder"
        advice = f"{self.download} Set data.root to its folder, or try generated images with data=demo."
        return InputError(f"Did not find {self.title} in {self.root} ({state}). {advice.lstrip()}")

    def images_for_area_threshold(self, data: PreparedData, fold: Fold, most: int) -> PreparedData:
        """Return up to `most` images with and without the lesion, none of them tested in this fold."""
        return data.take(table_steps.balanced_rows(data.samples, fold.learned, most))

    # The steps below run on the copy that `sample_table` makes. They may add to its questions and notes.

    order_matters: bool
    questions: list[Question]
    notes: list[str]
    used_headings: Mapping[str, str] = {}  # a table's own headings, by our names for those columns

    def given_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the dataset's own columns for these rows."""
        return rows.drop(
            columns=[*TEXT_COLUMNS, *mask_columns(rows), *POINT_COLUMNS, "absent", "left_out"], errors="ignore"
        )

    def known_classes(self, rows: pd.DataFrame) -> list[str]:
        """Return the classes that `data.relabel` can name."""
        return self.tasks[self.task].classes

    def clean(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the selected rows with their files, patients and eyes checked."""
        return rows

    def label_scheme(self, rows: pd.DataFrame) -> tuple[pd.Series, LabelScheme]:
        """Return the rows' labels as they are spelt in the results, and the classes."""
        return rows.label, relabelled_scheme(self.tasks[self.task], self.relabel)

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> MaskRule:
        """Return how these mask files mark a structure."""
        return ValueRange()

    def _labelled_samples(self, files: FileTree, cache_dir: Path) -> SampleTable:
        rows, dropped = self._select(self.read(files))
        labels, scheme = self.label_scheme(rows)
        title = f"{self.title}, task {self.task}" if len(self.tasks) > 1 else self.title
        return self._samples(rows.assign(label=labels), dropped, Classes(scheme), title, files)

    def _masked_samples(self, files: FileTree, cache_dir: Path) -> SampleTable:
        if self.relabel:
            raise InputError("data.relabel is for image labels. For masks, use data.mask_values.")
        if self.shuffle_labels:
            raise InputError("data.shuffle_labels is for image labels, not masks. Leave it false.")
        target = Masks.of(self.structures)
        rows, dropped = self._select(with_own_masks(self.read_masks(files), target.structures))
        rules = {name: self.mask_rule(name, mask_column(rows, name), cache_dir) for name in target.structures}
        # Files cannot be read until the questions about their values are answered.
        labels = mask_labels(rows, target, {} if self.questions else rules, files.root, cache_dir)
        samples = self._samples(rows.assign(label=labels), dropped, target, f"{self.title}, task {self.task}", files)
        return replace(samples, mask_rules=rules)

    def _select(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Apply `data.where` and `data.relabel`. Return the rows kept, and the others with a reason in `left_out`."""
        rows = rows if rows.index.is_unique else rows.reset_index(drop=True)
        reasons = pd.Series("", rows.index)
        if self.where:
            reasons[~rows_where(self._all_columns(rows), self.where)] = (
                "do not meet the inclusion criteria (data.where)"
            )
        if self.relabel:
            labels = relabelled(rows.label.fillna(""), self.relabel, self.known_classes(rows))
            reasons[labels.isna() & (reasons == "")] = "are labelled " + one_spelling(rows.label.fillna(""))
            rows = rows.assign(label=labels.fillna("").rename(rows.label.name))
        if (reasons != "").all():
            raise InputError("data.relabel leaves no image. Keep at least two classes.")
        rows = rows.assign(left_out=reasons)
        return self.clean(rows[reasons == ""]), rows[reasons != ""]

    def _all_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(
            [self.given_columns(rows), rows.drop(columns=RetinaData.given_columns(self, rows).columns)], axis=1
        )

    def _samples(
        self, rows: pd.DataFrame, dropped: pd.DataFrame, target: Target, title: str, files: FileTree
    ) -> SampleTable:
        rows = table_steps.add_likely_patients(rows, self._all_columns(rows))
        samples = table_steps.check_samples(pd.concat([rows, dropped]), target, files, self.skip_missing)
        used = tuple(self.used_headings.values())
        info = DatasetInfo(title, self.task, self.geometry, self.generated, self.id_namespace, self.is_own, used)
        notes = (*(Note("data", text) for text in self.notes), *samples.notes)
        given = table_steps.index_by_id(self.given_columns(rows), rows[rows.left_out == ""].id)
        return replace(samples, info=info, given=given, notes=notes)


_READERS: dict[type[Target], Callable[[RetinaData, FileTree, Path], SampleTable]] = {
    Classes: RetinaData._labelled_samples,
    Masks: RetinaData._masked_samples,
}
