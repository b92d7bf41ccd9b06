"""A finding of the audit, and the images that it concerns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from retinalab.audit.labels import labels_of
from retinalab.data.sample_table import SampleTable
from retinalab.data.standard_columns import first_file
from retinalab.notes import Note

COLUMNS = ["group", "id", "file", "label", "patient", "remark"]


class Severity(IntEnum):
    """How much a finding matters, the worst first."""

    STOPS = 0  # a run is refused
    MISLEADS = 1  # a run's results may be wrong or too good
    MINOR = 2  # a run deals with it, or it is only worth knowing


@dataclass(frozen=True)
class Finding:
    """One finding.

    Attributes:
        title: Its heading.
        text: A description that names no image or patient.
        advice: What to do about it, which names none either.
        severity: How much it matters.
        images: The images to show, with `COLUMNS`.
        ids: The sample ids to list in its note. By default, they are taken from `images`.
    """

    title: str
    text: str
    advice: str
    severity: Severity
    images: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    ids: tuple[str, ...] | None = None

    @property
    def examples(self) -> tuple[str, ...]:
        """The ids that it concerns, with each group of its images as one entry."""
        if self.ids is not None:
            return self.ids
        groups = self.images.drop_duplicates(["group", "id"]).groupby("group", sort=False).id
        return tuple(
            " and ".join(ids) if len(ids) < 4 else f"{ids.iloc[0]} and {len(ids) - 1} others" for _, ids in groups
        )

    @property
    def note(self) -> Note:
        """The finding as a note among a run's results. Only one that matters brings its advice."""
        text = self.text if self.severity == Severity.MINOR else f"{self.text} {self.advice}"
        return Note("audit", text, self.examples)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings by severity, and otherwise in their order."""
    return sorted(findings, key=lambda finding: finding.severity)


def shown(samples: SampleTable, rows: Iterable[int], groups: Any = None, remarks: Any = "") -> pd.DataFrame:
    """Return these rows as a finding's images. Without `groups`, each is a group of its own."""
    table = samples.table.iloc[list(rows)].reset_index(drop=True)
    return table.assign(
        group=np.arange(len(table)) if groups is None else np.asarray(groups),
        file=first_file(table),
        label=labels_of(samples).in_words(table.label),
        patient=table.given_patient,
        remark=remarks if isinstance(remarks, str) else list(remarks),
    )[COLUMNS]
