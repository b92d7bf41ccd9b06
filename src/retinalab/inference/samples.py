"""From the images that a user names to the samples that a model takes: single eyes, or patients."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from retinalab.errors import InputError, listing
from retinalab.imaging.reading import dicom_tags
from retinalab.imaging.source import Source
from retinalab.inference.inputs import Item


@dataclass(frozen=True)
class Sample:
    """What gets one prediction, and one row of output.

    Attributes:
        items: One eye, or any number of a patient's.
        patient: The patient's id, if it is known.
    """

    items: tuple[Item, ...]
    patient: str = ""

    @property
    def sources(self) -> list[Source]:
        """The files and annotations of each eye."""
        return [item.source for item in self.items]

    @property
    def problem(self) -> str:
        """What is known to be wrong before any file is opened."""
        return " ".join(item.problem for item in self.items if item.problem)

    @property
    def covariates(self) -> np.ndarray | None:
        """The encoded covariates, (k,), as in training: the mean of the values that its rows know."""
        if (first := self.items[0].covariates) is None or len(self.items) == 1:
            return first
        rows = np.ma.masked_invalid([item.covariates for item in self.items])
        return rows.mean(axis=0).astype(np.float32).filled(np.nan)


def by_image(items: Sequence[Item]) -> list[Sample]:
    """Make each eye a sample."""
    return [Sample((item,), item.patient) for item in items]


def by_patient(items: Sequence[Item], patient: str | None = None, pattern: str | None = None) -> list[Sample]:
    """Group eyes into patients, in the order in which each first appears.

    Args:
        items: The eyes. Those from a table have its patient ids.
        patient: The id of the one patient whom all of them show.
        pattern: A regular expression whose first group is the patient in a file's name.

    Raises:
        InputError: If nothing says which files belong together, or if two things do.
    """
    listed = list(dict.fromkeys(item.patient for item in items if item.patient))
    if pattern is not None and (listed or patient is not None):
        other = "the table's patient column" if listed else "--patient"
        raise InputError(f"--patient-pattern and {other} both give the patient. Keep one.")
    if patient is not None and len(listed) > 1:
        raise InputError(f"--patient says that all images show one patient, but the table has {listing(listed, 3)}.")
    if patient is not None or (len(items) == 1 and pattern is None):
        return [Sample(tuple(items), patient or "".join(listed))] if items else []
    if pattern is not None:
        ids = _from_names(items, pattern)
    else:
        ids = [item.patient for item in items] if listed else _from_dicom_tags(items)
        _refuse_shared_ids(items)
    groups: dict[str | int, list[Item]] = {}
    for place, (item, name) in enumerate(zip(items, ids, strict=True)):
        problem = item.problem or ("" if name else f"{item.name} has no patient id, so its other images are not known.")
        groups.setdefault(name or place, []).append(replace(item, problem=problem))
    return [Sample(tuple(group), name if isinstance(name, str) else "") for name, group in groups.items()]


def _from_names(items: Sequence[Item], pattern: str) -> list[str]:
    from retinalab.data.patients import ids_from_names

    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--patient-pattern '{pattern}' is no regular expression: {error}.") from error
    files = [item.source.files[0] if item.source.files else None for item in items]
    forms = [[file.stem if file else "" for file in files], [file.name if file else "" for file in files]]
    forms.append([file.as_posix() if file else "" for file in files])
    ids = ids_from_names(compiled, [pd.Series(form, dtype=object) for form in forms]).tolist()
    if items and not any(ids):
        raise InputError(
            f"--patient-pattern '{pattern}' finds no patient in names such as {listing(forms[1], 3)}. Its first group "
            "must match the patient."
        )
    return ids


def _from_dicom_tags(items: Sequence[Item]) -> list[str]:
    ids = [dicom_tags(item.source.files[0])[0] if item.source.files else "" for item in items]
    if items and len(set(ids) - {""}) < 2:  # an anonymiser gives every file the same id
        raise InputError(
            f"This model predicts from all of a patient's images together, and nothing says which of "
            f"these {len(items)} belong together. "
            "List them in a table with a `patient` column, or add --patient ID if they all show one "
            "patient, or --patient-pattern if their names hold the id."
        )
    return ids


def _refuse_shared_ids(items: Sequence[Item]) -> None:
    """Two clinics may each number their patients from 1."""
    tables = Counter(name for name, _ in {(item.patient, item.table) for item in items if item.patient})
    if shared := sorted(name for name, count in tables.items() if count > 1):
        raise InputError(
            f"Several tables have the patients {listing(shared, 3)}. Merge the tables if those are the same people; "
            "otherwise predict each table on its own."
        )
