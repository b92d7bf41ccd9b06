"""The sample table: all that the rest of the package knows of a dataset."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from retinalab.data.scales import Scale
from retinalab.imaging.capture import Point, Source

# Text is empty where unknown. Files are relative to the root; `split` is the official role.
TEXT_COLUMNS = ("id", "image", "faf", "mask", "disc_mask", "label", "patient", "eye", "split")
POINT_COLUMNS = ("disc_x", "disc_y", "faf_disc_x", "faf_disc_y")
BY_IMAGE = (
    "There are no patient ids, so the folds are by image: if a patient has several images, they can fall on both "
    "sides and the scores are then too good."
)
ANY_MARK = (1, 2**16)


@dataclass(frozen=True)
class Samples:
    """A row per sample, sorted by id. After `with_digests` it has `digest`, and a patient in every row."""

    table: pd.DataFrame
    scale: Scale
    root: Path
    notes: tuple[str, ...] = field(default=())  # what a reader of the results must know
    mask_levels: tuple[int, int] | None = None  # where the task is masks, the values that mark the lesion

    @classmethod
    def of(cls, rows: pd.DataFrame, scale: Scale, root: Path) -> "Samples":
        table = rows.reindex(columns=[*TEXT_COLUMNS, *POINT_COLUMNS])
        for name in TEXT_COLUMNS:
            table[name] = table[name].astype(object).fillna("").astype(str)
        table = table.astype(dict.fromkeys(POINT_COLUMNS, float))
        return cls(table.sort_values("id", ignore_index=True), scale, root)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def needed_classes(self) -> set[str]:
        """Those that training must meet. A segmenter can do without healthy eyes."""
        return set(self.table.label) - set(self.scale.classes[:1] if self.mask_levels else ())

    @cached_property
    def labels(self) -> np.ndarray:
        return np.asarray(pd.Categorical(self.table.label, self.scale.classes).codes, np.int64)

    @cached_property
    def patients(self) -> np.ndarray:
        return pd.factorize(self.table.patient, sort=True)[0]

    @cached_property
    def sources(self) -> list[Source]:
        return sources_of(self.table, self.root)

    @property
    def fingerprint(self) -> str:
        """Changes with any image, label or annotation, but not with where the data lies."""
        content = self.table.drop(columns=["image", "faf", "mask", "disc_mask"]).to_csv(
            index=False, lineterminator="\n"
        )
        return hashlib.sha256(content.encode()).hexdigest()

    def take(self, rows: np.ndarray | pd.Series) -> "Samples":
        return replace(self, table=self.table.iloc[np.asarray(rows)].reset_index(drop=True))

    def with_columns(self, **columns: object) -> "Samples":
        return replace(self, table=self.table.assign(**columns))

    def noting(self, note: str) -> "Samples":
        return replace(self, notes=(*self.notes, note))

    def with_digests(self, digests: list[list[str]]) -> "Samples":
        """Record each sample's files by content. Patients who share an image become one patient."""
        table = self.table
        patients = table.patient.where(table.patient != "", table.id)
        codes, names = pd.factorize(patients, sort=True)
        owners = np.repeat(codes, [len(files) for files in digests])
        contents, distinct = pd.factorize(np.array([digest for files in digests for digest in files]))
        nodes = len(names) + len(distinct)
        links = coo_array((np.ones(len(owners)), (owners, len(names) + contents)), shape=(nodes, nodes))
        groups = connected_components(links, directed=False)[1][codes]
        merged = self.with_columns(
            digest=["+".join(files) for files in digests], patient=patients.groupby(groups).transform("min")
        )
        if (unknown := int((table.patient == "").sum())) == len(table):
            merged = merged.noting(BY_IMAGE)
        elif unknown:
            merged = merged.noting(f"{unknown} images have no patient id; each counts as a patient of its own.")
        if copies := len(contents) - len(distinct):
            conflicts = int((merged.table.groupby("digest").label.nunique() > 1).sum())
            merged = merged.noting(
                f"Images that are exact copies of another: {copies}, of which {conflicts} disagree with it "
                "on the label. Copies count as one patient."
            )
        return merged


def sources_of(table: pd.DataFrame, root: Path) -> list[Source]:
    return [
        Source(
            root / row.image if row.image else None,
            root / row.faf if row.faf else None,
            row.eye or None,
            _point(row.disc_x, row.disc_y),
            _point(row.faf_disc_x, row.faf_disc_y),
        )
        for row in table.itertuples()
    ]


def _point(x: float, y: float) -> Point | None:
    return (float(x), float(y)) if x == x and y == y else None
