"""The sample table, which is all that the rest of the package knows of a dataset."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from retinalab.data.covariates import Covariates, sample_means
from retinalab.data.standard_columns import (
    IMAGE_COLUMNS,
    POINT_COLUMNS,
    TEXT_COLUMNS,
    Sources,
    first_file,
    mask_columns,
)
from retinalab.imaging.recipe import Geometry
from retinalab.notes import Note, NoteKind
from retinalab.targets.base import Target
from retinalab.targets.kinds import is_reserved
from retinalab.targets.label_scheme import LabelScheme

Unit = Literal["image", "patient"]

_BY_IMAGE = (
    "There are no patient ids, so the folds are by image: if a patient has several images, they can fall on both "
    "sides and the scores are then too good."
)
_LIKELY_PAIRS = (
    "There are no patient ids, but the table seems to list a patient's two eyes together. So {} pairs of neighbouring "
    "rows each count as one patient. Other images of the same patient go unnoticed."
)


class MaskRule(Protocol):
    """How a dataset's mask files mark a structure. Its `repr` is a cache key."""

    def marks(self, path: Path) -> np.ndarray:
        """Return the marked pixels of a mask file, (height, width) bool."""


@dataclass(frozen=True)
class DatasetInfo:
    """What holds for a dataset as a whole.

    Attributes:
        title: Its name beside scores, with the task where it has several.
        task: The chosen task.
        geometry: What its files show.
        generated: Whether its images are synthetic.
        id_namespace: Datasets with the same one share their patient ids.
        is_own: Whether it is a user's own. Its split is then followed by default, as its test set may be locked.
        standard_columns: The headings of its own columns that gave the images, labels, patients, eyes and so on.
        unit: What one sample is: an image, or all the images of a patient.
        covariates: The columns that a model sees beside the images.
    """

    title: str = ""
    task: str = ""
    geometry: Geometry = field(default_factory=Geometry)
    generated: bool = False
    id_namespace: str = ""
    is_own: bool = False
    standard_columns: tuple[str, ...] = ()
    unit: Unit = "image"
    covariates: Covariates = field(default_factory=Covariates)


