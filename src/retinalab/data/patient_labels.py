"""`data.unit=patient`: giving all the images of a patient one label."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from retinalab.data.labels import has_healthy_class
from retinalab.errors import InputError
from retinalab.questions import Answer, Question
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

PatientLabel = Literal["max", "min", "mean", "skip"]


class _Rules(NamedTuple):
    """The ways to join one kind of label, and how each completes "... were given"."""

    usual: PatientLabel | None
    wording: dict[PatientLabel, str]


def patient_labels(
    rows: pd.DataFrame, target: Target, rule: PatientLabel | None, questions: list[Question], notes: list[str]
) -> pd.DataFrame:
    """Return the rows with their patient's label. Unknown labels are passed over.

    Args:
        rows: A row per image, with `id`, `patient`, `label` and `left_out`.
        target: What the labels mean.
        rule: What to do where a patient's images disagree. By default it is the worse eye, if that has a meaning.
        questions: Gains a question if some disagree and there is no usual rule.
        notes: Gains a sentence that says which rule was applied, and to how many.
    """
    ids = rows.get("patient", pd.Series("", rows.index)).fillna("")
    if (ids == "").all():
        raise InputError(
            "data.unit=patient needs patient ids, and this data has none. For your own data, name them with "
            "data.columns.patient or data.patient_pattern. Otherwise use data.unit=image."
        )
    patients, labels = pd.factorize(ids.where(ids != "", rows.id))[0], rows.label.fillna("")
    values = pd.DataFrame(target.encode(labels).reshape(len(rows), -1), rows.index).astype(float)
    values = values.mask(labels == "", axis=0)
    groups = values.groupby(patients)
    differ = (groups.transform("max") > groups.transform("min")).any(axis=1)
    usual, wording = _RULES[type(target)](target, values[differ], patients[differ])
    if rule not in (None, "skip", *wording):
        raise InputError(f"data.patient_label={rule} has no meaning for {target.needs}. Choose {' or '.join(wording)}.")
    differ &= np.isin(patients, patients[rows.left_out == ""])  # a patient with no image is left out in any case
    count, chosen = len(set(patients[differ])), rule or usual
    if count and chosen is None:
        first = ids[differ].iloc[0]
        text = f"The images of patient {first} have different labels ({' and '.join(_shown(labels[ids == first]))}"
        answers = [Answer(f"data.patient_label={name}", f"to take {words}") for name, words in wording.items()]
        answers.append(Answer("data.patient_label=skip", "to leave these patients out"))
        questions.append(Question(f"{text}; such patients: {count}). Which is the patient's?", answers))
    elif count and chosen == "skip":
        rows = rows.assign(left_out=rows.left_out.mask(differ, "are of patients whose images have different labels"))
    elif count and chosen:
        notes.append(f"Patients whose images have different labels were given {wording[chosen]}: {count}.")
    if borrowed := int(((labels == "") & (groups.transform("count") > 0).any(axis=1)).sum()):
        notes.append(f"Images without a label that took their patient's: {borrowed}.")
    joined = groups.transform(chosen if chosen in wording else "max")
    return rows.assign(label=label_text(target, joined), image_label=labels)


def label_text(target: Target, values: pd.DataFrame) -> pd.Series:
    """Return encoded labels, as floats with a column for each, as text that is empty where nothing is known."""
    known, dtype = values.notna().any(axis=1), target.encode(pd.Series([""])).dtype
    encoded = values[known].to_numpy().astype(dtype)
    text = target.decode(encoded if target.encode(pd.Series([""])).ndim > 1 else encoded[:, 0])
    return pd.Series(text, values.index[known], object).reindex(values.index, fill_value="")


def _shown(labels: pd.Series) -> list[str]:
    return list(labels[labels != ""].unique()[:2])


def _of_classes(target: Target, values: pd.DataFrame, patients: np.ndarray) -> _Rules:
    classes = target.scheme.classes
    # Without an order, the worse eye is clear only beside a healthy one.
    diseases = values[0].where(values[0] > 0).groupby(patients).nunique()
    if target.scheme.ordered or (has_healthy_class(classes) and (diseases < 2).all()):
        return _Rules("max", {"max": "the worse eye's", "min": "the better eye's"})
    order = ", ".join(classes)
    return _Rules(None, {"max": f"the last in the order {order}", "min": f"the first in the order {order}"})


_RULES: dict[type[Target], Callable[[Target, pd.DataFrame, np.ndarray], _Rules]] = {
    Classes: _of_classes,
    MultiLabel: lambda *_: _Rules("max", {"max": "the findings of any image", "min": "the findings of all images"}),
    Continuous: lambda *_: _Rules(None, {"mean": "the mean", "max": "the highest", "min": "the lowest"}),
}
