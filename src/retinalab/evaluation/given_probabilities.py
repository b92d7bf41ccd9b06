"""The probabilities in another tool's table: which columns hold them, of which classes, and in what order."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data import label_parsing
from retinalab.data.column_values import as_numbers
from retinalab.data.columns import ColumnFinder
from retinalab.data.labels import order_question, own_scheme
from retinalab.data.tables import numbers
from retinalab.errors import InputError, listing
from retinalab.targets.classes import classes_of
from retinalab.targets.label_scheme import EDEMA, RETINOPATHY, LabelScheme

_OF_A_CLASS = re.compile(r"(?:p|prob|proba|probability)[_ ](.+)", re.IGNORECASE | re.DOTALL)
_ROUNDING = 0.0051  # of each probability, if they are written with two decimals
_MOST_STRANGERS = 8  # every choice of them is tried
_NAMING = (
    "Head each class's column as p_CLASS or, for two classes, name the positive one's with "
    "data.columns.probability=HEADING."
)
_TICKS = {"0": "0", "false": "0", "1": "1", "true": "1"}
_GRADES = [scheme.classes for scheme in (*RETINOPATHY.values(), EDEMA)]


def find_probabilities(finder: ColumnFinder) -> None:
    """Leave in `finder.found` either a column `p_CLASS` for each class, or one `probability` of the positive class."""
    found, named = finder.found, finder.named
    if "prediction" in found and "prediction" not in named and _holds_fractions(found["prediction"]):
        found.setdefault("probability", found.pop("prediction"))
    if "probability" in named and "probability" in found:
        return
    labels = {label_parsing.spelling_key(label) for label in set(found.get("label", ()))}
    per_class = {
        f"p_{match[1]}": column
        for heading, column in finder.sheet.items()
        if (match := _OF_A_CLASS.fullmatch(heading))
        and (label_parsing.spelling_key(match[1]) in labels or _within_0_and_1(column))
    }
    if "probability" in found and not any(label_parsing.spelling_key(name[2:]) in labels for name in per_class):
        return
    per_class = _without_strangers(per_class, labels)
    if len(per_class) > 1 or (per_class and "probability" not in found):
        found.pop("probability", None)
        found |= per_class
    elif "probability" not in found:
        raise InputError(
            f"{finder.path} has no probabilities. Its columns are: {listing(filter(None, finder.sheet), 20)}. "
            + f"{_NAMING} If `label` and `prediction` are measurements, add data.target=number."
        )


def _without_strangers(columns: dict[str, pd.Series], labels: set[str]) -> dict[str, pd.Series]:
    """Leave out columns such as `p_value`, which name no label and do not help the others to add up to 1."""
    strangers = [name for name in columns if label_parsing.spelling_key(name[2:]) not in labels]
    if not 0 < len(strangers) <= _MOST_STRANGERS:
        return columns
    values = pd.DataFrame({name: as_numbers(column) for name, column in columns.items()}, dtype=float).dropna()
    choices = [each for count in range(len(strangers) + 1) for each in combinations(strangers, count)]
    misses = [(values.drop(columns=list(each)).sum(axis=1) - 1).abs().max() for each in choices]
    if min(misses) <= _ROUNDING * len(columns):
        dropped = choices[int(np.argmin(np.round(misses, 9)))]
    else:  # one column may stand for two classes
        dropped = choices[-1] if len(columns) - len(strangers) == 1 or len(labels - {""}) == 2 < len(columns) else ()
    return {name: column for name, column in columns.items() if name not in dropped}


def class_probabilities(
    finder: ColumnFinder, classes: list[str] | None, is_ours: bool
) -> tuple[LabelScheme, np.ndarray]:
    """Return the classes, and their probabilities of shape (rows, classes). A question may be added to the finder's.

    Args:
        finder: It has been through `find_probabilities`, and its rows all have a label and probabilities.
        classes: Their order, if the user gave it.
        is_ours: Whether a run wrote the table, so that its columns are in the classes' order.
    """
    found, path = finder.found, finder.path
    stated = {name[2:]: checked_probabilities(column, path) for name, column in found.items() if name.startswith("p_")}
    if len(stated) > 1:
        scheme = LabelScheme.of("", *classes) if classes else _in_order(list(stated), is_ours, path)
        if not (classes or is_ours) and (question := order_question(scheme)):
            finder.questions.append(question)
        names = [_class_of(name, scheme, path) for name in stated]
        if sorted(names) != sorted(scheme.classes):
            raise InputError(f"data.classes must name each class that {path} has a column for: {listing(stated, 20)}.")
        table = pd.DataFrame(dict(zip(names, stated.values(), strict=True)))[scheme.classes]
        if len(wrong := table.sum(axis=1)[lambda total: (total - 1).abs() > _ROUNDING * len(stated)]):
            raise InputError(
                f"{path}, row {wrong.index[0]}: the probabilities of {listing(stated)} add up to {wrong.iloc[0]:.3g}, "
                "not to 1. Each image must be of one class, and each class must have its column."
            )
        return scheme, table.to_numpy()
    labels = found["label"]
    scheme = (
        LabelScheme.of("", *(classes or "01")) if classes or set(labels) <= {"0", "1"} else own_scheme(labels, path)
    )
    if len(scheme.classes) != 2:
        raise InputError(
            f"{path} has one column of probabilities, which needs two classes, not: {listing(scheme.classes)}. "
            "Give a column p_CLASS for each class, or name the two with data.classes=[NEGATIVE,POSITIVE]."
        )
    if question := order_question(scheme):
        finder.questions.append(question)
    name, values = (
        next(iter(stated.items())) if stated else (scheme.classes[1], checked_probabilities(found["probability"], path))
    )
    positive = values if _class_of(name, scheme, path) == scheme.classes[1] else 1 - values
    return scheme, np.column_stack([1 - positive, positive])


def as_classes(column: pd.Series, scheme: LabelScheme, path: Path) -> pd.Series:
    """Return labels or predictions as the scheme spells them. Any other cell is refused with its row."""
    names = label_parsing.translate(column, {name: name for name in scheme.classes}, path)
    if (blank := names == "").any():
        raise InputError(f"{path}, row {blank.idxmax()} has no {column.name}. Give one, or remove the row.")
    return names


def as_calls(column: pd.Series, scheme: LabelScheme, path: Path) -> pd.Series:
    """Return a tool's predicted classes. Of two, it may have written the positive one as 1 or True."""
    ticks = label_parsing.meanings_of(column, _TICKS)
    is_named = label_parsing.meanings_of(column, {name: name for name in scheme.classes}).notna()
    if len(scheme.classes) == 2 and ticks.isin(["0", "1"]).all() and not is_named.any():
        return ticks.map(dict(zip("01", scheme.classes, strict=True))).rename(column.name)
    return as_classes(column, scheme, path)


