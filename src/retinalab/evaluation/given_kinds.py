"""Reading the labels and predictions in another tool's table: of classes, of several labels, or of a number."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from retinalab.data import label_parsing
from retinalab.data.column_values import as_numbers
from retinalab.data.columns import ColumnFinder
from retinalab.data.labels import class_names
from retinalab.data.tables import numbers, plain_heading
from retinalab.errors import InputError, listing
from retinalab.evaluation.given_probabilities import (
    as_calls,
    as_classes,
    check_calls,
    checked_probabilities,
    class_probabilities,
    find_probabilities,
)
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import MEDIAN, Continuous
from retinalab.targets.multilabel import MultiLabel

_PARTS = {
    "label": "label|true|y[_ ]true",
    "p": "p|prob|proba|probability",
    "prediction": "prediction|pred|predicted",
}
_TICKS = dict.fromkeys(["1", "yes", "y", "true"], "1") | dict.fromkeys(["0", "no", "n", "false"], "0")
_MOST_GRADES = 10  # a column with more different whole numbers holds measurements


@dataclass(frozen=True)
class Reader:
    """Reads one kind of target from a table.

    Attributes:
        finder: The table, with the columns that have usual headings already found.
        classes: The classes or labels in order, if the user named them.
        is_ours: Whether a run wrote the table.
        output: What a row must have besides its label, in words.
    """

    finder: ColumnFinder
    classes: list[str] | None
    is_ours: bool

    output: ClassVar[str] = "probability"

    def find(self) -> None:
        """Add this kind's columns to `finder.found`, among them `label`."""
        raise NotImplementedError

    def gaps(self) -> tuple[pd.Series, pd.Series]:
        """Return which rows lack their label, and which their output."""
        raise NotImplementedError

    def read(self, samples: pd.DataFrame) -> tuple[Target, pd.DataFrame]:
        """Return the target, and the samples' columns as a predictions table. The rows with gaps are gone by now."""
        raise NotImplementedError

    @property
    def has_calls(self) -> bool:
        """Whether the table says what was predicted at a threshold."""
        return False


class _OfClasses(Reader):
    def find(self) -> None:
        find_probabilities(self.finder)
        self.finder.label("")
        labels = self.finder.found["label"]
        self.finder.found["label"] = class_names(labels).rename(labels.name)

    def gaps(self) -> tuple[pd.Series, pd.Series]:
        found = self.finder.found
        stated = {name[2:]: column for name, column in found.items() if name.startswith("p_")}
        lacking = pd.DataFrame(stated or {"": found["probability"]}).apply(label_parsing.is_missing).any(axis=1)
        return label_parsing.is_missing(found["label"]) & ~found["label"].isin(stated), lacking

    def read(self, samples: pd.DataFrame) -> tuple[Target, pd.DataFrame]:
        found, path = self.finder.found, self.finder.path
        scheme, probabilities = class_probabilities(self.finder, self.classes, self.is_ours)
        samples = samples.assign(label=as_classes(found["label"], scheme, path))
        table = Classes(scheme).prediction_table(samples, probabilities)
        if self.has_calls and not self.finder.questions:  # the calls of classes in the wrong order would be refused
            table["prediction"] = as_calls(found["prediction"], scheme, path)
            if not self.is_ours:
                check_calls(table, str(found["prediction"].name), path)
        return Classes(scheme), table

    @property
    def has_calls(self) -> bool:
        return "prediction" in self.finder.found


class _OfLabels(Reader):
    def find(self) -> None:
        found, path, each = self.finder.found, self.finder.path, _label_columns(self.finder.sheet, self.classes)
        if not each or (missing := [name for name in self.classes or () if name not in each]):
            raise InputError(
                f"{path} needs two columns for each label, such as label_{(name := missing[0] if each else 'DR')} and "
                f"p_{name}. Its columns are: {listing(filter(None, self.finder.sheet), 20)}."
            )
        if 0 < len(lacking := [name for name, parts in each.items() if "prediction" not in parts]) < len(each):
            raise InputError(f"{path} has no prediction_{lacking[0]}. Give every label's predictions, or none.")
        for name in ("label", "probability", "prediction"):  # here these are columns of the user's own
            found.pop(name, None)
        found |= {f"{part}_{name}": column for name, parts in each.items() for part, column in parts.items()}
        # As one text, which tells whether a patient's rows are alike.
        found["label"] = pd.concat(self._of("label").values(), axis=1).agg(" ".join, axis=1)

    def gaps(self) -> tuple[pd.Series, pd.Series]:
        labels, stated = (pd.DataFrame(self._of(part)).apply(label_parsing.is_missing) for part in ("label", "p"))
        return labels.all(axis=1), stated.any(axis=1)

    def read(self, samples: pd.DataFrame) -> tuple[Target, pd.DataFrame]:
        target, path = MultiLabel.named(*self._of("p")), self.finder.path
        stated = np.column_stack([checked_probabilities(column, path) for column in self._of("p").values()])
        table = target.prediction_table(samples.assign(label=target.decode(self._ticks("label"))), stated)
        return target, target.with_calls(table, self._ticks("prediction")) if self.has_calls else table

    @property
    def has_calls(self) -> bool:
        return bool(self._of("prediction"))

    def _of(self, part: str) -> dict[str, pd.Series]:
        found = self.finder.found.items()
        return {name.removeprefix(f"{part}_"): column for name, column in found if name.startswith(f"{part}_")}

    def _ticks(self, part: str) -> np.ndarray:
        """Return (rows, labels) of 1 and 0. Only a label may be unknown, which gives NaN."""
        ticks = []
        for column in self._of(part).values():
            ticks.append(label_parsing.meanings_of(column, _TICKS).replace("", None).astype(float))
            may_be_blank = label_parsing.is_missing(column) & (part == "label")
            if len(wrong := column[ticks[-1].isna() & ~may_be_blank]):
                raise InputError(
                    f"{self.finder.path}, row {wrong.index[0]}: {column.name} is '{wrong.iloc[0]}', not 1 or 0. "
                    "Leave a label empty where it is unknown, or name the labels to score with data.classes=[...]."
                )
        return np.column_stack(ticks)


