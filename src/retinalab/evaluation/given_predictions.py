"""Predictions that any tool made, read into the form of predictions.csv."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from retinalab.data import label_parsing
from retinalab.data.columns import NONE, ColumnFinder
from retinalab.data.patient_clues import patterns_in_names, without_eye
from retinalab.data.patients import MissingPatients, filled_from_above, ids_from_names, missing_question, patient_ids
from retinalab.data.tables import numbers, read_sheet, sheet_of, unguard
from retinalab.errors import InputError, listing
from retinalab.evaluation.given_kinds import Reader, reader_for
from retinalab.questions import Answer, Question, Unclear
from retinalab.settings import settings
from retinalab.targets.base import Target
from retinalab.targets.kinds import IMAGE_COUNT, NUMBER_COLUMN, is_reserved, target_of

_OF_LABEL_TABLES = {name: label_parsing.HEADINGS[name] for name in ("image", "patient", "split")}
_USUAL = _OF_LABEL_TABLES | {
    "id": "id",
    "label": f"label, y true, true label, truth, ground truth, gt, actual, y, {label_parsing.HEADINGS['label']}",
    "probability": "probability, prob, proba, y prob, y proba, y score, predicted probability, pred prob, score, p",
    "prediction": "prediction, predicted, y pred, pred, predicted label, predicted class",
    "fold": "fold",
    "fold_name": "fold name",
    "repeat": "repeat",
}
_HEADINGS = {name: headings.split(", ") for name, headings in _USUAL.items()}
_OF_A_RUN = ["id", "image", "patient", "repeat", "fold", "label", "prediction"]
_Named = Literal["id", "label", "probability", "prediction", "patient", "fold", "split"]


@settings
class TableSettings:
    """How to read a table of predictions.

    Attributes:
        columns: The headings of the columns that are not found by themselves. `none` says that there is no such column.
        target: `class`, `multilabel` or `number`. By default the columns tell.
        classes: The classes in order, of which the second of two is the positive one; or the labels to score.
        patient_pattern: A regular expression whose first group is the patient in an image's name, or `none`.
        missing_patients: What a row without a patient id is, where others have one.
        encoding: That of a text file. By default it is detected.
    """

    columns: dict[_Named, str | None] = field(default_factory=dict)
    target: Literal["class", "classes", "multilabel", "number"] | None = None
    classes: list[str] | None = None
    patient_pattern: re.Pattern[str] | None = None
    missing_patients: MissingPatients | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class GivenPredictions:
    """A table of predictions after it has been checked.

    Attributes:
        test: The rows to score, in the form of predictions.csv, followed by the table's other columns.
        validation: The rows that a split column marks as validation, if any.
        target: What they predict.
        patient_ids: Whether the table names patients.
        has_calls: Whether the table gave `prediction`. If not, that is the likeliest class.
        left_out: How many of the table's rows are in neither, for each reason that completes "left out, as they ...".
        trained_on: The patients who have a row that is marked for training in a fold and repeat that tests them.
    """

    test: pd.DataFrame
    validation: pd.DataFrame | None
    target: Target
    patient_ids: bool
    has_calls: bool
    left_out: list[tuple[str, int]]
    trained_on: tuple[str, ...] = ()


def read_predictions(source: Path | pd.DataFrame, config: TableSettings) -> GivenPredictions:
    """Read a table that has a label and a prediction or probabilities for each image.

    Raises:
        InputError: If a column is missing or a cell cannot be right, or with questions if something is unclear.
    """
    if isinstance(source, pd.DataFrame):
        path, sheet = Path("The table"), sheet_of(source)
    else:
        path, sheet = source, read_sheet(source, _HEADINGS, config.encoding)
        sheet = sheet.apply(unguard).set_axis(unguard(sheet.columns), axis=1)
    if sheet.empty:
        raise InputError(f"{path} has no rows.")
    if "repeat" in sheet and (
        {"lesion", "background"} <= set(sheet) or _is_of_structures(sheet)
    ):  # a segmenter's, which only a run writes
        table = sheet.assign(**{name: pd.to_numeric(sheet[name]) for name in filter(NUMBER_COLUMN.fullmatch, sheet)})
        return GivenPredictions(table.reset_index(drop=True), None, target_of(table), names_patients(table), False, [])
    return _read(_find_columns(sheet, path, config), config)


def _is_of_structures(sheet: pd.DataFrame) -> bool:
    return any(heading.startswith("logits_in_") or heading == "vcdr_reason" for heading in sheet)


def _read(reader: Reader, config: TableSettings) -> GivenPredictions:
    finder = reader.finder
    found, path = finder.found, finder.path
    roles = found.get("split", pd.Series("test", finder.sheet.index))
    patients = _patients(finder, config)
    reasons = _reasons(reader, roles)
    if (unnamed := (patients == "") & (reasons == "") & (patients != "").any()).any():
        if config.missing_patients == "skip":
            reasons[unnamed] = "have no patient id"
        elif not config.missing_patients:
            finder.questions.append(missing_question(f"{path}, row {unnamed.idxmax()} has no patient id", patients))
    trained_on = _trained_on(found, patients, roles)
    if not (kept := reasons == "")[roles == "test"].any():
        advice = " To score its other rows, mark them as test, or add data.columns.split=none." * ("split" in found)
        raise InputError(f"{path} has no test row with both a label and a {reader.output}.{advice}")
    finder.found = {name: column[kept] for name, column in found.items()}
    target, table = reader.read(_samples(finder, patients[kept]))
    if finder.questions:
        raise Unclear(finder.questions)
    is_test = roles[kept] == "test"
    _refuse_repeated(table[is_test], path)
    table = table.join(_other_columns(finder))
    return GivenPredictions(
        table[is_test].reset_index(drop=True),
        None if is_test.all() else table[~is_test].reset_index(drop=True),
        target,
        names_patients(table),
        reader.has_calls,
        list(Counter(reasons[~kept]).items()),
        trained_on,
    )


def names_patients(table: pd.DataFrame) -> bool:
    """Return whether `patient` holds real patients. Without them, each group is named after one of its images."""
    return IMAGE_COUNT in table or not table.patient.isin(table.patient[table.patient == table.id]).all()


def _is_a_runs(sheet: pd.DataFrame) -> bool:
    """Return whether a table is a run's predictions.csv, whose classes and patients were settled when it was made."""
    ours = [heading for heading in sheet if heading in _OF_A_RUN]
    return ours == _OF_A_RUN or (ours == _OF_A_RUN[:-2] and any(name.startswith("prediction_") for name in sheet))


