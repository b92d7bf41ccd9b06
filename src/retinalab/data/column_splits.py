"""What the splits that follow one of the dataset's own columns have in common."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from retinalab.data.column_values import as_text
from retinalab.data.plan import Plan, Record
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import Split
from retinalab.data.tables import find_column
from retinalab.errors import InputError, did_you_mean, listing
from retinalab.questions import Answer, Question
from retinalab.settings import settings
from retinalab.stratify import memberships

_LEAST_TRAINED = 1 / 3  # of each class of the images that a fold does not test


@settings
class ByColumn(Split):
    """The base of the splits by a column.

    Attributes:
        column: Its heading, whatever its letter case and punctuation.
        missing: What to do with an empty cell: `skip` the image, or take the value of the `patient`'s other images.
        val_by: Whether the validation set follows the `column` too, or is a random draw by `patient`.
    """

    column: str = ""
    missing: Literal["skip", "patient"] | None = None
    val_by: Literal["column", "patient"] = "column"

    def plan(self, samples: SampleTable) -> Plan:
        plan, record = super().plan(samples), Record()
        tested = {fold.name or "the test set": samples.table.label[fold.test].unique() for fold in plan.folds}
        least = samples.target.least_classes
        if alike := [f"{name} ({found[0]})" for name, found in tested.items() if len(found) < least]:
            record.note(f"All test images are of one class in {listing(alike)}, so no AUROC can be computed there.")
        return replace(plan, column=str(self._find(samples).name)).with_record(record)

    def given_roles(self, samples: SampleTable) -> list[np.ndarray]:
        return list(self._sides(samples, 0, Record()).values())

    def validation(self, samples: SampleTable, rows: np.ndarray, record: Record, *salt: object) -> np.ndarray | None:
        draw = self._validation if self.val_by == "column" else super().validation
        return draw(samples, rows, record, *salt)

    def _sides(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        """Return `roles` as the column gives them, so that a patient may be on both sides."""
        raise NotImplementedError

    def _validation(self, samples: SampleTable, rows: np.ndarray, record: Record, *salt: object) -> np.ndarray | None:
        """Return `validation` as the column gives it."""
        raise NotImplementedError

    def _find(self, samples: SampleTable) -> pd.Series:
        """Return the column as text, indexed by id."""
        given = samples.given.reindex(samples.table.id)
        if (column := find_column(given, [self.column], samples.root)) is None:
            others = f"Its columns are: {listing(given, 30)}." if given.shape[1] else "List it in a table (data=csv)."
            raise InputError(
                f"split.column={self.column} is no column of {samples.info.title}."
                f"{did_you_mean(self.column, given)} {others}"
            )
        if ((column := as_text(column)) == "").all():
            raise InputError(f"split.column={self.column} is empty in every row. Fill it in, or name another column.")
        return column

    def _filled(self, column: pd.Series, samples: SampleTable, record: Record) -> pd.Series:
        """Apply `missing` to a column of text. The cells that stay empty are recorded as left out."""
        if self.missing == "patient":
            theirs = _patients_value(column, samples)
            if count := ((column == "") & (theirs != "")).sum():
                record.note(f"Images that took their {self.column} from their patient's other images: {count}.")
            column = column.where(column != "", theirs)
        record.leave_out(column.index[column == ""], f"have no {self.column}")
        return column

    def _on_empty_cells(self, column: pd.Series, samples: SampleTable) -> list[Question]:
        if self.missing or not (empty := column == "").any():
            return []
        answers = [Answer("split.missing=skip", "to leave these images out")]
        if count := (_patients_value(column, samples)[empty] != "").sum():
            rest = f" ({count} have some), and leave the rest out" * int(count < empty.sum())
            answer = Answer("split.missing=patient", f"to take it from the patient's other images{rest}")
            answers.insert(bool(rest), answer)
        text = f"{empty.idxmax()} has no {column.name} (such images: {empty.sum()} of {len(empty)})."
        return [Question(text, answers)]


def also_in(samples: SampleTable, roles: np.ndarray, role: str, other: str) -> np.ndarray:
    """Return whether each sample has `role`, while a sample of the same patient has the `other` role."""
    return (roles == role) & np.isin(samples.patients, samples.patients[roles == other])


def leaves_enough(labels: np.ndarray, held_out: np.ndarray) -> bool:
    """Return whether enough of each stratum is left for training, if these samples are held out for validation."""
    strata = memberships(labels)
    return bool((strata[~held_out].sum(axis=0) >= _LEAST_TRAINED * strata.sum(axis=0)).all())


def can_validate(labels: np.ndarray, held_out: np.ndarray, share: float) -> bool:
    """Return whether these samples mix the strata, and have half of what a stratified `share` has of each."""
    strata = memberships(labels)
    counts, found = strata.sum(axis=0), strata[held_out].sum(axis=0)
    is_mixed = np.count_nonzero(found) > 1 or np.count_nonzero(counts) == 1
    return bool(is_mixed and (found >= share * counts // 2).all())


def _patients_value(column: pd.Series, samples: SampleTable) -> pd.Series:
    """Return the one value that each sample's patient has, or an empty text if there are none or several."""
    known = column.where(column != "").groupby(samples.patients)
    return known.transform("first").where(known.transform("nunique") == 1, "")