class _OfNumber(Reader):
    output = "prediction"

    def find(self) -> None:
        found, sheet = self.finder.found, self.finder.sheet
        if missing := [name for name in ("label", "prediction") if name not in found]:
            raise InputError(
                f"{self.finder.path} has no {missing[0]} column. Its columns are: {listing(filter(None, sheet), 20)}. "
                f"Name it with data.columns.{missing[0]}=HEADING."
            )
        found.pop("probability", None)  # such as `score`, which is then the user's own
        found |= {MEDIAN: sheet[MEDIAN]} if MEDIAN in sheet else {}

    def gaps(self) -> tuple[pd.Series, pd.Series]:
        found = self.finder.found
        return label_parsing.is_missing(found["label"]), label_parsing.is_missing(found["prediction"])

    def read(self, samples: pd.DataFrame) -> tuple[Target, pd.DataFrame]:
        found, path = self.finder.found, self.finder.path
        values = {name: numbers(found[name], path) for name in ("label", "prediction", MEDIAN) if name in found}
        for name, column in values.items():
            if len(wrong := found[name][~np.isfinite(column)]):
                raise InputError(f"{path}, row {wrong.index[0]}: {wrong.name} is '{wrong.iloc[0]}', not a number.")
        is_named = self.finder.named.get("label", "label") != "label"
        target = Continuous.named(str(found["label"].name) if is_named else "label")
        return target, samples.assign(**{name: column.astype(float) for name, column in values.items()})


_READERS: dict[str, type[Reader]] = {
    "class": _OfClasses,
    Classes.kind: _OfClasses,
    MultiLabel.kind: _OfLabels,
    Continuous.kind: _OfNumber,
}


def reader_for(finder: ColumnFinder, kind: str | None, classes: list[str] | None, is_ours: bool) -> Reader:
    """Return the reader of this kind of target or, without one, of the kind that the table's columns show."""
    return _READERS[kind or _kind_of(finder, classes)](finder, classes, is_ours)


def _kind_of(finder: ColumnFinder, classes: list[str] | None) -> str:
    found = finder.found
    # A table of classes may spell its label out as a column of 1 and 0 for each class.
    has_one_label = "label" in finder.named or ("label" in found and plain_heading(str(found["label"].name)) == "label")
    if not has_one_label and len(_label_columns(finder.sheet, classes)) > ("label" in found):
        return MultiLabel.kind
    if classes or "probability" in finder.named or not {"label", "prediction"} <= set(found):
        return Classes.kind
    labels, predictions = (as_numbers(found[name]) for name in ("label", "prediction"))
    if labels is None or predictions is None:
        return Classes.kind
    if labels.nunique() > _MOST_GRADES or (labels % 1 > 0).any():
        stated = _columns_of(finder.sheet, "p")  # many classes can be numbered too
        return Classes.kind if set(found["label"]) - {""} <= set(stated) else Continuous.kind
    # Grades that a regression predicts, unlike the probability of the second of two classes.
    return Continuous.kind if labels.nunique() > 2 and (predictions % 1 > 0).any() else Classes.kind


def _label_columns(sheet: pd.DataFrame, names: list[str] | None) -> dict[str, dict[str, pd.Series]]:
    """Return each label's columns by part. A name is a label only if it has both a label and probabilities."""
    parts = {part: _columns_of(sheet, part) for part in _PARTS}
    paired = [name for name in names or parts["p"] if name in parts["label"] and name in parts["p"]]
    return {
        name: {part: columns[name] for part, columns in parts.items() if name in columns}
        for name in paired
        if names
        or label_parsing.meanings_of(parts["label"][name], _TICKS).isin(["0", "1"]).any()
        or label_parsing.is_missing(parts["label"][name]).all()
    }


def _columns_of(sheet: pd.DataFrame, part: str) -> dict[str, pd.Series]:
    pattern = re.compile(rf"(?:{_PARTS[part]})[_ ](.+)", re.IGNORECASE | re.DOTALL)
    return {match[1]: column for heading, column in sheet.items() if (match := pattern.fullmatch(str(heading)))}
