"""A report's tables as CSV files and as one Excel workbook. No cell of either can run as a formula."""

import io
from typing import Any

import pandas as pd

from retinalab.data.tables import csv_text
from retinalab.reporting.tables import Cell, Estimate, Level, Table

_WIDEST = 60  # characters


def as_csv(table: Table) -> bytes:
    """Return a table as CSV for programs to read: an estimate takes three columns of numbers."""
    columns = []
    for heading, cells in zip(table.headings, zip(*table.rows, strict=True), strict=True):
        if any(isinstance(cell, Estimate) for cell in cells):
            numbers = [[c.value, *(c.ci95 or (None, None))] if isinstance(c, Estimate) else [None] * 3 for c in cells]
            columns.append(pd.DataFrame(numbers, None, [heading, f"{heading} low", f"{heading} high"], float))
        else:
            columns.append(pd.Series(_with_headings(cells), name=heading))
    # With the byte-order mark, Excel reads the file as UTF-8.
    text = csv_text(pd.concat(columns, axis=1))
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "backslashreplace")


def as_workbook(tables: dict[str, Table]) -> bytes:
    """Return a workbook with a sheet for each table, worded and ruled as in a journal."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Border, Font, Side
    from openpyxl.utils import get_column_letter

    book, rule, bold = Workbook(), Side("thin"), Font(bold=True)
    book.remove(book.active)

    def put(sheet: Any, row: int, column: int, content: Cell) -> Any:
        cell = sheet.cell(row, column)
        if isinstance(content, int | float):
            cell.value, cell.number_format = content, "0.000" if isinstance(content, float) else "0"
        elif content != "":
            text = "n/a" if content is None else str(content).encode("utf-8", "backslashreplace").decode()
            cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", text)
            cell.data_type, cell.number_format = "s", "@"  # also if it starts with = or looks like a date
        return cell

    right, indented = Alignment(horizontal="right"), Alignment(indent=1)
    for name, table in tables.items():
        sheet = book.create_sheet(name.replace("_", " ").capitalize())
        put(sheet, 1, 1, table.title).font = bold
        for column, cells in enumerate(zip(table.headings, *table.rows, strict=True), 1):
            written = [put(sheet, row, column, content) for row, content in enumerate(cells, 2)]
            for cell, content in zip(written, cells, strict=True):
                if column > 1 or isinstance(content, Level):
                    cell.alignment = right if column > 1 else indented
            written[0].font, written[0].border = bold, Border(top=rule, bottom=rule)
            written[-1].border = Border(bottom=rule)
            width = max(5 if isinstance(content, float) else len(str(content)) for content in cells)
            sheet.column_dimensions[get_column_letter(column)].width = min(width + 3, _WIDEST)
        for row, note in enumerate(table.notes, len(table.rows) + 3):
            put(sheet, row, 1, note)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _with_headings(cells: tuple[Cell, ...]) -> list[Cell]:
    """Return a column with each indented row named after the heading above it, as CSV has no indents."""
    named, above = list[Cell](), ""
    for cell in cells:
        above = above if isinstance(cell, Level) else str(cell)
        named.append(f"{above}: {cell}" if isinstance(cell, Level) else cell)
    return named
