"""A user's own table of images and labels."""

import logging
import posixpath
import re
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from retinalab.data import cells
from retinalab.data.folders import FileTree, refuse_garbled, relative_ids
from retinalab.data.masks import LESIONS
from retinalab.data.module import OWN_PATIENTS, RetinaData
from retinalab.data.scales import Scale
from retinalab.data.tables import MissingColumn, read_table
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.widefield import Widefield
from retinalab.settings import checked

log = logging.getLogger(__name__)
_MAYBE_PATIENT = re.compile(
    r"pa[tc]i?en|subj|person|particip|^(e?id|pt)$|mrn|uhid|pseudonym|^case|^study"
    r"|(hospital|record|nhs|chart|^pat|^pt)[\W_]*(id|no|nr|num|code|#)",
    re.IGNORECASE,
)
_ABOUT_PATIENT = re.compile(r"age|sex|gender|birth|dob|date|time|desc", re.IGNORECASE)


class OwnTable(RetinaData):
    title = "your table"
    expected = "a CSV or Excel file"
    origin = "Name the table with data.labels=FILE."
    registry = OWN_PATIENTS
    headings: ClassVar = cells.HEADINGS
    tasks: ClassVar = {"label": Scale.of("")}  # the table gives the classes
    mask_tasks: tuple[str, ...] = ("lesion", *LESIONS)
    file_columns: tuple[str, ...] = ("image",)

    @checked
    def __init__(
        self,
        *,
        labels: Path | None = None,
        encoding: str | None = None,
        columns: dict[str, str | None] | None = None,
        classes: list[str] | None = None,
        disc_crops: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.labels, self.encoding, self.classes = labels, encoding, classes
        self.columns = {name: heading for name, heading in (columns or {}).items() if heading}
        self.geometry = Geometry(disc_crops=disc_crops)

    def read(self, files: FileTree) -> pd.DataFrame:
        self.path = self._table_path(files)
        self.title = f"Own data ({self.root.name})"
        table = self._read_columns()
        written = table[[*self.file_columns, *["mask"] * self.reads_masks]]
        rows = pd.DataFrame({name: self._find(files, table[name]) for name in written})
        if (unnamed := (table[list(self.file_columns)] == "").all(axis=1)).any():
            raise InputError(f"{self.path}, row {unnamed.idxmax()} names no image. Fill it in, or delete the row.")
        lost = written.where((written != "") & (rows == "")).bfill(axis=1).iloc[:, 0].fillna("")
        main = rows.where(rows != "").bfill(axis=1).iloc[:, 0].fillna("")
        self._refuse_repeats(main[main != ""])
        if self.reads_masks and (itself := (rows["mask"] == main) & (main != "")).any():
            raise InputError(f"{self.path}, row {itself.idxmax()}: the mask is the image itself. Give its folder too.")
        found = main[lost == ""]
        return rows.assign(
            id=pd.Series(relative_ids(list(found)), found.index, str)
            .reindex(rows.index)
            .fillna("row " + rows.index.to_series().astype(str)),
            absent=lost.where(lost == "", lost + " (row " + lost.index.astype(str) + ")"),
            label=cells.class_names(table.label, self.classes, self.path),
            patient=self._patients(table.patient),
            eye=cells.eyes(table.eye, self.path),
            split=cells.translate(table.split, cells.ROLE_NAMES, self.path),
            **cells.points(table, self.path),
        )

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        return self.read(files)

    def scale(self, rows: pd.DataFrame) -> Scale:
        return cells.own_scale(rows.label, self.classes, self.path)

    def _table_path(self, files: FileTree) -> Path:
        if self.labels is not None:
            labels = self.labels.expanduser()
            return labels if labels.is_file() and not (self.root / labels).is_file() else self.root / labels
        tables = files.find(r"[^/]+\.(csv|tsv|xlsx?)")
        tables = [path for path in tables if not posixpath.dirname(path)] or tables
        if len(tables) > 1:
            raise InputError(f"{self.root} holds several tables: {listing(tables)}. {self.origin}")
        if not tables:
            raise self.not_found()
        return self.root / tables[0]

    def _read_columns(self) -> pd.DataFrame:
        wanted = {name: usual.split(", ") for name, usual in self.headings.items()}
        wanted |= {name: [heading] for name, heading in self.columns.items()}
        wanted |= {name: [] for name, heading in self.columns.items() if heading == "none"}
        named = {name for name, heading in self.columns.items() if heading != "none"}
        required = {
            name: wanted[name] for name in wanted if name in {"image", "mask" if self.reads_masks else "label", *named}
        }
        try:
            table = read_table(self.path, required, wanted, self.encoding)
        except MissingColumn as error:
            raise InputError(f"{error} Name it with data.columns.{error.name}=HEADING.") from error
        if "patient" not in table.attrs["headings"] and "patient" not in self.columns:
            # Passing over a patient column would put patients on both sides of the folds.
            unused = [h for h in table.attrs["header"] if h not in table.attrs["headings"].values()]
            if maybe := [h for h in unused if _MAYBE_PATIENT.search(h) and not _ABOUT_PATIENT.search(h)]:
                raise InputError(
                    f"{self.path} has a column '{maybe[0]}', which may identify patients. If it does, add "
                    f"data.columns.patient='{maybe[0]}'; if the table has no patient ids, data.columns.patient=none."
                )
        used = table.attrs["headings"]
        log.info("Columns of %s: %s.", self.path.name, ", ".join(f"'{used[name]}' as {name}" for name in used))
        return table

    def _patients(self, column: pd.Series) -> pd.Series:
        ids = cells.patients(column, self.path)
        if (blank := ids == "").any() and not blank.all():
            raise InputError(
                f"{self.path}, row {blank.idxmax()} has no patient id (such rows: {blank.sum()}), so its image could "
                "leak across the folds. Unmerge merged cells, give unknown patients new ids, and delete rows of totals."
            )
        return ids

    def _find(self, files: FileTree, names: pd.Series) -> pd.Series:
        paths = []
        for row, name in cells.whole_numbers(names).items():
            if len(found := files.resolve(name) if name else []) > 1:
                raise InputError(
                    f"{self.path}, row {row}: '{name}' could be any of {listing(found)}. "
                    "Give its folder and extension in the table, or a narrower data.root."
                )
            paths.append("".join(found))
        refuse_garbled(paths, self.root)
        return pd.Series(paths, names.index, str)

    def _refuse_repeats(self, paths: pd.Series) -> None:
        if paths.duplicated().any():
            same = paths[paths == paths[paths.duplicated()].iloc[0]]
            raise InputError(f"{self.path}, rows {listing(same.index)} all name {same.iloc[0]}. Keep one of them.")


class WidefieldTable(OwnTable):
    """A row per eye, with a pseudocolour file, an autofluorescence file or both."""

    title = "the ultra-widefield table"
    origin = "The study's data is private; list your own as patient,eye,label,rg,faf,disc_x,disc_y."
    headings: ClassVar = cells.WIDEFIELD_HEADINGS
    file_columns = ("image", "faf")
    mask_tasks = ()

    def __init__(self, *, widefield: Widefield, **common: Any) -> None:
        super().__init__(**common)
        self.geometry = Geometry(widefield=widefield)
