"""Table 1: what the patients and images were like, in each class and in each part of the split."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from retinalab.data.column_values import as_groups, as_numbers, date_readings, heading_words, natural_key
from retinalab.data.demographics import find_age, find_sex
from retinalab.data.label_parsing import DATE
from retinalab.errors import InputError
from retinalab.targets.base import Target
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.multilabel import MultiLabel

_MOST_VALUES, _MOST_CODES, _LONGEST_VALUE, _MOST_FOLDS = 12, 6, 60, 12
_STEADY = 0.9  # of the patients with several images; a few disagree through typing errors and joined copies
_IDENTIFYING = re.compile(
    r"names?|\w*(sur|first|last|fore|nach|vor)name|nom|nombre|initials|ids?|uid|uhid|mrn|nhs|ssn|accession|dob|birth\w*|"
    r"phone|tele?(phone)?|mobile|e?mail|address|street|zip|postal|postcode|notes?|comments?|remarks?|path|file(name)?|姓名"
)
_PLACE_OR_DEVICE = {"site", "centre", "center", "clinic", "camera", "device", "scanner", "grader", "dataset"}
_PARTS = {"train": "Training", "val": "Validation", "test": "Test"}
Groups = list[tuple[str, pd.Series, pd.Series]]  # a heading, its rows when images are counted, and when patients are


@dataclass(frozen=True)
class _Variable:
    """A column that can be summarised without naming anyone. `values` is NaN where it is missing."""

    heading: str
    values: pd.Series
    by_patient: bool


def characteristics(
    samples: pd.DataFrame, given: pd.DataFrame, splits: pd.DataFrame, target: Target, patient_ids: bool, unit: str
) -> dict[str, Any]:
    """Return the entry `table_1` of metrics.json.

    Args:
        samples: A row for each image of the study, with `id`, `patient` and `label`.
        given: The dataset's own columns, with the same index.
        splits: The images' `repeat`, `fold` and `role`, as in splits.csv.
        target: What the labels are.
        patient_ids: Whether patients can be counted.
        unit: What a label belongs to: `image` or `patient`.

    Returns:
        `headings`, `notes`, and `rows`, each of which has its `cells` and the `column` that it summarises, if any.
        `demographics` names the columns of age and sex, and `divided` ends the table's title.
    """
    # Only classes divide the samples: labels overlap, and a number has no groups.
    label_rows, everyone = _LABEL_ROWS.get(type(target), _class_rows), pd.Series(True, samples.index)
    classes = _classes(samples, target.scheme) if label_rows is _class_rows and target.has_classes else []
    groups = [("All", everyone, everyone), *classes, *(parts := _parts(samples, splits))]
    rows = [_row("Images", [f"{images.sum()}" for _, images, _ in groups])]
    if patient_ids:
        rows.insert(0, _row("Patients", [f"{samples.patient[people].nunique()}" for _, _, people in groups]))
    rows += label_rows(target, samples, groups, unit == "patient") if target.has_classes else []
    age, sex = find_age(given), find_sex(given)
    known = {column.name: column for column in (age, sex if sex is None else sex.mask(sex == "")) if column is not None}
    unlisted = []
    for heading, column in given.items():
        text = as_groups(column)
        if heading not in known and _repeats(text, samples):
            continue
        if (values := known[heading] if heading in known else _values(heading, text, samples.patient)) is None:
            unlisted.append(heading)
        else:
            variable = _Variable(heading, values, patient_ids and _is_steady(values, samples.patient))
            rows += _summary(variable, samples, groups, heading)
    divided = ["by class"] * bool(classes) + ["by part"] * bool(parts)
    return {
        "headings": ["Characteristic", *(heading for heading, _, _ in groups)],
        "rows": rows,
        "notes": list(_notes(samples, splits, target.scheme, patient_ids and bool(classes))),
        "divided": ", " * bool(divided) + " and ".join(divided),
        "not_listed": unlisted,
        "demographics": list(known),
    }


def _classes(samples: pd.DataFrame, scheme: LabelScheme) -> Groups:
    grade = samples.label.map({name: place for place, name in enumerate(scheme.classes)})
    counted = grade.groupby(samples.patient).transform("max") if _has_order(scheme) else grade
    return [(name, grade == place, counted == place) for place, name in enumerate(scheme.classes)]


def _class_rows(target: Target, samples: pd.DataFrame, groups: Groups, by_patient: bool) -> list[dict[str, Any]]:
    return _summary(_Variable("Class", samples.label, by_patient), samples, groups, "", target.scheme.classes)


def _number_rows(target: Target, samples: pd.DataFrame, groups: Groups, by_patient: bool) -> list[dict[str, Any]]:
    values = pd.Series(target.encode(samples.label), samples.index, float)
    return _summary(_Variable(target.scheme.classes[0], values, by_patient), samples, groups, "")


def _label_rows(target: Target, samples: pd.DataFrame, groups: Groups, by_patient: bool) -> list[dict[str, Any]]:
    """Return a row for the samples that have each label, and one for those where it is unknown, if there are any."""
    rows = [_row(f"Labels ({'patients' if by_patient else 'images'})", [""] * len(groups))]
    for name, column in zip(target.scheme.classes, target.encode(samples.label).T, strict=True):
        words = pd.Series(column, samples.index).map({1: name, 0: ""})
        _, present, *unknown = _summary(_Variable(name, words, by_patient), samples, groups, "", [name])
        rows += [present, *(row | {"name": f"{name}, unknown"} for row in unknown)]
    return rows


_LABEL_ROWS = {MultiLabel: _label_rows, Continuous: _number_rows}


def _parts(samples: pd.DataFrame, splits: pd.DataFrame) -> Groups:
    """Return the parts of the first repeat: the three roles of a single fold, or else each fold's test set."""
    splits = splits[splits.repeat == splits.repeat.min()]
    if splits.fold.nunique() == 1:
        parts = [(name, splits.id[splits.role == role]) for role, name in _PARTS.items()]
    elif splits.fold.nunique() <= _MOST_FOLDS:
        parts = [
            (f"Test: {rows.fold_name.iloc[0]}" if "fold_name" in rows else f"Test: fold {fold}", rows.id)
            for fold, rows in splits[splits.role == "test"].groupby("fold")
        ]
        parts.append(("Never tested", samples.id[~samples.id.isin(splits.id[splits.role == "test"])]))
    else:
        parts = []
    chosen = [(name, samples.id.isin(ids)) for name, ids in parts]
    return [(name, rows, rows) for name, rows in chosen if rows.any() and not rows.all()]


