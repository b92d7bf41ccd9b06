"""Folds. They depend on the sample table and the split's seed alone, so every model meets the same ones."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from retinalab.data.label_parsing import spelling_key
from retinalab.data.plan import ROLES, Fold, Plan, Record, check_whole_samples
from retinalab.data.prepared import LoaderConfig, PreparedData, prepare
from retinalab.data.sample_table import SampleTable
from retinalab.data.strata import assign_patients, check_variety, is_enough_to_validate, need_patients, stratified
from retinalab.data.tables import numbers, read_table, unguard
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Recipe
from retinalab.questions import Answer, Question, Unclear
from retinalab.settings import settings

Fraction = Annotated[float, Field(gt=0, le=0.5)]
_GIVEN_VALIDATION = "The validation set was the one that the split names."


@settings
class Split:
    """The base of the ways to split. A subclass gives `roles`, and a validation set is drawn where it has none."""

    if_leaking: ClassVar[str] = ""  # what it does if `given_roles` put a patient on two sides; by default it refuses

    seed: int = 0
    repeats: PositiveInt = 1
    folds: list[NonNegativeInt | str] | NonNegativeInt | str | None = None  # run only these, by number or name
    val_share: Fraction = 0.125  # of what is not tested

    def roles(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        """Return each sample's role in each fold, which is empty if the fold does not use it. Adds to `record`."""
        raise NotImplementedError

    def describe(self) -> str:
        """Return the protocol in a few words."""
        raise NotImplementedError

    def names(self, samples: SampleTable, repeat: int) -> dict[int, str]:
        """Return the names of the folds that have one."""
        return {}

    def given_roles(self, samples: SampleTable) -> list[np.ndarray]:
        """Return the samples' roles in each fold as the user's data gives them, with any leak."""
        return []

    def validation(self, samples: SampleTable, rows: np.ndarray, record: Record, *salt: object) -> np.ndarray | None:
        """Return whether each of a fold's untested `rows` is for validation, or None to draw patients at random.

        It says which in `record`. `salt` differs between folds.
        """
        record.validation.append(
            f"About {100 * self.val_share:.3g}% of the training {samples.info.unit}s were set aside for validation, "
            f"by patient and {stratified(samples)}."
        )
        return None

    def plan(self, samples: SampleTable) -> Plan:
        """Make the folds, and refuse those that leak or lack a class."""
        check_variety(samples)
        record = Record()
        folds = [fold for repeat in self._repeats() for fold in self._folds(samples, repeat, record)]
        check_whole_samples(folds, samples)
        if samples.has_own_split and any(samples.table.split.iloc[fold.train].eq("test").any() for fold in folds):
            record.note("Your data's own split was not used: images that it marks as test were trained on.")
        description = self.describe()
        if self.repeats > 1:
            description += f", repeated {self.repeats} times"
            record.testing.append(f"This was repeated {self.repeats} times with other random seeds.")
        return _usable_part(Plan(folds, description, []).with_record(record), samples)

    def _folds(self, samples: SampleTable, repeat: int, record: Record) -> list[Fold]:
        every = self.roles(samples, repeat, record)
        names, folds = dict.fromkeys(every, "") | self.names(samples, repeat), []
        for index in self._chosen(names):
            train, val, test = (np.flatnonzero(every[index] == role) for role in ROLES)
            fold = Fold(repeat, index, repeat * (max(every) + 1) + index, train, val, test, names[index])
            folds.append(self._with_validation(fold, samples, record) if len(train) and not len(val) else fold)
            folds[-1].check(samples)
        if len(folds) < len(every):
            record.testing.append(f"Only {len(folds)} of the {len(every)} folds were run.")
            record.note(record.testing[-1])
        return folds

    def _with_validation(self, fold: Fold, samples: SampleTable, record: Record) -> Fold:
        rows, salt = fold.train, (fold.repeat, fold.index)
        if (held_out := self.validation(samples, rows, record, *salt)) is not None:
            fold = replace(fold, fixed_validation=is_enough_to_validate(samples, rows[held_out]))
        else:
            held_out = random_patients(samples.take(rows), self.val_share, self.seed, *salt)
        return replace(fold, train=rows[~held_out], val=rows[held_out])

    def _chosen(self, names: dict[int, str]) -> list[int]:
        """Return the folds that `folds` asks for, given every fold's name by its number."""
        typed = [self.folds] if isinstance(self.folds, int | str) else self.folds or list(names)
        by_name = {spelling_key(name): index for index, name in names.items() if name}
        chosen = {each: by_name.get(spelling_key(each), -1) if isinstance(each, str) else each for each in typed}
        if absent := [each for each, index in chosen.items() if index not in names]:
            known = (f"{index} ({name})" if name else index for index, name in names.items())
            raise InputError(f"split.folds names fold {absent[0]}, but the folds are {listing(known, 20)}.")
        return sorted(set(chosen.values()))

    def _repeats(self) -> list[int]:
        return list(range(self.repeats))


