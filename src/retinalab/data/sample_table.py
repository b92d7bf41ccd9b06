"""The sample table: all that the rest of the package knows of a dataset."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from retinalab.errors import examples
from retinalab.imaging.capture import Point, Source
from retinalab.targets.label_scheme import LabelScheme

# Text is empty where unknown. Files are relative to the root; `split` is the official role.
# `likely_patient` keeps images together that have no patient id, but are probably one person's.
TEXT_COLUMNS = ("id", "image", "faf", "mask", "disc_mask", "label", "patient", "likely_patient", "eye", "split")
POINT_COLUMNS = ("disc_x", "disc_y", "faf_disc_x", "faf_disc_y")
UNPLACED = "other"  # as a role: the split puts the sample in none of its parts
BY_IMAGE = (
    "There are no patient ids, so the folds are by image: if a patient has several images, they can fall on both "
    "sides and the scores are then too good."
)
_LIKELY_PAIRS = (
    "There are no patient ids, but the table seems to list a patient's two eyes together. So {} pairs of neighbouring "
    "rows each count as one patient. Other images of the same patient go unnoticed."
)


class MaskRule(Protocol):
    """How a dataset's mask files mark the lesion. Its `repr` is a cache key."""

    def marks(self, path: Path) -> np.ndarray:
        """Return the marked pixels of a mask file, (height, width) bool."""


@dataclass(frozen=True)
class SampleTable:
    """A row per sample, sorted by id. `with_digests` adds `digest` and `given_patient`, and fills `patient`."""

    table: pd.DataFrame
    scheme: LabelScheme
    root: Path
    notes: tuple[str, ...] = field(default=())  # what a reader of the results must know
    left_out: tuple[tuple[str, str], ...] = ()  # files, each with the reason
    mask_rule: MaskRule | None = None  # where the task is masks
    keeps_split: bool = False  # whether `split` is the user's own, which a run follows by default

    @classmethod
    def of(cls, rows: pd.DataFrame, scheme: LabelScheme, root: Path) -> "SampleTable":
        table = rows.reindex(columns=[*TEXT_COLUMNS, *POINT_COLUMNS, "cup_ratio"])
        for name in TEXT_COLUMNS:
            table[name] = table[name].astype(object).fillna("").astype(str)
        table = table.astype(dict.fromkeys([*POINT_COLUMNS, "cup_ratio"], float))
        return cls(table.sort_values("id", ignore_index=True), scheme, root)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def needed_classes(self) -> set[str]:
        """Those that training must meet. A segmenter can do without healthy eyes."""
        return set(self.table.label) - set(self.scheme.classes[:1] if self.mask_rule else ())

    @property
    def has_own_split(self) -> bool:
        """Whether the user has set some of the images aside for validation or testing."""
        return self.keeps_split and bool(self.table.split.isin(["val", "test"]).any())

    @cached_property
    def labels(self) -> np.ndarray:
        return np.asarray(pd.Categorical(self.table.label, self.scheme.classes).codes, np.int64)

    @cached_property
    def patients(self) -> np.ndarray:
        return pd.factorize(self.table.patient, sort=True)[0]

    @cached_property
    def sources(self) -> "Sources":
        return Sources(self.table, self.root)

    @cached_property
    def files(self) -> pd.DataFrame:
        """A row for each image file, in the samples' order: its sample's `row`, its `column`, `file` and `digest`."""
        columns = np.array(["image", "faf"])
        names = self.table[columns].to_numpy()
        row, place = np.nonzero(names != "")
        digests = [digest for joined in self.table.digest for digest in joined.split("+")]
        return pd.DataFrame({"row": row, "column": columns[place], "file": names[row, place], "digest": digests})

    @property
    def fingerprint(self) -> str:
        """Changes with any image, label, mask or annotation, but not with where the data lies."""
        unused = ["cup_ratio"] * bool(self.table.cup_ratio.isna().all())
        table = self.table.drop(columns=["image", "faf", "mask", "disc_mask", "likely_patient", *unused])
        content = table.to_csv(index=False, lineterminator="\n")
        return hashlib.sha256(content.encode()).hexdigest()

    def take(self, rows: np.ndarray | pd.Series) -> "SampleTable":
        return replace(self, table=self.table.iloc[np.asarray(rows)].reset_index(drop=True))

    def with_columns(self, **columns: object) -> "SampleTable":
        return replace(self, table=self.table.assign(**columns))

    def noting(self, note: str) -> "SampleTable":
        return replace(self, notes=(*self.notes, note))

    def leaving_out(self, files: Collection[str], reason: str) -> "SampleTable":
        if not len(files):
            return self
        noted = self.noting(f"Images left out, as they {reason}: {len(files)}.{examples(files)}")
        return replace(noted, left_out=(*self.left_out, *((file, reason) for file in files)))

    def with_digests(self, digests: list[list[str]]) -> "SampleTable":
        """Record each sample's files by content. Patients who share an image become one patient."""
        table = self.table
        merged = self.with_columns(digest=["+".join(files) for files in digests], given_patient=table.patient)
        merged = merged.with_given_patients().joined(merged.exact_copies())
        if (unknown := int((table.patient == "").sum())) == len(table):
            pairs = int(table.likely_patient[table.likely_patient != ""].duplicated().sum())
            merged = merged.noting(_LIKELY_PAIRS.format(pairs) if pairs else BY_IMAGE)
        elif unknown:
            merged = merged.noting(f"{unknown} images have no patient id; each counts as a patient of its own.")
        return merged

    def with_given_patients(self) -> "SampleTable":
        """Return the samples with no copies joined. An image without a likely patient is a patient of its own."""
        given, likely = self.table.given_patient, self.table.likely_patient
        return self.with_columns(patient=given.where(given != "", likely.where(likely != "", self.table.id)))

    def exact_copies(self) -> np.ndarray:
        """(pairs, 2): each row that has a file again, after the first row that has it."""
        pairs = np.column_stack([self.files.groupby("digest").row.transform("first"), self.files.row])
        return pairs[pairs[:, 0] != pairs[:, 1]]

    def joined(self, pairs: np.ndarray) -> "SampleTable":
        """The patients of each pair of rows become one patient."""
        if (self.patients[pairs[:, 0]] == self.patients[pairs[:, 1]]).all():
            return self
        groups = linked(self.patients[pairs], len(self))[self.patients]
        # Codes are in the order of the names, so each group takes its first name.
        first = pd.Series(self.patients).groupby(groups).transform("min")
        return self.with_columns(patient=np.sort(self.table.patient.unique().astype(object))[first])


class Sources(Sequence):
    """A table's rows as `Source`s. They are made when asked for, as 50,000 paths take time and memory."""

    def __init__(self, table: pd.DataFrame, root: Path) -> None:
        self.root, self.names = root, table[["image", "faf", "eye"]].to_numpy()
        self.points = table[list(POINT_COLUMNS)].to_numpy(float)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: Any) -> Any:
        (image, faf, eye), points = self.names[row], self.points[row].tolist()
        files = (self.root / image if image else None, self.root / faf if faf else None)
        return Source(*files, eye or None, _point(*points[:2]), _point(*points[2:]))


def linked(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` things, which is the same for those that a chain of pairs joins."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _point(x: float, y: float) -> Point | None:
    return (float(x), float(y)) if x == x and y == y else None