def _has_order(scheme: LabelScheme) -> bool:
    return scheme.ordered or len(scheme.classes) == 2


def _repeats(text: pd.Series, samples: pd.DataFrame) -> bool:
    """Return whether a column is empty, or only spells out the images' labels, patients or ids."""
    if (text == "").all():
        return True
    return any(text.str.casefold().equals(as_groups(samples[name]).str.casefold()) for name in ("label", "patient"))


def _values(heading: str, text: pd.Series, patients: pd.Series) -> pd.Series | None:
    """Return a column as numbers, dates or categories, or None if it may identify patients or holds free text."""
    words, filled = set(heading_words(heading)), text[text != ""]
    if any(map(_IDENTIFYING.fullmatch, words)) and not words & _PLACE_OR_DEVICE:
        return None
    owners = patients[filled.index].groupby(filled).nunique().sort_values(ascending=False, kind="stable")
    if owners.index.str.fullmatch(DATE).mean() > 0.9 or "date" in words:
        return _years(text)
    is_coded = owners.index.str.fullmatch(r"\d+").all() and (len(owners) <= _MOST_CODES or words & _PLACE_OR_DEVICE)
    if not is_coded and (numbers := as_numbers(text)) is not None:
        return None if _are_ids(owners) else numbers
    # A value that only one patient has is never shown, as it may be a name or a remark.
    shown = owners[(owners > 1) & (owners.index.str.len() <= _LONGEST_VALUE)].head(_MOST_VALUES)
    if shown.sum() < 0.8 * owners.sum():
        return None
    return text.where(text.isin(shown.index), "other values").mask(text == "")


