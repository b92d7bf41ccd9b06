"""Folds. They depend on the sample table and the split's seed alone, so every model meets the same ones."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from retinalab.data.prepared import LoaderConfig, PreparedData, prepare
from retinalab.data.sample_table import SampleTable
from retinalab.data.tables import numbers, read_table, unguard
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Recipe
from retinalab.notes import Note
from retinalab.questions import Answer, Question, Unclear, quoted
from retinalab.settings import settings
from retinalab.stratify import assign_parts, random_ranks

ROLES = ("train", "val", "test")
Fraction = Annotated[float, Field(gt=0, le=0.5)]


@dataclass(frozen=True)
class Fold:
    """One fold.

    Attributes:
        repeat: The repetition of the split that it belongs to.
        index: Its number within that repetition.
        number: Its number within the run, which names its folder.
        train, val, test: Rows of the sample table.
    """

    repeat: int
    index: int
    number: int
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @property
    def learned(self) -> np.ndarray:
        """The rows that a method may see, in order."""
        return np.union1d(self.train, self.val)


@dataclass(frozen=True)
class Plan:
    """A run's folds, with the protocol in words and notes on how they were made."""

    folds: list[Fold]
    description: str
    notes: list[Note]

    @property
    def rows(self) -> np.ndarray:
        """Every sample that some fold uses."""
        return np.unique(np.concatenate([getattr(fold, role) for fold in self.folds for role in ROLES]))

    def without(self, rows: np.ndarray, samples: SampleTable, note: str) -> "Plan":
        """Return the same folds without these rows."""
        folds = [
            Fold(fold.repeat, fold.index, fold.number, *(np.setdiff1d(getattr(fold, role), rows) for role in ROLES))
            for fold in self.folds
        ]
        for fold in folds:
            _check_fold(samples, fold)
        return Plan(folds, self.description, [*self.notes, Note("folds", note)])

    def table(self, samples: SampleTable) -> pd.DataFrame:
        """Return the content of splits.csv."""
        return pd.concat(
            samples.table.loc[getattr(fold, role), ["id", "patient"]].assign(
                repeat=fold.repeat, fold=fold.index, role=role
            )
            for fold in self.folds
            for role in ROLES
        )


@settings
class Split:
    """The base of the ways to split. A subclass gives `roles`, and a validation set is drawn where it has none."""

    seed: int = 0
    repeats: PositiveInt = 1
    folds: list[NonNegativeInt] | NonNegativeInt | None = None  # run only these
    val_share: Fraction = 0.125  # of what is not tested

    def roles(self, samples: SampleTable, repeat: int, notes: list[Note]) -> dict[int, np.ndarray]:
        """Return each sample's role in each fold, which is empty if the fold does not use it. May add `notes`."""
        raise NotImplementedError

    def describe(self) -> str:
        """Return the protocol in a few words."""
        raise NotImplementedError

    def given_roles(self, samples: SampleTable) -> list[np.ndarray]:
        """Return the samples' roles in each fold that the user supplied."""
        return []

    def plan(self, samples: SampleTable) -> Plan:
        """Make the folds, and refuse those that leak or lack a class."""
        if len(samples.required_classes) < samples.target.least_classes:
            raise InputError(
                f"All {len(samples)} usable images in {samples.root} are of one class "
                f"({listing(samples.table.label.unique())}). Check the labels, data.task and data.limit."
            )
        folds, notes = [], list[Note]()
        for repeat in self._repeats():
            every = self.roles(samples, repeat, notes)
            chosen = [self.folds] if isinstance(self.folds, int) else self.folds or list(every)
            if absent := set(chosen) - set(every):
                raise InputError(f"split.folds names fold {min(absent)}, but the folds are {listing(every)}.")
            for index in sorted(set(chosen)):
                roles = self._with_validation(samples, every[index], repeat, index)
                rows = (np.flatnonzero(roles == role) for role in ROLES)
                folds.append(Fold(repeat, index, repeat * (max(every) + 1) + index, *rows))
                _check_fold(samples, folds[-1])
            if len(set(chosen)) < len(every):
                notes.append(Note("folds", f"Only {len(set(chosen))} of the {len(every)} folds were run."))
        if samples.has_own_split and any(samples.table.split.iloc[fold.train].eq("test").any() for fold in folds):
            notes.append(
                Note("folds", "Your data's own split was not used: images that it marks as test were trained on.")
            )
        repeated = f", repeated {self.repeats} times" if self.repeats > 1 else ""
        return _usable_part(Plan(folds, self.describe() + repeated, list(dict.fromkeys(notes))), samples)

    def _repeats(self) -> list[int]:
        return list(range(self.repeats))

    def _assign(self, samples: SampleTable, shares: list[float], *salt: object, in_each: bool = False) -> np.ndarray:
        return assign_parts(random_ranks(samples.table.patient, self.seed, *salt), samples.labels, shares, in_each)

    def _with_validation(self, samples: SampleTable, roles: np.ndarray, repeat: int, index: int) -> np.ndarray:
        train = np.flatnonzero(roles == "train")
        if (roles == "val").any() or not len(train):
            return roles
        held_out = self._assign(samples.take(train), [1 - self.val_share, self.val_share], repeat, index) == 1
        if not held_out.any():  # every class is too small to earn a share: take a patient of the largest
            labels, patients = samples.labels[train], samples.patients[train]
            held_out = patients == patients[np.argmax(labels == np.bincount(labels).argmax())]
        return np.where(np.isin(np.arange(len(roles)), train[held_out]), "val", roles)