@settings
class CrossValidation(Split):
    """Stratified k-fold cross-validation over patients."""

    n_folds: Annotated[int, Field(ge=2)] = 5

    def roles(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        need_patients(samples, max(self.n_folds, 3), f"{self.n_folds} folds need", "lower split.n_folds, ")
        parts = assign_patients(samples, [1.0] * self.n_folds, self.seed, repeat)
        record.testing.append(
            f"Each {samples.info.unit} was tested once, in {self.describe()} {stratified(samples)}. "
            + kept_together(samples)
        )
        return {index: np.where(parts == index, "test", "train") for index in range(self.n_folds)}

    def describe(self) -> str:
        return f"{self.n_folds}-fold cross-validation"


@settings
class Holdout(Split):
    """One stratified split of the patients into training, validation and test sets."""

    test_share: Fraction = 0.15
    val_share: Fraction = 0.15  # of all samples

    def roles(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        need_patients(samples, 3, "a holdout split needs", "")
        shares = [max(1 - self.val_share - self.test_share, 1e-9), self.val_share, self.test_share]
        record.testing.append(
            f"About {self.test_share:.0%} of the {samples.info.unit}s were held out for testing, at random and "
            f"{stratified(samples)}. {kept_together(samples)}"
        )
        record.validation.append(f"Another {self.val_share:.0%} were set aside for validation in the same way.")
        return {0: np.array(ROLES)[assign_patients(samples, shares, self.seed, repeat, in_each=True)]}

    def describe(self) -> str:
        return f"{self.test_share:.0%} held out"


@settings
class Official(Split):
    """The dataset's own split, less the training images whose patients are also held out."""

    def roles(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
        table = samples.table
        roles = table.split.to_numpy(dtype="<U5")
        if "train" not in roles:  # only the held-out images are marked
            roles[roles == ""] = "train"
        if "train" not in roles and "test" in roles:  # a development set
            roles[roles == "val"] = "train"
        if "test" not in roles and "val" in roles:
            roles[roles == "val"] = "test"
            record.note("The split has no test set. Its validation set was held out and scored in place of one.")
        if not {"train", "test"} <= set(roles):
            raise InputError("This data has no official training and test sets. Use split=cv5 or split=holdout.")
        scored = "test" if (table.split == "test").any() else "validation"
        record.testing.append(f"The dataset's own split was followed, and its {scored} set was used for testing.")
        record.validation += [_GIVEN_VALIDATION] * ("val" in roles)
        record.leave_out(table.id[~np.isin(roles, ROLES)], "belong to no part of the official split")
        for kept, side in (("test", "test"), ("val", "validation")):
            earlier = np.isin(roles, ROLES[: ROLES.index(kept)])
            leaking = earlier & np.isin(samples.patients, samples.patients[roles == kept])
            record.leave_out(table.id[leaking], f"have the same image or patient in the official {side} set")
            record.testing += [f"Other images of the {side} set's patients were left out."] * bool(leaking.any())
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

    def roles(self, samples: SampleTable, repeat: int, record: Record) -> dict[int, np.ndarray]:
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
        record.leave_out(samples.table.id.drop(table.row.unique()), "are not in the supplied split")
        record.testing.append("The folds were supplied in a file, and no patient had two roles in any of them.")
        record.validation += [_GIVEN_VALIDATION] * bool((table.role == "val").any())
        every = {}
        for index, part in table[table.repeat == repeat].groupby("fold"):
            every[int(index)] = np.full(len(samples), "", "<U5")
            every[int(index)][part.row] = part.role
        return every

    def names(self, samples: SampleTable, repeat: int) -> dict[int, str]:
        table = self._read()
        names = unguard(table[table.repeat == repeat].groupby("fold").fold_name.max())
        return names.where(names != "", names.index.astype(str)).to_dict() if (names != "").any() else {}

    def given_roles(self, samples: SampleTable) -> list[np.ndarray]:
        return [roles for repeat in self._repeats() for roles in self.roles(samples, repeat, Record()).values()]

    def describe(self) -> str:
        return "supplied folds"

    def _repeats(self) -> list[int]:
        return sorted(self._read().repeat.unique().tolist())

    def _read(self) -> pd.DataFrame:
        optional = {name: [name] for name in ("repeat", "fold", "fold_name")}
        table = read_table(self.path, {"id": ["id"], "role": ["role"]}, optional)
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


def random_patients(samples: SampleTable, share: float, *salt: object) -> np.ndarray:
    """Return whether each sample is in a stratified random fraction of the patients. It is never empty."""
    labels, patients = samples.strata, samples.patients
    chosen = assign_patients(samples, [1 - share, share], *salt) == 1
    # If every class is too small to earn a share, take a patient of the largest.
    return chosen if chosen.any() else patients == patients[np.argmax(labels == np.bincount(labels).argmax())]


def kept_together(samples: SampleTable) -> str:
    """Return a sentence for a paper's methods on what the split kept on one side."""
    if (samples.table.given_patient == "").all():
        return "Patient identifiers were not available, but copies of an image were kept on one side."
    text = "A patient's images, and copies of an image, were kept on one side."
    named = samples.table[samples.table.given_patient != ""]
    if (ids := named.given_patient.nunique()) > (patients := named.patient.nunique()):
        text += f" Identifiers that shared an eye counted as one patient, which made {patients} patients of {ids}."
    return text


def _usable_part(plan: Plan, samples: SampleTable) -> Plan:
    """Drop the samples that have none of the files that the model sees, without changing the others' folds."""
    roles = samples.info.geometry.used_roles
    lacking = np.flatnonzero((samples.table[[role.name for role in roles]] == "").all(axis=1))
    if roles == samples.info.geometry.roles or not len(lacking):
        return plan
    record = Record()
    record.leave_out(samples.table.id.iloc[lacking], f"are of eyes with no {roles[0].abbreviation} image")
    return plan.without(lacking, samples).with_record(record)
