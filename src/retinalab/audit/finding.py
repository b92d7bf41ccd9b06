"""A finding of the audit, and the images that it concerns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.sample_table import SampleTable, first_file
from retinalab.notes import Note

COLUMNS = ["group", "id", "file", "label", "patient", "remark"]


@dataclass(frozen=True)
class Finding:
    """One finding.

    Attributes:
        title: Its heading.
        text: A description that names no image or patient.
        images: The images to show, with `COLUMNS`.
        ids: The sample ids to list in its note. By default, they are taken from `images`.
    """

    title: str
    text: str
    images: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    ids: tuple[str, ...] | None = None

    @classmethod
    def of_note(cls, note: Note) -> Finding:
        """Return a finding that only repeats a note."""
        return cls("Note", note.text, ids=note.ids)

    @property
    def note(self) -> Note:
        """The finding as a note, which names each group of its images."""
        if self.ids is not None:
            return Note("audit", self.text, self.ids)
        groups = self.images.drop_duplicates(["group", "id"]).groupby("group", sort=False).id
        sets = (" and ".join(ids) if len(ids) < 4 else f"{ids.iloc[0]} and {len(ids) - 1} others" for _, ids in groups)
        return Note("audit", self.text, tuple(sets))


def shown(samples: SampleTable, rows: Iterable[int], groups: Any = None, remarks: Any = "") -> pd.DataFrame:
    """Return these rows as a finding's images. Without `groups`, each is a group of its own."""
    table = samples.table.iloc[list(rows)].reset_index(drop=True)
    return table.assign(
        group=np.arange(len(table)) if groups is None else np.asarray(groups),
        file=first_file(table),
        patient=table.given_patient,
        remark=remarks if isinstance(remarks, str) else list(remarks),
    )[COLUMNS]
