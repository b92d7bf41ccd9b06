"""Reading label tables from CSV and Excel files, and writing CSV files."""

import io
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from statistics import median_low

import chardet
import pandas as pd

from retinalab.errors import InputError, listing
from retinalab.files import write_text

log = logging.getLogger(__name__)
MAX_TABLE_BYTES = 200 * 2**20
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Only the encodings that Excel writes: with little non-ASCII text, chardet would often guess a rare one.
_ENCODINGS = ["ascii", *_UNICODE, "cp1250", "cp1251", "cp1252", "gb18030", "cp932", "cp949"]
# What a failed formula leaves in a spreadsheet's export. In the workbook itself, such a cell reads as empty.
_FAILED = ["#N/A", "#NV", "#N/D", "#N/B", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"]
_HEADER_SEARCH = 30  # rows of title and notes that may stand above the header
_SAMPLE = 20_000  # characters used to detect the separator
_FORMULA = r"^(?='*[=+\-@\t\r])(?![+-]?\d+(?:\.\d+)?$)"  # the start of a cell that would run as a formula

Columns = Mapping[str, Sequence[str]]  # a column's standard name, and the headings that it may have


def python_strings() -> AbstractContextManager[None]:
    """Return a context in which pandas keeps text as Python's own strings.

    With pyarrow installed it would use Arrow's, which cannot hold a file name that is not valid UTF-8.
    """
    return pd.option_context("mode.string_storage", "python")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a text file's content, in the given encoding or else the detected one."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {MAX_TABLE_BYTES // 2**20} MB.")
    content = path.read_bytes()
    if not encoding:
        encoding = chardet.detect(content, max_bytes=max(len(content), 1), include_encodings=_ENCODINGS)["encoding"]
        if not encoding:
            raise InputError(f"{path} is not a text file. Save the table as CSV or Excel.")
        if not encoding.lower().startswith(("ascii", "utf")):
            log.warning("%s was read as %s, which is a guess. If names look wrong, set data.encoding.", path, encoding)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding} ({error}). Name its encoding with data.encoding, or save it as Excel."
        ) from error


def read_sheet(path: Path, expected: Columns, encoding: str | None = None) -> pd.DataFrame:
    """Return all of a table's columns under their own headings, as stripped text.

    Args:
        path: A text table or an Excel workbook, of which the first visible sheet is read.
        expected: Headings that distinguish the header row from a title above it.
        encoding: The encoding of a text table. By default it is detected.

    Returns:
        The rows that are not empty, indexed by their number in the file. Headings may repeat or be empty.
    """
    cells = _read_cells(path, [heading for headings in expected.values() for heading in headings], encoding)
    top = [[plain_heading(cell) for cell in row] for row in cells.head(_HEADER_SEARCH).to_numpy()]
    found = [sum(bool(_places(row, headings)) for headings in expected.values()) for row in top]
    # With no known heading, the header is the first row that is about as full as the rest.
    full = 0.75 * max(sum(map(bool, row)) for row in top)
    header = max(range(len(top)), key=lambda row: (found[row], sum(map(bool, top[row])) >= full))
    rows = cells.iloc[header + 1 :].set_axis(list(cells.iloc[header]), axis=1)
    return rows[(rows != "").any(axis=1)]


def sheet_of(table: pd.DataFrame) -> pd.DataFrame:
    """Return a DataFrame in the form that `read_sheet` gives, indexed by position. A named index becomes a column."""
    named = all(table.index.names) and not set(table.index.names) & set(table.columns)
    table = table.reset_index(drop=not named)
    cells = table.astype(object).where(table.notna(), "").map(lambda cell: str(cell).strip()).astype(str)
    return cells.set_axis([str(heading).strip() for heading in table], axis=1)[(cells != "").any(axis=1)]


def find_column(sheet: pd.DataFrame, headings: Sequence[str], path: Path) -> pd.Series | None:
    """Return the column under the first of `headings` that the sheet has, whatever its case and punctuation."""
    places = _places([plain_heading(heading) for heading in sheet], headings)
    if any(not sheet.iloc[:, place].equals(sheet.iloc[:, places[0]]) for place in places[1:]):
        exact = [place for place in places if sheet.columns[place] in headings]
        if len(places := exact or places) > 1:
            raise InputError(f"{path} has two columns headed '{sheet.columns[places[0]]}'. Rename one.")
    return sheet.iloc[:, places[0]] if places else None


