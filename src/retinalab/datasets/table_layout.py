"""Which columns of a user's table hold the images, labels, patients and so on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from retinalab.data.columns import NONE, ColumnFinder, share_of_files
from retinalab.data.folders import without_suffix
from retinalab.data.label_parsing import is_missing
from retinalab.data.tables import Columns, find_column
from retinalab.data.wide_tables import Stacked, stack_images, without_eyes
from retinalab.errors import InputError
from retinalab.questions import Answer, Question
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

if TYPE_CHECKING:
    from retinalab.datasets.own_table import OwnTable

log = logging.getLogger(__name__)
_IF_MASKS = " To use its masks, choose a segmenter, or name their structures with data.task=lesion or data.mask_values."


@dataclass(frozen=True)
class NamedColumns:
    """`data.columns`: the lists of `images` and of `labels`, and each `single` heading by our name for it."""

    single: dict[str, str]
    images: list[str]
    labels: list[str]

    @classmethod
    def of(cls, columns: Mapping[str, str | list[str] | None]) -> Self:
        """Sort the setting's entries. A list of one is a single heading."""
        lists = {name: [cell] if isinstance(cell, str) else cell for name, cell in columns.items() if cell}
        lists |= {"label": without_eyes(lists["label"])} if "label" in lists else {}
        single = {name: headings[0] for name, headings in lists.items() if len(headings) == 1}
        images, labels = (lists[name] if name in lists.keys() - single else [] for name in ("image", "label"))
        if others := lists.keys() - single - {"image", "label"}:
            raise InputError(f"data.columns.{min(others)} takes one heading. Only image and label take a list.")
        return cls(single, images, labels)

    @property
    def expected(self) -> Columns:
        """All the headings, in the form by which a table's header is told from a title."""
        listed = {f"{name} {heading}": [heading] for name in ("images", "labels") for heading in getattr(self, name)}
        return {name: [heading] for name, heading in self.single.items()} | listed


@dataclass(frozen=True)
class Layout:
    """A table with a row per image.

    Attributes:
        sheet: All its columns, under their own headings.
        table: The standard columns, under our names. Those that it lacks are empty.
        labels: Its label columns, under their own headings.
        headings: The headings of the standard columns, by our names.
        is_stacked: Whether the file has several images in a row.
    """

    sheet: pd.DataFrame
    table: pd.DataFrame
    labels: pd.DataFrame
    headings: dict[str, str]
    is_stacked: bool


def find_layout(
    reader: OwnTable, sheet: pd.DataFrame, usual: Columns, named: NamedColumns, masks: Sequence[str]
) -> Layout:
    """Find the standard columns in a sheet. What is unclear is added to the reader's questions.

    Args:
        reader: The dataset, while it reads its table.
        sheet: The whole table, as `read_sheet` gives it.
        usual: For each standard name, the headings that it commonly has.
        named: The headings that the user gave.
        masks: The standard names of the mask columns, if masks are needed in place of labels.
    """
    single = named.single | ({"patient": NONE} if reader.patient_pattern else {})
    stacked = None
    if "image" not in single and not reader.geometry.widefield:
        stacked = stack_images(sheet, reader.source, named.images, lambda c: share_of_files(c, reader.lookup) > 0.5)
    if stacked:
        sheet = stacked.sheet
        single = {"eye": stacked.eye} | single | ({"image": stacked.image} if stacked.image else {})
    finder = ColumnFinder(sheet, reader.source, usual, single, questions=reader.questions)
    finder.by_headings()
    listed = named.labels if masks or named.labels or "label" in single else _headings_of_model(reader, sheet)
    if listed:
        finder.listed_labels(listed)
    for name in ("image", *masks):
        finder.files(name, reader.lookup)
    finder.split()
    finder.eye()
    if not (masks or listed or (reader.kind is MultiLabel and "label" not in single and finder.several_labels())):
        finder.label(_IF_MASKS, is_number=reader.kind is Continuous)
    if stacked:
        finder.patient_of_rows(stacked.rows)
    else:
        finder.patient()
    headings = {name: str(column.name) for name, column in finder.found.items()}
    if stacked and not masks and reader.unit is None and headings["label"] not in stacked.per_eye:
        reader.questions.append(_unit_question(reader.source, headings["label"]))
    if not reader.questions:
        used = ", ".join(f"'{heading}' as {name}" for name, heading in headings.items())
        log.info("Columns of %s: %s.", Path(reader.source).name, used)
    labels = pd.DataFrame({c.name: c for name, c in finder.found.items() if name.startswith("label")}, sheet.index)
    table = pd.DataFrame({name: finder.found.get(name, "") for name in usual}, sheet.index)
    table = table.assign(label=reader.cells.blanked(finder.found.get("label", table.label)))
    if stacked and not reader.patient_pattern and reader.missing_patients != "above":
        table = table.assign(patient=_patients_of_rows(table, stacked, reader.missing_patients == "separate"))
    filled = (table.drop(columns=["eye"] * bool(stacked)) != "").any(axis=1) | (labels != "").any(axis=1)
    return Layout(sheet[filled], table[filled], labels[filled], headings, bool(stacked))


def _headings_of_model(reader: OwnTable, sheet: pd.DataFrame) -> list[str]:
    """Return those of a trained model's several labels, or its number, that the sheet has a column for."""
    names = reader.model_labels if reader.kind in (MultiLabel, Continuous) else ()
    return [name for name in names if find_column(sheet, [name], reader.source) is not None]


def _patients_of_rows(table: pd.DataFrame, stacked: Stacked, fill_gaps: bool) -> pd.Series:
    """Return the patient ids. Without any, a row's images are one patient, who is named after the first of them."""
    blank = is_missing(table.patient)
    if not (blank.all() or fill_gaps):
        return table.patient
    names = table.image.mask(is_missing(table.image)).groupby(stacked.rows).transform("first").fillna("")
    return table.patient.mask(blank, names.map(lambda name: f"patient of {without_suffix(name)}" if name else ""))


def _unit_question(source: Path, heading: str) -> Question:
    answers = [
        Answer("data.unit=patient", "to predict it from all the images of a patient"),
        Answer("data.unit=image", "if it holds for each image"),
    ]
    return Question(f"{source} has several images in a row, and one '{heading}' for them all.", answers)