def _find_columns(sheet: pd.DataFrame, path: Path, config: TableSettings) -> Reader:
    named: dict[str, str] = {name: heading for name, heading in config.columns.items() if heading}
    if is_ours := _is_a_runs(sheet):
        named.setdefault("split", NONE)  # every row of a run's table was tested, whatever the data's own split says
    finder = ColumnFinder(sheet, path, _HEADINGS, named)
    finder.by_headings()
    if is_ours and IMAGE_COUNT in sheet:
        finder.found[IMAGE_COUNT] = sheet[IMAGE_COUNT]
    if not is_ours and "id" not in named and not finder.found.get("id", pd.Series()).is_unique:
        del finder.found["id"]  # it may be the patient's, which is asked below
    (reader := reader_for(finder, config.target, config.classes, is_ours)).find()
    finder.split()
    if not config.patient_pattern:
        finder.patient()
    return reader


def _reasons(reader: Reader, roles: pd.Series) -> pd.Series:
    """Return why each row cannot be used, or an empty text."""
    unlabelled, lacking = reader.gaps()
    reasons = pd.Series("", roles.index).mask(lacking, f"have no {reader.output}").mask(unlabelled, "have no label")
    return reasons.mask(~roles.isin(["val", "test"]), "are marked as neither test nor validation")


