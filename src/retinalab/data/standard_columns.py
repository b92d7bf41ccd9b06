"""The columns that have a meaning in every dataset's rows, and the files and annotations that they name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.imaging.source import ROLES, Point, Source

IMAGE_COLUMNS = [role.name for role in ROLES]
MASK_COLUMNS = ["mask", "disc_mask"]
POINT_COLUMNS = [column for role in ROLES for column in role.disc_columns]
# Text is empty where it is unknown. Files are relative to the root, and `split` is the dataset's own part.
# `likely_patient` keeps images together that have no patient id, but are probably one person's.
TEXT_COLUMNS = ["id", *IMAGE_COLUMNS, *MASK_COLUMNS, "label", "patient", "likely_patient", "eye", "split"]
UNPLACED = "other"  # in `split`: the sample belongs to none of the parts


class Sources(Sequence):
    """A table's rows as `Source`s. They are made on demand, as 50,000 paths take time and memory."""

    def __init__(self, table: pd.DataFrame, root: Path) -> None:
        self.root, self.names, self.eyes = root, table[IMAGE_COLUMNS].to_numpy(), table.eye.to_numpy()
        self.points = table[POINT_COLUMNS].to_numpy(float).reshape(len(table), len(ROLES), 2)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: Any) -> Any:
        fields: dict[str, Any] = {"eye": self.eyes[row] or None}
        for role, name, point in zip(ROLES, self.names[row], self.points[row].tolist(), strict=True):
            fields |= {role.name: self.root / name if name else None, role.disc: _point(*point)}
        return Source(**fields)


def mask_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of a sample table, or of a reader's rows, that can name mask files."""
    return MASK_COLUMNS + [name for name in table if name.startswith("mask_") and name != "mask_digest"]


def standard_columns(rows: pd.DataFrame) -> list[str]:
    """Return the columns of a reader's rows that have a meaning here. The others are the dataset's own."""
    ours = {*TEXT_COLUMNS, *mask_columns(rows), *POINT_COLUMNS, "absent", "left_out"}
    return [name for name in rows if name in ours]


def first_file(table: pd.DataFrame) -> pd.Series:
    """Return the first image file that each row names, or an empty text."""
    names, *others = (table[column] for column in IMAGE_COLUMNS if column in table)
    for other in others:
        names = names.where(names != "", other)
    return names


def _point(x: float, y: float) -> Point | None:
    return (float(x), float(y)) if x == x and y == y else None
