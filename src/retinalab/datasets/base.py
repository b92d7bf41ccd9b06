"""The base class of datasets. A subclass only lists its samples; checks, folds and batches are the same for all."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pandas as pd
from pydantic import BeforeValidator, PositiveInt

from retinalab.data import table_steps
from retinalab.data.cells import CellReader
from retinalab.data.covariates import Covariates
from retinalab.data.findings import merge_findings
from retinalab.data.folders import FileTree
from retinalab.data.labels import relabelled_scheme
from retinalab.data.loaders import FoldDataModule
from retinalab.data.masks import ValueRange
from retinalab.data.measurements import Decimal
from retinalab.data.patient_labels import PatientLabel
from retinalab.data.plan import Fold
from retinalab.data.prepared import LoaderConfig, PreparedData
from retinalab.data.sample_table import MaskRule, SampleTable, Unit
from retinalab.data.standard_columns import standard_columns
from retinalab.data.tables import numbers, plain_heading
from retinalab.datasets.reading import READERS, read_samples
from retinalab.datasets.standalone import Standalone
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Geometry
from retinalab.questions import Question
from retinalab.settings import checked
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.masks import Masks
from retinalab.targets.structures import structures_of

# The command line gives pairs, since the keys of Hydra's mappings cannot hold all that a class name can.
_Relabel = Annotated[dict[str, str | None], BeforeValidator(lambda v: dict(v) if isinstance(v, list) else v)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str | int | float) else v)]
_SHARED_WITH_TABLE = (
    *("root", "task", "where", "relabel", "limit", "skip_missing", "shuffle_labels"),
    *("unit", "patient_label", "covariates", "unknown_values", "decimal"),
)


class RetinaData(FoldDataModule):
    """A dataset, which is also a LightningDataModule for one of its folds.

    A subclass implements `read`. If it declares no `tasks`, `targets` or `mask_tasks`, its rows are checked like the
    table of `data=csv`, whose settings it then takes too.

    Args:
        root: The folder of the files.
        task: Which of the dataset's labels or masks to use; by default the first.
        where: A condition on the dataset's columns that a row must meet.
        relabel: New names for classes. None leaves a class out.
        limit: The approximate size of a stratified subset of whole patients.
        skip_missing: Whether to go on without listed images that are not on disk.
        shuffle_labels: Whether to permute the labels, as a control.
        unit: What one sample is: an `image`, or all the images of a `patient`. By default it follows the task.
        patient_label: How a patient's label follows from images that disagree; by default from the worse eye.
        covariates: The headings of the columns that a model sees beside the images.
        unknown_values, decimal: As in `CellReader`.
        settings: The fields of `LoaderConfig` and, for use in your own Trainer, those of `Standalone`.

    Attributes:
        title: The dataset's name beside scores.
        expected: The files that `read` looks for, for the message when they are not found.
        download: A sentence that says where to get them.
        tasks: The classes of each task. The first is the default.
        targets: The target of each task that has several labels or a number. `read` gives those labels as the
            target's `decode` does.
        patient_tasks: The tasks whose unit is the patient by default.
        label_columns: By task, or `*` for all, its own columns that give the label away.
        mask_tasks: The structures that it has masks of, and the tasks that mark several, such as `disc_cup`.
        id_namespace: Datasets with the same one share their patient ids. By default each has its own.
    """

    title = expected = download = id_namespace = ""
    tasks: ClassVar[Mapping[str, LabelScheme]] = {}
    targets: ClassVar[Mapping[str, Target]] = {}
    label_columns: ClassVar[Mapping[str, Sequence[str]]] = {}
    patient_tasks: tuple[str, ...] = ()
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
        unit: Unit | None = None,
        patient_label: PatientLabel | None = None,
        covariates: Names | None = None,
        unknown_values: Names | None = None,
        decimal: Decimal | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.root, self.task = root.expanduser().absolute(), task or ""
        self.title = self.title or type(self).__name__
        self.id_namespace = self.id_namespace or self.title
        self.where, self.relabel = where, relabel or {}
        self.limit, self.skip_missing, self.shuffle_labels = limit, skip_missing, shuffle_labels
        self.unit, self.patient_label, self.covariates = unit, patient_label, covariates or []
        self.unknown_values, self.decimal = unknown_values or [], decimal
        self.given_settings = set(settings)
        self.loader = LoaderConfig(**{k: settings.pop(k) for k in LoaderConfig.__annotations__ if k in settings})
        self._table: RetinaData | None = None
        if not (self.tasks or self.targets or self.mask_tasks):
            from retinalab.datasets.own_table import ListedTable  # a subclass of this one

            shared = {name: getattr(self, name) for name in _SHARED_WITH_TABLE}
            own = {name: settings.pop(name) for name in list(settings) if name not in Standalone.__annotations__}
            self._table = ListedTable(self, **shared, **own)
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
        kind: type[Target] | Collection[type[Target]] | None = None,
        task: str | None = None,
        order_matters: bool = True,
        seed: int = 0,
        unit: Unit | None = None,
        covariates: Covariates | None = None,
        labels: Sequence[str] = (),
    ) -> SampleTable:
        """Read and check the dataset. This object is left unchanged.

        Args:
            cache_dir: Where the files' digests and what is known of the masks are kept.
            kind: The kind of target that is needed, or those that will do. Among them it follows from the task.
            task: The task to use unless the user has chosen one.
            order_matters: Whether it must be certain which of two classes is the positive one.
            seed: Chooses the permutation of `shuffle_labels`.
            unit, covariates: Those of a trained model, in place of the data's own settings.
            labels: The names of a trained model's labels, which a table may have as headings.

        Raises:
            Unclear: With all the questions that the data leave open.
        """
        reader = copy(self.reader)
        reader.kind = reader.choose_kind([kind] if isinstance(kind, type) else kind or READERS)
        reader.task, reader.order_matters = reader.choose_task(reader.kind, task), order_matters
        if unit and reader.unit not in (None, unit):
            raise InputError(f"The model was trained with data.unit={unit}. Leave data.unit={reader.unit} out.")
        if covariates is not None and reader.covariates:
            ours, theirs = (set(map(plain_heading, names)) for names in (reader.covariates, covariates.headings))
            if ours != theirs:
                raise InputError(
                    "A trained model keeps the covariates that it learned from. Leave data.covariates out."
                )
        reader.unit = unit or reader.unit or ("patient" if reader.task in reader.patient_tasks else None)
        reader.loader, reader.model_labels = self.loader, labels
        reader.questions, reader.notes, reader.cells = [], [], CellReader(reader.unknown_values, reader.decimal)
        return read_samples(reader, cache_dir, covariates, seed)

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
        declared = [task for task, target in self.targets.items() if type(target) is kind]
        return list({Classes: self.tasks, Masks: self.mask_tasks}.get(kind, declared))

    def default_kind(self) -> type[Target]:
        """Return the first kind of target that has the chosen task, or else any task."""
        kinds = [kind for kind in READERS if self.tasks_for(kind)]
        return next((kind for kind in kinds if self.task in self.tasks_for(kind)), kinds[0])

    def choose_kind(self, kinds: Collection[type[Target]]) -> type[Target]:
        """Return the one of these kinds of target that the user's settings ask for, or else the first that it has."""
        usual = self.default_kind()
        return usual if usual in kinds else max(kinds, key=lambda kind: bool(self.tasks_for(kind)))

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

    kind: type[Target]
    order_matters: bool
    model_labels: Sequence[str]
    cells: CellReader
    questions: list[Question]
    notes: list[str]
    used_headings: Mapping[str, str] = {}  # a table's own headings, by our names for those columns

    def given_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the dataset's own columns for these rows."""
        return rows.drop(columns=standard_columns(rows))

    def known_classes(self, rows: pd.DataFrame) -> list[str]:
        """Return the labels that `data.relabel` can name."""
        return self.tasks[self.task].classes if self.task in self.tasks else sorted(set(rows.label.dropna()) - {""})

    def clean(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the selected rows with their files, patients and eyes checked."""
        return rows

    def label_scheme(self, rows: pd.DataFrame) -> tuple[pd.Series, LabelScheme]:
        """Return the rows' labels as they are spelt in the results, and the classes."""
        return rows.label, relabelled_scheme(self.tasks[self.task], self.relabel)

    def findings(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows' several labels after `data.relabel`: a column for each, of 1, 0 or NaN for unknown."""
        target = self.targets[self.task]
        found = pd.DataFrame(target.encode(rows.label.fillna("")), rows.index, target.scheme.classes)
        return merge_findings(found, self.relabel)

    def numbers(self, rows: pd.DataFrame) -> pd.Series:
        """Return the rows' labels as numbers, NaN where unknown, under the name of what they measure."""
        return numbers(rows.label.fillna("").astype(str).rename(self.task), self.root)

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> MaskRule:
        """Return how these mask files mark a structure."""
        return ValueRange()