def check_calls(table: pd.DataFrame, heading: str, path: Path) -> None:
    """Refuse predictions of two classes whose own calls show that the probabilities are not the positive class's."""
    if len(classes := classes_of(table)) != 2:
        return
    stated, is_called = table[f"p_{classes[1]}"], table.prediction == classes[1]
    called, others = stated[is_called], stated[~is_called]
    if stated.min() >= 0.5 and others.max() > called.min():
        meant = "whichever class was predicted"
    elif others.mean() > called.mean():
        meant = classes[0]
    else:
        return
    raise InputError(
        f"{path}: going by the column '{heading}', the probabilities are those of {meant}. Give those of the positive "
        f"class, {classes[1]}. If they are that already, ignore the column with data.columns.prediction=none."
    )


def _in_order(names: list[str], is_ours: bool, path: Path) -> LabelScheme:
    """Return the classes in the order of their columns, unless another tool wrote two, or grades."""
    by_name = own_scheme(pd.Series(names), path)
    if not is_ours and (by_name.ordered or len(names) == 2):
        return by_name
    grades = next((grades for grades in _GRADES if sorted(grades) == sorted(names)), None)
    return LabelScheme.of("", *(names if is_ours else grades or names), ordered=by_name.ordered or bool(grades))


def _class_of(name: str, scheme: LabelScheme, path: Path) -> str:
    """Return the class that a column of probabilities is named after."""
    for known in scheme.classes:
        if label_parsing.spelling_key(known) == label_parsing.spelling_key(name):
            return known
    raise InputError(
        f"{path} has probabilities of {name}, which is none of the classes ({listing(scheme.classes)}). {_NAMING}"
    )


def checked_probabilities(column: pd.Series, path: Path) -> pd.Series:
    """Return a column of fractions or percentages as numbers. Any other cell is refused with its row."""
    values = numbers(column.str.removesuffix("%").str.strip(), path) / np.where(column.str.endswith("%"), 100, 1)
    if len(wrong := column[~values.between(0, 1)]):
        raise InputError(
            f"{path}, row {wrong.index[0]}: {column.name} is '{wrong.iloc[0]}', which is no probability from 0 to 1. "
            "Divide percentages by 100, and pass logits through a sigmoid or softmax."
        )
    return values


def _within_0_and_1(column: pd.Series) -> bool:
    return (values := as_numbers(column)) is not None and bool(values.dropna().between(0, 1).all())


def _holds_fractions(column: pd.Series) -> bool:
    return (values := as_numbers(column)) is not None and bool((values % 1 > 0).any())
