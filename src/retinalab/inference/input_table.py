"""A table that lists images, perhaps with their patient, covariates, eye, disc centre and autofluorescence partner."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data import label_parsing
from retinalab.data.columns import share_of_files
from retinalab.data.file_lookup import FileLookup
from retinalab.data.folders import FileTree
from retinalab.data.patient_clues import without_eye
from retinalab.data.patients import patient_ids
from retinalab.data.standard_columns import IMAGE_COLUMNS, POINT_COLUMNS, Sources, first_file
from retinalab.data.tables import MissingColumn, find_column, read_sheet, sheet_of, unguard
from retinalab.data.wide_tables import Place, stack_images
from retinalab.errors import InputError, listing
from retinalab.inference.inputs import InputForm, Item

_COLUMNS = (*IMAGE_COLUMNS, "eye", "patient", *POINT_COLUMNS)
_EXAMPLES = 4
_DATAFRAME = Path("The DataFrame")


def listed_items(
    given: Path | pd.DataFrame, root: Path | None, form: InputForm, shared: Mapping[str, object], number: int
) -> list[Item]:
    """Return an item for each row of a table.

    Args:
        given: A table's file, or a DataFrame.
        root: The folder of its images; by default the table's own, or the working directory for a DataFrame.
        form: What the model takes.
        shared: The covariates that hold for every row, by heading.
        number: The table's place among the inputs.
    """
    usual = label_parsing.WIDEFIELD_HEADINGS if form.geometry.widefield else label_parsing.HEADINGS
    wanted = {name: usual[name].split(", ") if name in usual else [] for name in _COLUMNS}
    files = [heading for name in IMAGE_COLUMNS for heading in wanted[name]]
    if isinstance(given, pd.DataFrame):
        path, sheet = _DATAFRAME, sheet_of(given)
    else:
        path, sheet = given, read_sheet(given, {"file": files} | {name: [name] for name in form.covariates.headings})
    root = root or path.parent
    found: dict[str, pd.Series] = {}
    if form.uses_images and find_column(sheet, files, path) is None:
        sheet, found = _by_content(sheet, path, root, files)
    elif form.uses_images and form.unit == "patient":
        sheet = _one_file_a_row(sheet, find_column(sheet, wanted["image"], path), root)
    if form.unit != "patient" and form.uses_images:
        wanted["patient"] = []
    for name, headings in wanted.items():
        if (column := find_column(sheet, headings, path)) is not None:
            found[name] = column
    table = pd.DataFrame({name: found.get(name, "") for name in wanted}, sheet.index)
    if form.uses_images:  # a remark below the list is no row of it
        is_listed = (table != "").any(axis=1).to_numpy()
        sheet, table = sheet[is_listed], table[is_listed]
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    patients = without_eye(patient_ids(unguard(table.patient), path)) if wanted["patient"] else table.patient
    if form.unit == "patient":
        kept = ~_is_missing_eye(table, patients)
        sheet, table, patients = sheet[kept], table[kept], patients[kept]
    covariates = _covariates(sheet, path, form, shared)
    table = table.assign(eye=label_parsing.eyes(table.eye, path), **label_parsing.points(table, path))
    root = root if form.uses_images else Path()  # files that are not opened keep the names that they were given
    problems = _locate_files(table, root) if form.uses_images else {}
    return [
        Item(source, f"{path}, row {row}: {problems[row]}." if row in problems else "", patient, values, number, row)
        for source, row, patient, values in zip(Sources(table, root), table.index, patients, covariates, strict=True)
    ]


def _by_content(
    sheet: pd.DataFrame, path: Path, root: Path, usual: list[str]
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Find the images of a table that has no usual heading for them: in one column, or in one for each eye.

    Returns:
        The table with a row for each image, and the standard columns that its layout gives.
    """
    lookup, found = FileLookup(FileTree(root)), {}

    def names_files(column: pd.Series) -> bool:
        return share_of_files(column, lookup) > 0.5

    if stacked := stack_images(sheet, path, [], names_files):
        sheet = stacked.sheet
        found = {"eye": sheet[stacked.eye], "patient": f"{path.name}, row " + stacked.rows.astype(str)}
    if len(columns := [column for _, column in sheet.items() if names_files(column)]) != 1:
        raise MissingColumn(path, "file", usual, [heading for heading in sheet if heading])
    return sheet, found | {"image": columns[0]}


def _one_file_a_row(sheet: pd.DataFrame, images: pd.Series | None, root: Path) -> pd.DataFrame:
    """Split the cells that list a patient's files with semicolons, as predictions.csv does."""
    if images is None or not images.str.contains(";").any():
        return sheet
    is_whole = images.map(lambda cell: ";" not in cell or os.path.isfile(root / cell))  # noqa: PTH113
    names = images.str.split(";").mask(is_whole, images).explode().str.strip()
    places = [row if is_whole[row] else Place(row, name) for row, name in names.items()]
    sheet = sheet.loc[names.index].assign(**{str(images.name): names.to_numpy(str)})
    return sheet.set_axis(pd.Index(places, dtype=object))


def _is_missing_eye(table: pd.DataFrame, patients: pd.Series) -> np.ndarray:
    """Return whether each row names no image although its patient has one. Training passes over such rows too."""
    unnamed = label_parsing.is_missing(first_file(table))
    return (unnamed & (patients != "") & patients.isin(patients[~unnamed])).to_numpy()


def _covariates(sheet: pd.DataFrame, path: Path, form: InputForm, shared: Mapping[str, object]) -> list:
    if not form.covariates:
        return [None] * len(sheet)
    if twice := [name for name in shared if find_column(sheet, [name], path) is not None]:
        raise InputError(f"{path} has a column '{twice[0]}', and --covariate gives it too. Keep one.")
    return list(form.covariates.encode(sheet.assign(**shared), path))


def _locate_files(table: pd.DataFrame, root: Path) -> dict[int, str]:
    """Replace the table's names of images with their paths below the root. Return what is wrong with each row."""
    lookup = FileLookup(FileTree(root))
    problems = dict.fromkeys(table.index[first_file(table) == ""], "it names no image")
    for column in IMAGE_COLUMNS:
        names = label_parsing.whole_numbers(unguard(table[column])).tolist()
        found = _find(set(names) - {""}, lookup) | {"": [""]}
        # The column is set whole, since setting one cell may copy all of them.
        table[column] = [found[name][0] if len(found[name]) == 1 else name for name in names]
        rows = zip(table.index, names, strict=True)
        problems |= {row: _problem(name, found[name], lookup) for row, name in rows if len(found[name]) != 1}
    return problems


def _find(names: set[str], lookup: FileLookup) -> dict[str, list[str]]:
    """Return each name's files. Exact paths need no search, which in a large folder takes minutes."""
    # Unlike Path.is_file, this takes a name that is too long for a file as simply absent.
    exact = {name: [name] for name in names if os.path.isfile(os.path.join(lookup.files.root, name))}  # noqa: PTH113, PTH118
    return exact if len(exact) == len(names) else lookup.find(names) | exact


def _problem(name: str, found: list[str], lookup: FileLookup) -> str:
    if found:
        some = f"{len(found)} files, such as {listing(found[:_EXAMPLES])}"
        return f"'{name}' could be any of {some}; give its folder and extension"
    other = "".join(f", which has only {path}" for path in lookup.namesakes(name)[:1])
    return f"'{name}' is not in {lookup.files.root}{other}; name the folder of the images with --root"