def _are_ids(owners: pd.Series) -> bool:
    """Return whether numbers look like ids, given how many patients have each."""
    whole = owners.index.str.fullmatch(r"\d+")
    if whole.mean() < 0.9:
        return False
    digits = owners.index[whole]
    is_padded_or_long = (digits.str.match(r"0\d") | (digits.str.len() > 4)).mean() > 0.5
    is_unique = (owners == 1).mean() > 0.95 and (len(owners) >= 40 or digits.str.len().max() > 3)
    return bool(is_padded_or_long or is_unique)


def _years(text: pd.Series) -> pd.Series | None:
    """Return dates as their years, which identify nobody and are the same whether the day or the month comes first."""
    try:
        years = next(iter(date_readings(text).values())).first.dt.year
    except InputError:
        return None
    if years.nunique() > _MOST_VALUES:
        years = years // 10 * 10
        return years.map(lambda year: f"{year:.0f}s", na_action="ignore")
    return years.map("{:.0f}".format, na_action="ignore")


def _is_steady(values: pd.Series, patients: pd.Series) -> bool:
    """Return whether a column describes the patient, and not the eye or the visit."""
    grouped = values.groupby(patients)
    several = grouped.nunique()[grouped.count() > 1]
    return several.empty or bool((several == 1).mean() >= _STEADY)


def _summary(
    variable: _Variable, samples: pd.DataFrame, groups: Groups, column: str, levels: list[str] | None = None
) -> list[dict[str, Any]]:
    values, unit = variable.values, "patients" if variable.by_patient else "images"
    parts = [
        values[people].groupby(samples.patient[people], sort=False).first() if variable.by_patient else values[images]
        for _, images, people in groups
    ]

    def counts(of: list[Any]) -> list[str]:
        return [f"{n} ({n / len(part):.1%})" if len(part) else "0" for n, part in zip(of, parts, strict=True)]

    rows = [_row(f"{variable.heading} ({unit})", [""] * len(parts), column)]
    if pd.api.types.is_numeric_dtype(values):
        for name, describe in (("Median (IQR)", _median), ("Mean (SD)", _mean)):
            rows.append(_row(name, [describe(part.dropna()) if part.count() else "" for part in parts], column, True))
    else:
        tallies = [part.value_counts() for part in parts]
        levels = levels or sorted(tallies[0].index, key=lambda name: (name == "other values", natural_key(name)))
        rows += [_row(level, counts([each.get(level, 0) for each in tallies]), column, True) for level in levels]
    if any(missing := [part.isna().sum() for part in parts]):
        rows.append(_row("Missing", counts(missing), column, True))
    return rows


def _median(values: pd.Series) -> str:
    return "{} ({} to {})".format(*map(_rounded, values.quantile([0.5, 0.25, 0.75])))


def _mean(values: pd.Series) -> str:
    return _rounded(values.mean()) + (f" ({_rounded(values.std())})" if len(values) > 1 else "")


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"


def _row(name: str, cells: list[str], column: str = "", is_level: bool = False) -> dict[str, Any]:
    return {"name": name, "cells": cells, "column": column, "is_level": is_level}


def _notes(samples: pd.DataFrame, splits: pd.DataFrame, scheme: LabelScheme, by_class: bool) -> Iterator[str]:
    yield "Categories are given as counts, with their percentages of the column."
    if by_class and (samples.groupby("patient").label.nunique() > 1).any():
        where = "under the worst of them" if _has_order(scheme) else "under each of them"
        yield f"A patient whose images differ in class counts {where}."
    if splits.repeat.nunique() > 1:
        yield "The parts are those of the first repeat."
    if splits.fold.nunique() > 1:
        yield "Each fold's model learned from images outside its test set."