def read_table(
    path: Path, required: Columns, optional: Columns | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Return the wanted columns under their standard names, as stripped text, indexed by the row's number in the file.

    Optional columns that the file lacks are empty.
    """
    sheet = read_sheet(path, required, encoding)
    table = pd.DataFrame(index=sheet.index)
    for name, wanted in {**required, **(optional or {})}.items():
        if (column := find_column(sheet, wanted, path)) is None and name in required:
            raise MissingColumn(path, name, wanted, [heading for heading in sheet if heading])
        table[name] = "" if column is None else column
    table = table[(table != "").any(axis=1)]
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    return table


class MissingColumn(InputError):
    """Raised when a table lacks a required column."""

    def __init__(self, path: Path, name: str, wanted: Sequence[str], present: Sequence[str]) -> None:
        super().__init__(
            f"{path} has no {name} column. Its columns are: {listing(present, 20)}. "
            f"We looked for: {listing(wanted, 20)}."
        )


def numbers(column: pd.Series, path: Path) -> pd.Series:
    """Parse a text column as floats, with a decimal point or comma. Empty cells become NaN."""
    column = column.str.normalize("NFKC").str.replace(r"(?i)^(#?n/?a|nan|null)$", "", regex=True)
    values = pd.to_numeric(column.str.replace(",", "."), errors="coerce")
    if (bad := column[values.isna() & (column != "")]).size:
        raise InputError(f"{path}, row {bad.index[0]}: {column.name} is '{bad.iloc[0]}', not a number.")
    return values


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file, as `csv_text` gives it."""
    write_text(path, csv_text(table))


def csv_text(table: pd.DataFrame) -> str:
    """Return a table as CSV. Cells that a spreadsheet would run as formulas are escaped with an apostrophe."""
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    guard = re.compile(_FORMULA)
    guarded = {name: table[name].map(lambda cell: guard.sub("'", str(cell)), na_action="ignore") for name in text}
    table = table.assign(**guarded).rename(columns=lambda heading: guard.sub("'", heading))
    return table.to_csv(index=False, lineterminator="\n", float_format="%.8g")


def unguard(column: pd.Series) -> pd.Series:
    """Remove the apostrophes with which `write_table` escapes formulas."""
    return column.str.replace(r"^'('*[=+\-@\t\r])", r"\1", regex=True)


def _read_cells(path: Path, headings: Sequence[str], encoding: str | None) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    try:
        if path.suffix.lower().startswith(".xls"):
            cells = _first_visible_sheet(path)
        else:
            cells = _parse(read_text(path, encoding), headings, path)
    except InputError:
        raise
    except pd.errors.ParserError as error:
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise _stray_quote(path, int(unclosed[1]) + 1) from error
        raise InputError(
            f"{path} cannot be read as a table ({str(error).rpartition('error:')[2].strip()}). Put quotes round any "
            "cell that holds the separator, and give each column a heading."
        ) from error
    except Exception as error:  # the parsers raise many types
        raise InputError(f"{path} cannot be read as a table: {' '.join(str(error).split())}.") from error
    if cells.empty:
        raise InputError(f"{path} is empty.")
    cells = cells.fillna("").apply(lambda column: column.astype(str).str.strip())
    return cells.mask(cells.isin(_FAILED), "")


def _first_visible_sheet(path: Path) -> pd.DataFrame:
    with pd.ExcelFile(path) as file:
        if file.engine == "xlrd":
            visible = [sheet.name for sheet in file.book.sheets() if not sheet.visibility]
        else:
            visible = [sheet.title for sheet in file.book.worksheets if sheet.sheet_state == "visible"]
        cells = pd.read_excel(file, visible[0], header=None, dtype=str, keep_default_na=False)
    if len(visible) > 1:
        log.info("%s has %d sheets. The first, '%s', is used.", path.name, len(visible), visible[0])
    return cells.set_axis(cells.index + 1)


def _parse(text: str, headings: Sequence[str], path: Path) -> pd.DataFrame:
    import clevercsv  # slow to import, and many commands read no table

    lines = io.StringIO(text, newline=None).readlines()
    # The separator is taken from the header and the rows below it, not from a title.
    wanted = {plain_heading(heading) for heading in headings}
    top = [[plain_heading(cell) for cell in re.split(r"[,;\t|]", line)] for line in lines[:_HEADER_SEARCH]]
    filled = [line for line in lines[:_HEADER_SEARCH] if plain_heading(line)] or [""]
    usual = {mark: count for mark in ",;\t|" if (count := median_low(line.count(mark) for line in filled))}

    def likeness(n: int) -> tuple[int, bool, bool]:
        as_wide_as_rows = any(top[n]) and any(lines[n].count(mark) >= count for mark, count in usual.items())
        return len(wanted.intersection(top[n])), as_wide_as_rows, any(top[n])

    start = max(range(len(top)), key=likeness, default=0)
    if not top or not any(top[start]):
        return pd.DataFrame()
    sample = "".join(line for line in lines[start : start + _HEADER_SEARCH] if plain_heading(line))
    dialect = clevercsv.Sniffer().sniff(sample[:_SAMPLE], list(",;\t|")) if len(top[start]) > 1 else None
    separator = (dialect and dialect.delimiter) or "\t"  # of a single column
    rows = (line.rstrip("\n").rstrip(separator) + "\n" for line in lines[start + 1 :])  # empty cells past the header
    cells = pd.read_csv(
        io.StringIO("".join(["\n" * start, lines[start], *rows])),
        skiprows=start,  # blanked and not cut, so that errors give the file's own line numbers
        sep=separator,
        header=None,
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,  # or quotes after a space would be part of the cell
    )
    cells.index += start + 1
    _refuse_swallowed_rows(cells.fillna(""), separator, path)
    return cells


def _refuse_swallowed_rows(cells: pd.DataFrame, separator: str, path: Path) -> None:
    """Raise an InputError if a stray quote has merged several rows into one cell. Multi-line notes are allowed."""
    starts = cache(lambda: {_shape(text) for text in cells.iloc[1:, 0].unique()})
    for place, (_, column) in enumerate(cells.items()):
        for row, cell in column[column.str.contains("\n", regex=False)].items():
            lines = [line.split(separator) for line in cell.split("\n")]
            if place:
                swallowed = any(len(line) > place and _shape(line[0]) in starts() for line in lines[1:])
            else:
                swallowed = len(lines[0]) >= cells.shape[1]
            if swallowed:
                raise _stray_quote(path, row)


def _shape(text: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", text.strip('" ')))


def _stray_quote(path: Path, line: int) -> InputError:
    return InputError(
        f'{path}, line {line} opens a quote (") and does not close it, so the rows below would become part of that '
        "cell. Remove the quote, or save the table as Excel."
    )


def plain_heading(heading: str) -> str:
    """Return a heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def _places(row: list[str], headings: Sequence[str]) -> list[int]:
    """Return the positions in the row of the first of `headings` that it contains."""
    for heading in map(plain_heading, headings):
        if heading in row:
            return [place for place, cell in enumerate(row) if cell == heading]
    return []