@settings
class CrossValidation(Split):
    """Stratified k-fold cross-validation over patients."""

    n_folds: Annotated[int, Field(ge=2)] = 5

    def roles(self, samples: SampleTable, repeat: int, notes: list[Note]) -> dict[int, np.ndarray]:
        _need_patients(samples, max(self.n_folds, 3), f"{self.n_folds} folds need", "lower split.n_folds, ")
        parts = self._assign(samples, [1.0] * self.n_folds, repeat)
        return {index: np.where(parts == index, "test", "train") for index in range(self.n_folds)}

    def describe(self) -> str:
        return f"{self.n_folds}-fold cross-validation"


@settings
class Holdout(Split):
    """One stratified split of the patients into training, validation and test sets."""

    test_share: Fraction = 0.15
    val_share: Fraction = 0.15  # of all samples

    def roles(self, samples: SampleTable, repeat: int, notes: list[Note]) -> dict[int, np.ndarray]:
        _need_patients(samples, 3, "a holdout split needs", "")
        shares = [max(1 - self.val_share - self.test_share, 1e-9), self.val_share, self.test_share]
        return {0: np.array(ROLES)[self._assign(samples, shares, repeat, in_each=True)]}

    def describe(self) -> str:
        return f"{self.test_share:.0%} held out"


@settings
class Official(Split):
    """The dataset's own split, less the training images whose patients are also held out."""

    def roles(self, samples: SampleTable, repeat: int, notes: list[Note]) -> dict[int, np.ndarray]:
        table = samples.table
        roles = table.split.to_numpy(dtype="<U5")
        if "train" not in roles:  # only the held-out images are marked
            roles[roles == ""] = "train"
        if "train" not in roles and "test" in roles:  # a development set
            roles[roles == "val"] = "train"
        if "test" not in roles and "val" in roles:
            roles[roles == "val"] = "test"
            notes.append(
                Note("folds", "The split has no test set. Its validation set was held out and scored in place of one.")
            )
        if not {"train", "test"} <= set(roles):
            raise InputError("This data has no official training and test sets. Use split=cv5 or split=holdout.")
        if unplaced := int((~np.isin(roles, ROLES)).sum()):
            notes.append(Note("folds", f"{unplaced} images belong to no part of the official split and were left out."))
        for kept, side in (("test", "test"), ("val", "validation")):
            earlier = np.isin(roles, ROLES[: ROLES.index(kept)])
            leaking = earlier & np.isin(samples.patients, samples.patients[roles == kept])
            if leaking.any():
                text = f"Images left out of training, because the same image or patient is in the official {side} set"
                notes.append(Note("folds", f"{text}: {leaking.sum()}.", tuple(table.id[leaking])))
            roles[leaking] = ""
        return {0: roles}

    def describe(self) -> str:
        return "the official split"


@settings
class Automatic(Split):
    """The user's own split where the data has one, since its test set may be locked. Otherwise cross-validation."""

    n_folds: Annotated[int, Field(ge=2)] | None = None

    def plan(self, samples: SampleTable) -> Plan:
        common = (self.seed, self.repeats, self.folds, self.val_share)
        if not samples.has_own_split:
            return CrossValidation(*common, n_folds=self.n_folds or 5).plan(samples)
        if self.n_folds:
            answers = [Answer("split.n_folds=null", "to keep that split"), Answer("split=cv5", "to train on it too")]
            raise Unclear([Question("split.n_folds asks for new folds, but your data has its own test set.", answers)])
        plan = Official(*common).plan(samples)
        return replace(plan, description=plan.description.replace("the official", "your own"))


