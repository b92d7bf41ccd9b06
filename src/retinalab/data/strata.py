"""What folds must balance, and what every training set must contain, for each kind of target."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from retinalab.data.labels import relabel_setting
from retinalab.data.sample_table import SampleTable
from retinalab.errors import InputError, listing
from retinalab.shell import command_line
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.base import Target
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

_LEAST_VALIDATED = 10  # patients in each of two groups; with fewer, inner folds give a steadier threshold


class Group(NamedTuple):
    """Some samples that a model must learn from.

    Attributes:
        title: Words for them, such as "class mild" or "label DR".
        name: The class or label that `data.relabel` can drop, if there is one.
        rows: Whether each row is one of them.
    """

    title: str
    name: str
    rows: np.ndarray


class _Kind(NamedTuple):
    groups: Callable[[SampleTable], list[Group]]
    wording: str  # completes "folds ..."
    validates: Callable[[list[int]], bool]  # given the number of validation patients in each group


def required_groups(samples: SampleTable) -> list[Group]:
    """Return the groups that every training set must contain."""
    return [group for group in _kind(samples.target).groups(samples) if group.name not in _optional(samples)]


def stratified(samples: SampleTable) -> str:
    """Return words for a paper's methods on how the folds are balanced, such as "stratified by class"."""
    return _kind(samples.target).wording


def assign_patients(samples: SampleTable, shares: Sequence[float], *salt: object, in_each: bool = False) -> np.ndarray:
    """Return each row's part in a balanced random split of the patients. `salt` chooses among such splits."""
    rows = np.arange(len(samples))
    first = samples.first_rows(rows)
    ranks = random_ranks(samples.table.patient.iloc[first], *salt)
    return assign_parts(ranks, samples.labels[first], shares, in_each)[samples.sample_index(rows)]


def check_variety(samples: SampleTable) -> None:
    """Refuse labels from which nothing can be learned, as they are the same for all samples."""
    labels = samples.table.label.unique()
    where = f"All {len(samples)} usable images in {samples.root}"
    if len(samples.required_classes) < samples.target.least_classes:
        raise InputError(f"{where} are of one class ({listing(labels)}). Check the labels, data.task and data.limit.")
    if len(labels) == 1 and not samples.target.least_classes:
        raise InputError(f"{where} have the same label. Check the labels, data.task and data.limit.")


def need_patients(samples: SampleTable, least: int, need: str, advice: str) -> None:
    """Refuse data with fewer than `least` patients in a required group. `need` names who needs them."""
    counts = [(group, len(set(samples.patients[group.rows]))) for group in required_groups(samples)]
    if not (few := [(group, count) for group, count in counts if count < least]):
        return
    if not few[0][0].name:
        raise InputError(f"Too few patients ({few[0][1]}): {need} at least {least}. Add patients.")
    dropped = relabel_setting({group.name: None for group, _ in few})
    raise InputError(
        f"Too few patients in {listing(f'{group.title} ({count})' for group, count in few)}: {need} at least {least} "
        f"in each. Add patients, {advice}or merge or drop some with data.relabel, as in "
        f"{command_line([dropped])}."
    )


def is_enough_to_validate(samples: SampleTable, rows: np.ndarray) -> bool:
    """Return whether these rows have enough patients to take the place of inner folds."""
    kind = _kind(samples.target)
    return kind.validates([len(set(samples.patients[rows[group.rows[rows]]])) for group in kind.groups(samples)])


def _kind(target: Target) -> _Kind:
    return _KINDS.get(type(target), _CLASSES)


def _optional(samples: SampleTable) -> set[str]:
    """Return the classes that a model can do without, as a segmenter can without healthy eyes."""
    return set(samples.table.label.unique()) - samples.required_classes if _kind(samples.target) is _CLASSES else set()


def _classes(samples: SampleTable) -> list[Group]:
    codes, names = pd.factorize(samples.table.label, sort=True)
    return [Group(f"class {name}", name, codes == code) for code, name in enumerate(names)]


def _findings(samples: SampleTable) -> list[Group]:
    return [
        Group(f"the group {word} {name}", name, column == value)
        for name, column in zip(samples.scheme.classes, samples.labels.T, strict=True)
        for word, value in (("with", 1), ("without", 0))
    ]


_CLASSES = _Kind(_classes, "stratified by class", lambda counts: sum(n >= _LEAST_VALIDATED for n in counts) > 1)
# Any other kind has classes.
_KINDS: dict[type[Target], _Kind] = {
    MultiLabel: _Kind(_findings, "stratified by all labels, rare ones first", lambda n: min(n) >= _LEAST_VALIDATED),
    Continuous: _Kind(
        lambda samples: [Group("any value", "", np.ones(len(samples), bool))],
        "stratified by quantiles of the label",
        lambda counts: counts[0] >= 2 * _LEAST_VALIDATED,
    ),
}
