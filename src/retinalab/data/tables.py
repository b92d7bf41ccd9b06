"""Label tables as people save them, and the tables that we write."""

import io
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import charset_normalizer
import pandas as pd

from retinalab.errors import InputError, listing
from retinalab.files import write_text

log = logging.getLogger(__name__)
MAX_TABLE_BYTES = 200 * 2**20
# The other Latin code pages are left out: a few names cannot tell them from the Western one.
# The library prefers UTF-8 only once it has tried ASCII.
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_ENCODINGS = ["ascii", *_UNICODE, "cp1252", "cp1251", "gb18030", "cp932", "cp949"]
# What a failed formula leaves in a spreadsheet's export. In the workbook itself, such a cell reads as empty.
_FAILED = ["#N/A", "#NV", "#N/D", "#N/B", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"]
_HEADER_SEARCH = 30  # rows of title and notes that may stand above the header
_SAMPLE = 20_000  # characters that the separator is told from
_FORMULA = r"^(?='*[=+\-@\t\r])(?![+-]?\d+(?:\.\d+)?$)"  # how a cell starts that a spreadsheet would run

Columns = Mapping[str, Sequence[str]]  # our name for a column, and the headings that it may have


def read_text(path: Path, encoding: str | None = None) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {MAX_TABLE_BYTES // 2**20} MB.")
    if encoding:
        try:
            return path.read_text(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{path} cannot be read as {encoding} ({error}). Correct data.encoding.") from error
    match = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError(f"{path} is not a text file. Save the table as CSV or Excel.")
    if not match.encoding.startswith(("ascii", "utf")):
        log.warning(
            "%s was read as %s, which is a guess. If names look wrong, save it as an Excel file.", path, match.encoding
        )
    return str(match)


def read_table(
    path: Path, required: Columns, optional: Columns | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """The wanted columns under our names, as stripped text, indexed by the row's number in the file.

    Optional columns that the file lacks are empty. `attrs["headings"]` holds the headings that were used.
    """
    cells = _read_cells(path, [heading for headings in required.values() for heading in headings], encoding)
    top = [[_plain(cell) for cell in row] for row in cells.head(_HEADER_SEARCH).to_numpy()]
    found = [[name for name, headings in required.items() if _places(row, headings)] for row in top]
    header = max(range(len(top)), key=lambda row: (len(found[row]), sum(map(bool, top[row]))))
    if absent := [name for name in required if name not in found[header]]:
        raise MissingColumn(path, absent[0], required[absent[0]], [c for c in cells.iloc[header] if c])
    rows = cells.iloc[header + 1 :]
    table = pd.DataFrame(index=rows.index)
    headings = {}
    for name, wanted in {**required, **(optional or {})}.items():
        places = _places(top[header], wanted)
        if len(places) > 1 and any(not rows.iloc[:, p].equals(rows.iloc[:, places[0]]) for p in places):
            raise InputError(f"{path} has two columns headed '{cells.iloc[header, places[0]]}'. Rename one.")
        table[name] = rows.iloc[:, places[0]] if places else ""
        if places:
            headings[name] = cells.iloc[header, places[0]]
    table = table[(table != "").any(axis=1)]
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    table.attrs = {"headings": headings, "header": [cell for cell in cells.iloc[header] if cell]}
    return table


class MissingColumn(InputError):
    def __init__(self, path: Path, name: str, wanted: Sequence[str], present: Sequence[str]) -> None:
        self.name = name
        super().__init__(
            f"{path} has no {name} column. Its columns are: {listing(present, 20)}. "
            f"We looked for: {listing(wanted, 20)}."
        )


def numbers(column: pd.Series, path: Path) -> pd.Series:
    """A text column as floats, with a decimal point or comma; empty cells become NaN."""
    column = column.str.normalize("NFKC").str.replace(r"(?i)^(#?n/?a|nan|null)$", "", regex=True)
    values = pd.to_numeric(column.str.replace(",", "."), errors="coerce")
    if (bad := column[values.isna() & (column != "")]).size:
        raise InputError(f"{path}, row {bad.index[0]}: {column.name} is '{bad.iloc[0]}', not a number.")
    return values


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV in which text stays text: an apostrophe guards cells that a spreadsheet would run."""
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    guard = re.compile(_FORMULA)
    guarded = {name: table[name].map(lambda cell: guard.sub("'", str(cell)), na_action="ignore") for name in text}
    write_text(path, table.assign(**guarded).to_csv(index=False, lineterminator="\n", float_format="%.8g"))


def unguard(column: pd.Series) -> pd.Series:
    """Undo `write_table`'s apostrophes."""
    return column.str.replace(r"^'('*[=+\-@\t\r])", r"\1", regex=True)


def _read_cells(path: Path, headings: Sequence[str], encoding: str | None) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    try:
        if path.suffix.lower().startswith(".xls"):
            cells = pd.read_excel(path, header=None, dtype=str, keep_default_na=False)
            cells.index += 1
        else:
            cells = _parse(read_text(path, encoding), headings)
    except InputError:
        raise
    except pd.errors.ParserError as error:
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


def _parse(text: str, headings: Sequence[str]) -> pd.DataFrame:
    import clevercsv  # slow to import, and many commands read no table

    lines = io.StringIO(text, newline=None).readlines()
    # The separator is taken from the header and the rows below it, not from a title.
    wanted = {_plain(heading) for heading in headings}
    top = [[_plain(cell) for cell in re.split(r"[,;\t|]", line)] for line in lines[:_HEADER_SEARCH]]
    start = max(range(len(top)), key=lambda n: (len(wanted.intersection(top[n])), len(top[n]) > 1), default=0)
    if not top or not any(top[start]):
        return pd.DataFrame()
    sample = "".join(line for line in lines[start : start + _HEADER_SEARCH] if _plain(line))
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
    return cells


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _places(row: list[str], headings: Sequence[str]) -> list[int]:
    """Where the first of `headings` that the row has stands in it."""
    for heading in map(_plain, headings):
        if heading in row:
            return [place for place, cell in enumerate(row) if cell == heading]
    return []
