"""A user's own table of images and labels."""

import posixpath
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from retinalab.data import label_parsing
from retinalab.data.columns import NONE
from retinalab.data.file_lookup import FileLookup
from retinalab.data.folders import FileTree, refuse_garbled, relative_ids, without_suffix
from retinalab.data.labels import class_names, relabelled
from retinalab.data.mask_values import MaskValue, OwnMasks, OwnStructures
from retinalab.data.standard_columns import first_file
from retinalab.data.tables import Columns, read_sheet, sheet_of, unguard
from retinalab.datasets.base import RetinaData
from retinalab.datasets.own_data import OwnData, split_by_folders
from retinalab.datasets.table_layout import NamedColumns, find_layout
from retinalab.errors import InputError, listing
from retinalab.questions import Answer, Question
from retinalab.settings import checked
from retinalab.shell import command_line
from retinalab.targets.base import Target
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.masks import Masks
from retinalab.targets.structures import standard_name


class OwnTable(OwnData):
    """A CSV or Excel table with a row per image, or with a row per patient and a column for each eye's image.

    Args:
        labels: The table; by default the only one in `root`.
        encoding: That of a text table; by default it is detected.
        columns: Headings by our names, where they are not the usual ones. `none` ignores a column. `label` and
            `image` may be lists.
        mask_values: For each structure, the values that mark it in the masks. Masks of two values need none.
        mask_columns: For each structure that has files of its own, the heading of the column that names them.
    """

    title = "your table"
    expected = "a CSV or Excel file"
    download = "Name the table with data.labels=FILE."
    headings: ClassVar = label_parsing.HEADINGS

    @checked
    def __init__(
        self,
        *,
        labels: Path | None = None,
        encoding: str | None = None,
        columns: dict[str, str | list[str] | None] | None = None,
        mask_values: dict[str, list[MaskValue] | MaskValue] | None = None,
        mask_columns: dict[str, str] | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.labels, self.encoding = labels, encoding
        self.columns = NamedColumns.of(columns or {})
        self.target = self.target or ("multilabel" if len(self.columns.labels) > 1 else None)
        if len(self.columns.labels) > 1 and self.target != "multilabel":
            raise InputError(f"data.target={self.target} takes one label column, and data.columns.label has several.")
        if self.columns.single.get("patient", NONE) != NONE:
            if self.patient_pattern:
                raise InputError("data.columns.patient and data.patient_pattern both give the patient. Keep one.")
            self.names_may_pair = False
        self.own_masks = OwnStructures(mask_values or {}, mask_columns or {})
        self.mask_tasks = self.own_masks.tasks
        self.task = name if (name := standard_name(self.task)) in self.mask_tasks else self.task

    def default_kind(self) -> type[Target]:
        return Masks if self.own_masks.names else super().default_kind()

    def structures_in(self, task: str) -> tuple[str, ...]:
        return self.own_masks.of(task)

    def read(self, files: FileTree) -> pd.DataFrame:
        if self.own_masks.names:
            setting = "data.mask_columns" if self.own_masks.headings else "data.mask_values"
            raise InputError(f"{setting} is for a segmenter, and this model needs image labels. Leave it out.")
        return self._read(files, "label")

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        return self._read(files, "mask")

    def name_forms(self, paths: pd.Series) -> list[pd.Series]:
        names = paths.str.rpartition("/")[2]
        below = pd.Series(relative_ids([path.lstrip("/") for path in paths]), paths.index)
        return [names.map(without_suffix), below, names, paths]

    def given_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.sheet.loc[rows.index]

    def one_per_row(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[~rows.index.map(lambda place: place.row).duplicated()] if self.layout.is_stacked else rows

    def label_cells(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.layout.labels.loc[rows.index]

    def clean(self, rows: pd.DataFrame) -> pd.DataFrame:
        written, main = self.written.loc[rows.index, self._named_files], first_file(rows)
        self._check_files(written, rows)
        absent = pd.Series("", rows.index)
        for name in reversed(self._named_files):
            for row, cell in written[name][(written[name] != "") & (rows[name] == "")].items():
                others = self.lookup.namesakes(cell)[:1]
                absent[row] = f"{cell} (row {row}{''.join(f'; there is only {other}' for other in others)})"
        found = main[(absent == "") & (main != "")]
        ids = pd.Series(relative_ids(list(found)), found.index, str).reindex(rows.index)
        if "split" not in self.columns.single and len(found) and (rows.split == "").all():
            roles = split_by_folders([posixpath.dirname(name) for name in ids.dropna()])
            rows = rows.assign(split=pd.Series(roles, found.index, str))
        rows = rows.assign(
            id=ids.fillna("row " + rows.index.to_series().astype(str)),
            absent=absent,
            eye=self._eyes(rows.eye),
            **label_parsing.points(rows, self.source),
        )
        rows = super().clean(rows)
        return rows.assign(left_out=rows.left_out.mask(first_file(written) == "", "are listed without a file"))

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> OwnMasks:
        inventory = self.own_masks.inventory(structure, names, self.root, cache_dir)
        rule = inventory.rule(self.own_masks.values_of(structure))
        if not rule.values:
            self.questions += filter(None, [inventory.doubt(structure)])
            self.notes += inventory.notes(structure)
        return rule

    def _read(self, files: FileTree, answer: str) -> pd.DataFrame:
        """Return the rows with their files found. `answer` is the column that holds what is predicted."""
        self._mask_headings = self.own_masks.columns(self.structures) if answer == "mask" else {}
        self._named_files = [*(role.name for role in self.geometry.roles), *self._mask_headings]
        self.lookup = FileLookup(files)
        self.written = self._read_columns(files, answer)
        self.candidates = {name: self.lookup.find(self.written[name]) for name in self._named_files}
        rows = self.written.assign(label=class_names(self.written.label), mask="")
        for name, found in self.candidates.items():
            rows[name] = self.written[name].map(
                {cell: paths[0] if len(paths) == 1 else "" for cell, paths in found.items()}
            )
        # An absent file's name still tells whose it is.
        paths = first_file(rows).replace("", None).fillna(first_file(self.written).str.replace("\\", "/"))
        return self.with_patients(rows, paths)

    def _open(self, files: FileTree, expected: Columns, answer: str) -> pd.DataFrame:
        self.title, self.source = f"Own data ({self.root.name})", self._table_path(files)
        return read_sheet(self.source, expected, self.encoding)

    def _table_path(self, files: FileTree) -> Path:
        if self.labels is not None:
            labels = self.labels.expanduser()
            return labels if labels.is_file() and not (self.root / labels).is_file() else self.root / labels
        tables = files.find(r"[^/]+\.(csv|tsv|xlsx?)")
        tables = [path for path in tables if not posixpath.dirname(path)] or tables
        if len(tables) > 1:
            raise InputError(f"{self.root} holds several tables: {listing(tables)}. {self.download}")
        if not tables:
            raise self.not_found()
        return self.root / tables[0]

    def _read_columns(self, files: FileTree, answer: str) -> pd.DataFrame:
        """Return the table's columns under our names. Those that it lacks are empty."""
        usual = {name: headings.split(", ") for name, headings in self.headings.items()}
        masks = {name: heading for name, heading in self._mask_headings.items() if heading}
        usual |= {name: [heading] for name, heading in masks.items()}
        named = replace(self.columns, single=self.columns.single | masks)
        sheet = self._open(files, {**usual, **named.expected}, answer)
        if sheet.empty:
            raise InputError(f"{self.source} has a header but no rows.")
        self.layout = find_layout(self, sheet, usual, named, list(self._mask_headings))
        self.sheet, self.used_headings, table = self.layout.sheet, self.layout.headings, self.layout.table
        cells = {name: label_parsing.whole_numbers(unguard(table[name])) for name in self._named_files}
        if self.unit == "patient" or self.layout.is_stacked:  # a missing eye may be written as N/A
            cells = {name: column.mask(label_parsing.is_missing(column), "") for name, column in cells.items()}
        return table.assign(**cells)

    def _eyes(self, column: pd.Series) -> pd.Series:
        try:
            return label_parsing.eyes(column, self.source)
        except InputError as error:
            self.questions.append(Question(str(error), [Answer(f"data.columns.eye={NONE}", "to do without the eyes")]))
            return column.str[:0]

    def _narrower_root(self, paths: pd.Series) -> str:
        """Return the settings for the folder that holds all these files, if that is not the root itself."""
        folder = posixpath.commonpath([posixpath.dirname(path) for path in paths if path] or [""])
        settings = [f"data.root={self.root / folder}", f"data.labels={self.source.absolute()}"]
        return f" The other rows' files are all in {folder}, so try: {command_line(settings)}" * bool(folder)

    def _check_files(self, written: pd.DataFrame, rows: pd.DataFrame) -> None:
        """Refuse rows that name no file, several files, or the file of another row."""
        if (unnamed := first_file(written) == "").any() and self.unit != "patient" and not self.layout.is_stacked:
            raise InputError(f"{self.source}, row {unnamed.idxmax()} names no image. Fill it in, or delete the row.")
        for name, found in self.candidates.items():
            refuse_garbled(rows[name], self.root)
            if len(unsure := written[name][[len(found[cell]) > 1 for cell in written[name]]]):
                raise InputError(
                    f"{self.source}, row {unsure.index[0]}: '{unsure.iloc[0]}' could be any of "
                    f"{listing(found[unsure.iloc[0]])}. Give its folder and extension in the table, or a narrower "
                    f"data.root.{self._narrower_root(rows[name])}"
                )
        main = first_file(rows)
        if len(again := main[(main != "") & main.duplicated()]):
            same = main.index[main == again.iloc[0]]
            raise InputError(f"{self.source}, rows {listing(same)} all name {again.iloc[0]}. Keep one of them.")
        if (itself := rows[list(self._mask_headings)].eq(main, axis=0).any(axis=1) & (main != "")).any():
            raise InputError(
                f"{self.source}, row {itself.idxmax()}: the mask is the image itself. Give its folder too."
            )


class ListedTable(OwnTable):
    """A table that is already in memory: a DataFrame, or the rows that a dataset class lists.

    Args:
        listed: The DataFrame, or the dataset whose `read` returns it. An ordered categorical gives the classes' order.
    """

    def __init__(self, listed: pd.DataFrame | RetinaData, **common: Any) -> None:
        super().__init__(**common)
        if self.labels or self.encoding:
            raise InputError("data.labels and data.encoding are for a table in a file. Leave them out.")
        self.listed = listed
        if isinstance(listed, RetinaData):
            self.title, self.download = listed.title, listed.download

    def label_scheme(self, rows: pd.DataFrame) -> tuple[pd.Series, LabelScheme]:
        if not self.classes and (order := self._orders.get(self.used_headings.get("label", ""))):
            names = class_names(pd.Series(order, name="label"))
            names = relabelled(names, self.relabel, list(names)) if self.relabel else names
            self.classes = [name for name in names.dropna().unique() if name in set(rows.label)]
        return super().label_scheme(rows)

    def _open(self, files: FileTree, expected: Columns, answer: str) -> pd.DataFrame:
        if isinstance(table := self.listed, RetinaData):
            read = {"label": table.read, "mask": table.read_masks}[answer]
            self.source, table = f"{type(table).__name__}.read()", read(files)
        else:
            self.title, self.source = f"Own data ({self.root.name})", "DataFrame"
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"{self.source} is a {type(table).__name__}. Return a pandas DataFrame.")
        ordered = {heading: column for heading, column in table.items() if getattr(column.dtype, "ordered", False)}
        self._orders = {str(name).strip(): list(map(str, column.cat.categories)) for name, column in ordered.items()}
        return sheet_of(table)

    def _narrower_root(self, paths: pd.Series) -> str:
        return ""