@settings
class Supplied(Split):
    """Folds from a file in the form of a run's splits.csv."""

    path: Path = Path("splits.csv")

    def roles(self, samples: SampleTable, repeat: int, notes: list[Note]) -> dict[int, np.ndarray]:
        table = self._read()
        table["row"] = pd.Index(samples.table.id).get_indexer(unguard(table.id))
        for bad, problem in (
            (table.row < 0, "is no id in this data"),
            (~table.role.isin(ROLES), "has a role other than train, val or test"),
            (table.duplicated(["id", "repeat", "fold"]), "appears twice in one fold"),
            (
                table.duplicated(["id", "repeat", "role"]) & (table.role == "test"),
                "is tested twice in one repeat",
            ),
        ):
            if bad.any():
                raise InputError(f"{self.path}, row {bad.idxmax()}: '{table.id[bad.idxmax()]}' {problem}.")
        if unused := len(samples) - table.row.nunique():
            notes.append(Note("folds", f"{unused} images are not in the supplied split and were left out."))
        every = {}
        for index, part in table[table.repeat == repeat].groupby("fold"):
            every[int(index)] = np.full(len(samples), "", "<U5")
            every[int(index)][part.row] = part.role
        return every

    def given_roles(self, samples: SampleTable) -> list[np.ndarray]:
        return [roles for repeat in self._repeats() for roles in self.roles(samples, repeat, []).values()]

    def describe(self) -> str:
        return "supplied folds"

    def _repeats(self) -> list[int]:
        return sorted(self._read().repeat.unique().tolist())

    def _read(self) -> pd.DataFrame:
        table = read_table(self.path, {"id": ["id"], "role": ["role"]}, {"repeat": ["repeat"], "fold": ["fold"]})
        counters = {name: numbers(table[name], self.path).fillna(0).astype(int) for name in ("repeat", "fold")}
        return table.assign(role=table.role.str.lower(), **counters)


def plan_and_prepare(
    samples: SampleTable, split: Split, draft: Plan, recipe: Recipe, cache_dir: Path, loader: LoaderConfig
) -> tuple[PreparedData, Plan]:
    """Prepare the images that the folds use, and return them with the folds.

    Copies are found while the images are decoded. `draft` is the split's plan from before that, and the folds are
    made again if any patients were merged.
    """
    data = prepare(samples, recipe, cache_dir, draft.rows, loader)
    if data.samples is samples:
        return data, draft
    final = split.plan(data.samples)
    if len(np.setdiff1d(final.rows, draft.rows)):
        data = prepare(data.samples, recipe, cache_dir, final.rows, loader)
    return data, final


def _usable_part(plan: Plan, samples: SampleTable) -> Plan:
    """Drop the samples that have none of the files that the model sees, without changing the others' folds."""
    roles = samples.info.geometry.used_roles
    lacking = np.flatnonzero((samples.table[[role.name for role in roles]] == "").all(axis=1))
    if roles == samples.info.geometry.roles or not len(lacking):
        return plan
    return plan.without(
        lacking, samples, f"{len(lacking)} eyes have no {roles[0].abbreviation} image and were left out."
    )


def _need_patients(samples: SampleTable, least: int, need: str, advice: str) -> None:
    counts = samples.table.groupby("label").patient.nunique()
    if len(few := counts[(counts < least) & counts.index.isin(samples.required_classes)]):
        raise InputError(
            f"Too few patients in {listing(f'class {name} ({count})' for name, count in few.items())}: {need} "
            f"at least {least} in each class. Add patients, {advice}or merge or drop classes with data.relabel, as in "
            f"{shlex.quote(f'data.relabel={{{quoted(few.index[0])}:null}}')}."
        )


def _check_fold(samples: SampleTable, fold: Fold) -> None:
    for role in ROLES:
        if not len(getattr(fold, role)):
            raise InputError(f"Fold {fold.index} has no {role} samples. Use more patients or another split.")
    sides = np.concatenate([np.unique(samples.patients[getattr(fold, role)]) for role in ROLES])
    if len(shared := np.flatnonzero(np.bincount(sides) > 1)):
        names = samples.table.patient[np.isin(samples.patients, shared)].unique()
        raise InputError(
            f"Fold {fold.index} has the same patient, or copies of one image, in two roles: {listing(names)}. "
            "Give each patient one role."
        )
    if unseen := samples.required_classes - set(samples.table.label[fold.train]):
        raise InputError(
            f"Fold {fold.index} has no training sample of class {listing(sorted(unseen))}. "
            "Add patients, merge classes with data.relabel or choose another split."
        )
