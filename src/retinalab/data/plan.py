"""A run's folds, and the record of how they were made."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from retinalab.data.sample_table import SampleTable
from retinalab.data.strata import required_groups
from retinalab.errors import InputError, listing
from retinalab.notes import Note

ROLES = ("train", "val", "test")
_INNER_FOLDS = (
    "Validation predictions came from inner cross-validation over each fold's training patients, on all of whom the "
    "model was then fitted."
)
_REFITTED = "After validation, the model was fitted again on the training and validation sets together."
_SOME_INNER_FOLDS = (
    "Where the validation set was small or drawn at random, inner cross-validation over patients took its place."
)


@dataclass(frozen=True)
class Fold:
    """One fold.

    Attributes:
        repeat: The repetition of the split that it belongs to.
        index: Its number within that repetition.
        number: Its number within the run, which names its folder.
        train, val, test: Rows of the sample table.
        name: The group that it tests, such as a site, if the split is by groups.
        fixed_validation: Whether `val` is another site or period, and large enough to take the place of the inner
            folds on which some methods validate. Those mix the sites and periods.
    """

    repeat: int
    index: int
    number: int
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    name: str = ""
    fixed_validation: bool = False

    @property
    def learned(self) -> np.ndarray:
        """The rows that a method may see, in order."""
        return np.union1d(self.train, self.val)

    @property
    def title(self) -> str:
        """Its number and any name, to follow the word "fold" in a message."""
        return f"{self.index} ({self.name})" if self.name else str(self.index)

    def with_name(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table of this fold's rows with the column `fold_name` after `fold`, if the fold has a name."""
        if self.name:
            table = table.copy()
            table.insert(table.columns.get_loc("fold") + 1, "fold_name", self.name)
        return table

    def check(self, samples: SampleTable) -> None:
        """Refuse a fold that leaks, or lacks a part or a class."""
        for role in ROLES:
            if not len(getattr(self, role)):
                raise InputError(f"Fold {self.title} has no {role} samples. Use more patients or another split.")
        sides = np.concatenate([np.unique(samples.patients[getattr(self, role)]) for role in ROLES])
        if len(shared := np.flatnonzero(np.bincount(sides) > 1)):
            names = samples.table.patient[np.isin(samples.patients, shared)].unique()
            raise InputError(
                f"Fold {self.title} has the same patient, or copies of one image, in two roles: {listing(names)}. "
                "Give each patient one role."
            )
        if unseen := [group.title for group in required_groups(samples) if not group.rows[self.train].any()]:
            others = " run only the other folds with split.folds," * bool(self.name)
            raise InputError(
                f"Fold {self.title} has no training sample of {listing(unseen)}. "
                f"Add patients,{others} merge or drop some with data.relabel or choose another split."
            )


@dataclass
class Record:
    """What a split has to say while it makes the folds.

    Attributes:
        notes: What a reader of the results must know.
        testing, validation: Sentences for a paper's methods, on how the test and the validation sets were drawn.
        reasons: By id, why a sample was left out.
    """

    notes: list[Note] = field(default_factory=list)
    testing: list[str] = field(default_factory=list)
    validation: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)

    def note(self, text: str, ids: Iterable[str] = ()) -> None:
        """Add a note on the folds."""
        self.notes.append(Note("folds", text, tuple(ids)))

    def leave_out(self, ids: Collection[str], reason: str) -> None:
        """Record samples that are not used, if there are any. `reason` completes "Images left out, as they ..."."""
        if len(ids):
            self.note(f"Images left out, as they {reason}: {len(ids)}.", ids)
            self.reasons |= dict.fromkeys(ids, reason)