@dataclass(frozen=True)
class SampleTable:
    """A dataset's images. Each is a sample, unless `info.unit` makes one sample of all the images of a patient.

    Attributes:
        table: A row per image, sorted by id, with `TEXT_COLUMNS` and `POINT_COLUMNS`. `with_digests` adds `digest`
            and `given_patient`, and fills `patient`. All the rows of a sample have its label and covariates.
        target: What is predicted.
        root: The folder that the files are relative to.
        given: The dataset's own columns under their own headings, indexed by id.
        left_out: The files that are not used, each with the reason.
        excluded: How many of the dataset's rows were dropped for each reason, in order.
        mask_rules: How the mask files mark each structure, if there are any. A structure may have a column of files
            of its own in `table`, `mask_<structure>`.
    """

    table: pd.DataFrame
    target: Target
    root: Path
    info: DatasetInfo = field(default_factory=DatasetInfo)
    given: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[Note, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()
    excluded: tuple[tuple[str, int], ...] = ()
    mask_rules: Mapping[str, MaskRule] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: pd.DataFrame, target: Target, root: Path) -> Self:
        """Make a table from rows that have some of its columns."""
        texts = list(dict.fromkeys([*TEXT_COLUMNS, *mask_columns(rows)]))
        table = rows.reindex(columns=[*texts, *POINT_COLUMNS])
        for name in texts:
            table[name] = table[name].astype(object).fillna("").astype(str)
        return cls(table.astype(dict.fromkeys(POINT_COLUMNS, float)).sort_values("id", ignore_index=True), target, root)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def scheme(self) -> LabelScheme:
        """The image-level classes."""
        return self.target.scheme

    @property
    def required_classes(self) -> set[str]:
        """The classes that every training set must contain."""
        return self.target.required_classes(self.table.label.unique())

    @property
    def has_own_split(self) -> bool:
        """Whether the user has set some of the images aside for validation or testing."""
        return self.info.is_own and bool(self.table.split.isin(["val", "test"]).any())

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's label, as the target encodes it."""
        return self.target.encode(self.table.label)

    @cached_property
    def strata(self) -> np.ndarray:
        """Each row's stratum, from 0."""
        return self.target.strata(self.labels)

    @cached_property
    def covariates(self) -> np.ndarray:
        """Each row's encoded covariates, (rows, k) float32 with NaN where one is unknown."""
        return self.table[_covariate_columns(self.info.covariates)].to_numpy(np.float32)

    @cached_property
    def sample_ids(self) -> pd.Series:
        """The id of each row's sample: its own, or its patient's as the dataset gives it."""
        given = self.table.get("given_patient", self.table.patient)
        return given.where(given != "", self.table.id) if self.info.unit == "patient" else self.table.id

    @cached_property
    def units(self) -> np.ndarray:
        """Each row's sample as an integer, from 0."""
        return pd.factorize(self.sample_ids)[0]

    def first_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the first of `rows` of each sample. Whatever is listed for each sample is in this order."""
        return np.asarray(rows)[np.unique(self.sample_index(rows), return_index=True)[1]]

    def sample_index(self, rows: np.ndarray) -> np.ndarray:
        """Return for each of `rows` the place of its sample in `first_rows(rows)`."""
        return pd.factorize(self.units[rows])[0] if self.info.unit == "patient" else np.arange(len(rows))

    @cached_property
    def patients(self) -> np.ndarray:
        """Each sample's patient as an integer, in the order of the patients' ids."""
        return pd.factorize(self.table.patient, sort=True)[0]

    @cached_property
    def sources(self) -> Sources:
        """Each sample's files and annotations."""
        return Sources(self.table, self.root)

    @cached_property
    def files(self) -> pd.DataFrame:
        """A row for each image file, in the samples' order: its sample's `row`, and its `role`, `file` and `digest`."""
        names = self.table[IMAGE_COLUMNS].to_numpy()
        row, place = np.nonzero(names != "")
        digests = [digest for joined in self.table.digest for digest in joined.split("+")]
        roles = np.array(IMAGE_COLUMNS)[place]
        return pd.DataFrame({"row": row, "role": roles, "file": names[row, place], "digest": digests})

    @property
    def fingerprint(self) -> str:
        """A digest that changes with any image, label, mask, disc centre, covariate or unit, but not with the root."""
        table = self.table.drop(columns=[*IMAGE_COLUMNS, *mask_columns(self.table), "likely_patient"])
        table = table.assign(sample=self.sample_ids) if self.info.unit == "patient" else table
        return hashlib.sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()

    def given_columns(self) -> pd.DataFrame:
        """Return the dataset's own columns, with a row for each row of `table`."""
        return self.given.reindex(self.table.id).reset_index(drop=True)

    def sample_columns(self) -> pd.DataFrame:
        """Return `given_columns` for the first row of each sample. A cell is empty where a patient's rows differ."""
        given = self.given_columns()
        if self.info.unit == "image" or given.empty:
            return given
        known = given.mask(given == "").groupby(self.units)
        agreed = known.first().where(known.nunique() == 1).astype(object).fillna("")
        return agreed.set_axis(self.first_rows(np.arange(len(self))))

    def other_columns(self) -> pd.DataFrame:
        """Return `given_columns` without those that gave the images, labels, patients, eyes and so on."""
        return self.given_columns().drop(columns=list(self.info.standard_columns), errors="ignore")

    def identify(self, rows: np.ndarray, repeat: int = 0, fold: int = 0) -> pd.DataFrame:
        """Return the columns that every predictions table starts with, for each sample among these rows.

        A patient's `id` is the patient's own, `image` lists the files with semicolons, and `image_count` counts them.
        """
        table, images = self.table.iloc[first := self.first_rows(rows)], first_file(self.table.iloc[rows])
        if len(first) < len(rows):
            images = images.groupby(self.sample_index(rows)).agg(";".join).set_axis(table.index)
        columns = {"id": self.sample_ids.iloc[first], "image": images, "patient": table.patient}
        columns |= {"image_count": np.bincount(self.sample_index(rows))} if self.info.unit == "patient" else {}
        return pd.DataFrame(columns | {"repeat": repeat, "fold": fold, "label": table.label})

    def with_given_columns(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Return a predictions table followed by the dataset's own columns.

        A heading that a predictions table uses itself gets the prefix `data_`, unless the column repeats ours.
        """
        ours, columns = self.identify(np.arange(len(self))), dict[str, pd.Series]()
        for heading, column in self.sample_columns().items():
            if heading in ours and (ours[heading] == column).all():
                continue
            while is_reserved(heading) or heading in columns:
                heading = f"data_{heading}"
            columns[heading] = column
        return predictions.join(pd.DataFrame(columns, ours.index).set_axis(ours.id), on="id")

    def take(self, rows: np.ndarray | pd.Series) -> Self:
        """Return the samples at these positions."""
        return replace(self, table=self.table.iloc[np.asarray(rows)].reset_index(drop=True))

    def with_columns(self, **columns: object) -> Self:
        """Return the samples with these columns of `table` added or replaced."""
        return replace(self, table=self.table.assign(**columns))

    def with_covariates(self, covariates: Covariates) -> Self:
        """Return the samples with these of the dataset's own columns encoded. A patient has the mean of their rows."""
        encoded = sample_means(covariates.encode(self.given.reindex(self.table.id), self.info.title), self.units)
        columns = dict(zip(_covariate_columns(covariates), encoded.T, strict=True))
        return replace(self.with_columns(**columns), info=replace(self.info, covariates=covariates))

    def with_note(self, text: str, ids: Iterable[str] = (), kind: NoteKind = "data") -> Self:
        """Return the samples with one more note."""
        return replace(self, notes=(*self.notes, Note(kind, text, tuple(ids))))

    def with_excluded(self, count: int, reason: str) -> Self:
        """Count rows that were dropped. `reason` completes "Images left out, as they ..."."""
        return replace(self, excluded=(*self.excluded, (reason, int(count)))) if count else self

    def with_left_out(self, files: Collection[str], reason: str, listed: bool = True) -> Self:
        """Record files that are not used.

        Args:
            files: Their names.
            reason: Completes "Images left out, as they ...".
            listed: Whether they are among the dataset's rows.
        """
        if not len(files):
            return self
        noted = self.with_note(f"Images left out, as they {reason}: {len(files)}.", files)
        noted = noted.with_excluded(len(files), reason) if listed else noted
        return replace(noted, left_out=(*self.left_out, *((file, reason) for file in files)))

    def with_digests(self, digests: list[list[str]]) -> Self:
        """Record each sample's files by content. Patients who share an image become one patient."""
        table = self.table
        merged = self.with_columns(digest=["+".join(files) for files in digests], given_patient=table.patient)
        merged = merged.with_given_patients().join_patients(merged.exact_copies())
        if (unknown := int((table.patient == "").sum())) == len(table):
            pairs = int(table.likely_patient[table.likely_patient != ""].duplicated().sum())
            return merged.with_note(_LIKELY_PAIRS.format(pairs)) if pairs else merged.with_note(_BY_IMAGE, kind="folds")
        if unknown:
            return merged.with_note(f"{unknown} images have no patient id; each counts as a patient of its own.")
        return merged

    def with_given_patients(self) -> Self:
        """Return the samples with no copies joined. An image without a likely patient is a patient of its own."""
        given, likely = self.table.given_patient, self.table.likely_patient
        return self.with_columns(patient=given.where(given != "", likely.where(likely != "", self.table.id)))

    def exact_copies(self) -> np.ndarray:
        """Return (pairs, 2): the first row that has a file, and each later row that has the same file."""
        pairs = np.column_stack([self.files.groupby("digest").row.transform("first"), self.files.row])
        return pairs[pairs[:, 0] != pairs[:, 1]]

    def join_patients(self, pairs: np.ndarray) -> Self:
        """Return the samples with the patients of each pair of rows, (pairs, 2), merged into one."""
        if (self.patients[pairs[:, 0]] == self.patients[pairs[:, 1]]).all():
            return self
        groups = components(self.patients[pairs], len(self))[self.patients]
        # Codes are in the order of the names, so each group takes its first name.
        first = pd.Series(self.patients).groupby(groups).transform("min")
        return self.with_columns(patient=np.sort(self.table.patient.unique().astype(object))[first])


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return the connected component of each of `count` nodes, given the edges (pairs, 2)."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _covariate_columns(covariates: Covariates) -> list[str]:
    return [f"covariate {name}" for name in covariates.names]
