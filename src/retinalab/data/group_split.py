"""`split=group`: leaving out one site, camera or other group at a time."""

from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from retinalab.data.column_splits import ByColumn, also_in, can_validate, leaves_enough
from retinalab.data.column_values import as_groups, group_key, natural_key
from retinalab.data.label_parsing import one_spelling, whole_numbers
from retinalab.data.plan import Record
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import kept_together
from retinalab.errors import InputError, listing
from retinalab.questions import Answer, Question, Unclear
from retinalab.settings import settings
from retinalab.stratify import assign_parts, random_ranks

_MOST_FOLDS = 20  # more groups than this are left out one at a time only on request
_FEW_PATIENTS = 3  # a group this small may be a typing error


@settings
class Group(ByColumn):
    """Each group of a column, such as a site, is tested by a model that learned from the others.

    Attributes:
        n_folds: The number of folds to share whole groups among. By default each group has its own.
    """

    if_leaking: ClassVar[str] = "The fold that tests them does not learn from their images in other groups."

    column: str = "site"
    n_folds: Annotated[int, Field(ge=2)] | None = None

    def roles(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        every, shared = self._sides(samples, repeat, record), np.zeros(len(samples), bool)
        for roles in every.values():
            shared |= (leaking := also_in(samples, roles, "train", "test"))
            roles[leaking] = ""
        if shared.any():
            count = len(np.unique(samples.patients[shared]))
            text = f"Patients, or copies of one image, with more than one {self.column}: {count}. {self.if_leaking}"
            record.note(text, samples.table.id[shared])
            record.testing.append("No fold learned from images that its test patients had in other groups.")
        return every

    def names(self, samples: SampleTable, repeat: int) -> dict[int, str]:
        members = self._members(self._groups(samples, Record()), samples, repeat)
        return {index: listing(names, 3, " + ").replace("+ and ", "+ ") for index, names in enumerate(members)}

    def describe(self) -> str:
        if self.n_folds:
            return f"{self.n_folds}-fold cross-validation by {self.column}"
        return f"leaving out one {self.column} at a time"

    def _validation(self, samples: SampleTable, rows: np.ndarray, record: Record, *salt: object) -> np.ndarray | None:
        groups = self._groups(samples, record).iloc[rows]
        labels, patients = samples.labels[rows], samples.patients[rows]
        sizes, wanted = groups.value_counts(), self.val_share * len(rows)
        ranks = random_ranks(map(group_key, sizes.index), self.seed, *salt)
        held_out, enough = np.zeros(len(rows), bool), False
        # Groups that are larger than wanted come last, since networks do not train on them.
        for name in sizes.index[np.lexsort((ranks, np.maximum(sizes, wanted)))]:
            more = held_out | np.isin(patients, patients[groups.to_numpy() == name])
            if enough and abs(more.sum() - wanted) >= abs(held_out.sum() - wanted):
                break
            if leaves_enough(labels, more):
                held_out, enough = more, can_validate(labels, more, self.val_share)
        if enough:
            record.validation.insert(0, "Whole groups were set aside for validation.")  # before any exception to it
            return held_out
        text = (
            f"In folds where no {self.column} could be spared for validation, with enough of each class on both sides, "
            "validation patients were drawn at random from the training groups."
        )
        record.validation.append(text)
        record.note(f"{text} Validation scores may then be too good; test scores are not.")
        return None

    def _sides(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        groups = self._groups(samples, record)
        patients = pd.Series(samples.patients).groupby(groups.to_numpy()).nunique().drop("", errors="ignore")
        self._check(patients, self._on_empty_cells(groups, samples))
        if len(few := patients[patients <= _FEW_PATIENTS]) and not self.n_folds:
            names = listing(f"{name} ({count})" for name, count in few.items())
            record.note(f"Groups with very few patients: {names}. If one is a misspelling of another, correct it.")
        members = self._members(groups, samples, repeat)
        record.testing.append(
            f"The images were grouped by {self.column} ({len(patients)} groups), and each group was tested by a model "
            f"that had not learned from it, in {len(members)} folds. {kept_together(samples)}"
        )
        others = np.where(groups == "", "", "train")
        return {index: np.where(groups.isin(names), "test", others) for index, names in enumerate(members)}

    def _groups(self, samples: SampleTable, record: Record) -> pd.Series:
        """Return each sample's group, indexed by id."""
        groups = as_groups(cells := self._find(samples))
        pairs = pd.DataFrame({"cell": cells, "group": groups}).drop_duplicates()
        spellings = one_spelling(whole_numbers(pairs.cell)).groupby(pairs.group).unique()
        if merged := [" = ".join(names) for names in spellings if len(names) > 1]:
            record.note(f"These were taken as spellings of one {self.column}: {listing(merged, separator='; ')}.")
        return self._filled(groups, samples, record)

    def _check(self, patients: pd.Series, questions: list[Question]) -> None:
        """Refuse groups that cannot make folds, given the number of patients in each."""
        count, setting = len(patients), f"split.column={self.column}"
        if count == 1:
            raise InputError(
                f"{setting} has only one group, '{patients.index[0]}'. Name another column, or use split=cv5."
            )
        if patients.median() == 1 and count > 2:
            raise InputError(
                f"{setting} has {count} groups, mostly of one patient. Name a column such as the site, or use "
                "split=cv5, which keeps patients together too. Choose a patient column with data.columns.patient."
            )
        if (self.n_folds or 0) > count:
            raise InputError(f"split.n_folds={self.n_folds} cannot work: {setting} has only {count} groups.")
        if count > _MOST_FOLDS and not self.n_folds:
            cases = {5: "to share whole groups among five folds", count: "to leave each out in turn"}
            answers = [Answer(f"split.n_folds={folds}", case) for folds, case in cases.items()]
            questions = [*questions, Question(f"{setting} has {count} groups, and each would need a model.", answers)]
        if questions:
            raise Unclear(questions)

    def _members(self, groups: pd.Series, samples: SampleTable, repeat: int) -> list[list[str]]:
        """Return the groups that each fold tests."""
        known = (groups != "").to_numpy()
        names = sorted(groups[known].unique(), key=natural_key)
        if not self.n_folds or self.n_folds == len(names):
            return [[name] for name in names]
        ranks = random_ranks(map(group_key, names), self.seed, repeat)[pd.Index(names).get_indexer(groups[known])]
        parts = assign_parts(ranks, samples.labels[known], [1.0] * self.n_folds, in_each=True)
        part_of = pd.Series(parts).groupby(groups[known].to_numpy()).first()[names]
        return [list(part_of.index[part_of == part]) for part in part_of.unique()]