@dataclass(frozen=True)
class Plan:
    """A run's folds.

    Attributes:
        folds: The folds that are run.
        description: The protocol in a few words.
        notes, testing, validation, reasons: As in `Record`.
        column: The heading of the dataset's own column that the split follows, if there is one.
    """

    folds: list[Fold]
    description: str
    notes: list[Note]
    testing: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)
    column: str = ""

    @property
    def rows(self) -> np.ndarray:
        """Every sample that some fold uses."""
        return np.unique(np.concatenate([getattr(fold, role) for fold in self.folds for role in ROLES]))

    def methods(self, out_of_fold: bool) -> str:
        """Return the protocol in full sentences. `out_of_fold` says whether the method validates by inner folds."""
        fixed, validation = [fold.fixed_validation for fold in self.folds], list(self.validation)
        if out_of_fold and any(fixed):
            validation += [_SOME_INNER_FOLDS] * (not all(fixed)) + [_REFITTED]
        elif out_of_fold:
            validation = [_INNER_FOLDS]
        return " ".join([*self.testing, *validation])

    def as_fitted(self, out_of_fold: bool) -> Plan:
        """Return the parts that a method used. One that validates by inner folds has no validation set of its own."""
        folds = [
            replace(fold, train=fold.learned, val=fold.val[:0]) if out_of_fold and not fold.fixed_validation else fold
            for fold in self.folds
        ]
        return replace(self, folds=folds)

    def left_out(self, samples: SampleTable) -> list[tuple[str, str]]:
        """Return the id of each sample that no fold uses, with a reason that completes "Left out, as they ..."."""
        ids = np.delete(samples.table.id.to_numpy(), self.rows)
        return [(name, self.reasons.get(name, "are in none of the folds that were run")) for name in ids]

    def without(self, rows: np.ndarray, samples: SampleTable) -> Plan:
        """Return the same folds without these rows, and check them again."""
        folds = []
        for fold in self.folds:
            train, val, test = (np.setdiff1d(getattr(fold, role), rows) for role in ROLES)
            folds.append(replace(fold, train=train, val=val, test=test))
            folds[-1].check(samples)
        return replace(self, folds=folds)

    def with_record(self, record: Record) -> Plan:
        """Return the plan with more said of it. Nothing is said twice, and a sample keeps its first reason."""
        return replace(
            self,
            notes=list(dict.fromkeys([*self.notes, *record.notes])),
            testing=tuple(dict.fromkeys([*self.testing, *record.testing])),
            validation=tuple(dict.fromkeys([*self.validation, *record.validation])),
            reasons={**record.reasons, **self.reasons},
        )

    def table(self, samples: SampleTable) -> pd.DataFrame:
        """Return the content of splits.csv."""
        return pd.concat(
            fold.with_name(rows.assign(repeat=fold.repeat, fold=fold.index, role=role))
            for fold in self.folds
            for role in ROLES
            for rows in [samples.table.loc[getattr(fold, role), ["id", "patient"]]]
        )


def check_whole_samples(folds: list[Fold], samples: SampleTable) -> None:
    """Refuse folds that would test a patient's sample in parts, or give it the label of images that are not used."""
    if samples.info.unit == "image":
        return
    sizes, labels = np.bincount(samples.units), samples.table.get("image_label", samples.table.label)
    disagree = labels[labels != ""].groupby(samples.units[labels != ""]).nunique().reindex(range(len(sizes))) > 1
    unfit, tests = np.zeros(len(sizes), bool), {fold.repeat: np.zeros(len(sizes), int) for fold in folds}
    for fold in folds:
        used = np.bincount(samples.units[np.r_[fold.learned, fold.test]], minlength=len(sizes))
        tests[fold.repeat][np.unique(samples.units[fold.test])] += 1
        unfit |= (disagree.to_numpy() & (used > 0) & (used < sizes)) | (tests[fold.repeat] > 1)
    if unfit.any():
        raise InputError(
            "With data.unit=patient each patient is one sample, but this split parts the images of "
            f"{listing(samples.sample_ids[unfit[samples.units]].unique())}. Keep one visit or site of each with "
            "data.where, or use data.unit=image."
        )