def _trained_on(found: dict[str, pd.Series], patients: pd.Series, roles: pd.Series) -> tuple[str, ...]:
    rows = pd.DataFrame({name: found[name] for name in ("repeat", "fold", "fold_name") if name in found}, roles.index)
    train, test = (rows.assign(patient=patients)[(roles == role) & (patients != "")] for role in ("train", "test"))
    return tuple(test.merge(train.drop_duplicates()).patient.unique())


def _samples(finder: ColumnFinder, patients: pd.Series) -> pd.DataFrame:
    """Return the columns that a predictions table starts with. A row with no name is named after its number."""
    found, path = finder.found, finder.path
    nothing = pd.Series("", found["label"].index, object)
    names = found.get("id", found.get("image", nothing))
    ids = names.mask(names == "", "row " + nothing.index.to_series().astype(str))
    samples = {"id": ids, "image": found.get("image", names), "patient": patients.mask(patients == "", ids)}
    samples["repeat"] = _numbered(found.get("repeat", nothing), path)
    samples["fold"] = _numbered(found.get("fold", found.get("fold_name", nothing)), path)
    samples |= {name: found[name] for name in ["fold_name"] if name in found}
    if IMAGE_COUNT in found:
        samples[IMAGE_COUNT] = _numbered(found[IMAGE_COUNT], path)
    return pd.DataFrame(samples)


def _patients(finder: ColumnFinder, config: TableSettings) -> pd.Series:
    """Return each row's patient, or an empty text. Ask whether names that pair up are one patient's."""
    names = finder.found.get("image", finder.found.get("id", pd.Series("", finder.sheet.index, object)))
    pattern = config.patient_pattern
    forms = [names.str.replace(r".*[/\\]", "", regex=True), names]
    if pattern and pattern.pattern != NONE:
        if ((ids := ids_from_names(pattern, forms)) == "").all():
            raise InputError(f"data.patient_pattern finds no patient in the names of {finder.path}'s images.")
        return patient_ids(ids, finder.path)
    if (given := finder.found.get("patient")) is not None:
        given = filled_from_above(given) if config.missing_patients == "above" else given
        # A run has checked its ids already. Where its data had none, they are the images' names and may end in the eye.
        return given if _is_a_runs(finder.sheet) else without_eye(patient_ids(given, finder.path))
    if not pattern and (names != "").all() and (patterns := patterns_in_names(forms, finder.found["label"])):
        answers = [
            Answer(f"data.patient_pattern={text}", f"for {ids.nunique()} patients") for text, ids in patterns.items()
        ]
        none = Answer(f"data.patient_pattern={NONE}", "if the names say nothing of the patient")
        text = f"Names such as {listing(names.sort_values()[:2])} pair up. Do they give the patient?"
        finder.questions.append(Question(text, [*answers[:3], none]))
    return pd.Series("", names.index, object)


def _numbered(column: pd.Series, path: Path) -> pd.Series:
    """Return folds or repeats as whole numbers. Names such as `fold_1` are numbered in their order."""
    column = label_parsing.whole_numbers(column)
    if (blank := column == "").any() and not blank.all():
        raise InputError(f"{path}, row {blank.idxmax()} has no {column.name}. Give every row one.")
    if column.str.fullmatch(r"\d{1,9}").all():
        return numbers(column, path).astype(int)
    return pd.Series(pd.factorize(column, sort=True)[0], column.index)


def _refuse_repeated(table: pd.DataFrame, path: Path) -> None:
    if (again := table.duplicated(["id", "repeat"])).any():
        name = table.id[again].iloc[0]
        raise InputError(
            f"{path} has {name} in rows {listing(table.index[table.id == name], 3)}, so it would count more than once. "
            "Keep one row for each image, or number the sets of predictions in a column `repeat`."
        )


def _other_columns(finder: ColumnFinder) -> pd.DataFrame:
    """Return the table's remaining columns. A heading that predictions tables use gets the prefix `data_`."""
    used, columns = {column.name for column in finder.found.values()}, dict[str, pd.Series]()
    for heading, column in finder.sheet.items():
        if heading and heading not in used:
            while is_reserved(heading) or heading in columns:
                heading = f"data_{heading}"
            columns[heading] = column
    return pd.DataFrame(columns, finder.sheet.index)
