"""Remarks that a reader of the results must know."""

from dataclasses import dataclass
from typing import Literal

from retinalab.errors import listing

NoteKind = Literal["data", "folds", "settings", "training", "audit", "scores"]


@dataclass(frozen=True)
class Exclusion:
    """Images that were left out, as one step of the flow from a table's rows to the scored images.

    Attributes:
        reason: Completes "Left out, as they ...", and names no image or patient.
        ids: Every one of the images, by its sample id where it has one.
    """

    reason: str
    ids: tuple[str, ...]


@dataclass(frozen=True)
class Note:
    """One remark. `str(note)` is its text followed by a few of its ids.

    Attributes:
        kind: What it is about.
        text: The remark, which names no image or patient.
        ids: The images or patients concerned. A report without images leaves them out.
        exclusion: The images that it reports as left out, if any.
    """

    kind: NoteKind
    text: str
    ids: tuple[str, ...] = ()
    exclusion: Exclusion | None = None

    def __str__(self) -> str:
        return f"{self.text} They include: {listing(self.ids, 4)}." if self.ids else self.text
