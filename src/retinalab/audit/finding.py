"""One thing that the audit found, with the images in question."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.sample_table import SampleTable
from retinalab.errors import examples, without_examples

COLUMNS = ["group", "id", "file", "label", "patient", "remark"]


@dataclass(frozen=True)
class Finding:
    title: str
    text: str  # names no image or patient
    images: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    named: bool = True  # false where the images are not at fault, and only show what is meant
    naming: str = ""  # the end of a note that names samples itself

    @classmethod
    def of_note(cls, note: str) -> "Finding":
        (text,) = without_examples([note])
        return cls("Note", text, naming=note.removeprefix(text))

    @property
    def note(self) -> str:
        if self.images.empty or not self.named:
            return self.text + self.naming
        groups = self.images.drop_duplicates(["group", "id"]).groupby("group", sort=False).id
        sets = (" and ".join(ids) if len(ids) < 4 else f"{ids.iloc[0]} and {len(ids) - 1} others" for _, ids in groups)
        return self.text + examples(sets)


def shown(samples: SampleTable, rows: Iterable[int], groups: Any = None, remarks: Any = "") -> pd.DataFrame:
    """A finding's images. Without `groups`, each stands alone."""
    table = samples.table.iloc[list(rows)].reset_index(drop=True)
    return table.assign(
        group=np.arange(len(table)) if groups is None else np.asarray(groups),
        file=table.image.where(table.image != "", table.faf),
        patient=table.given_patient,
        remark=remarks if isinstance(remarks, str) else list(remarks),
    )[COLUMNS]
