"""Remarks that a reader of the results must know."""

from dataclasses import dataclass
from typing import Literal

from retinalab.errors import listing

NoteKind = Literal["data", "folds", "settings", "training", "audit", "scores"]


@dataclass(frozen=True)
class Note:
    """One remark. `str(note)` is its text followed by a few of its ids.

    Attributes:
        kind: What it is about.
        text: The remark, which names no image or patient.
        ids: The images or patients concerned. A report without images leaves them out.
    """

    kind: NoteKind
    text: str
    ids: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.text} They include: {listing(self.ids, 4)}." if self.ids else self.text
