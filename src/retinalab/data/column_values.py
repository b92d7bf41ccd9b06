"""Reading the values of a dataset's own columns as groups, numbers or dates."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from retinalab.data.label_parsing import is_missing, spelling_key, whole_numbers
from retinalab.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]

_LEAST_NUMERIC = 0.9  # the other cells are remarks, such as "not measured"
# Signs and what stands between two digits are kept, as `A-` is not `A`, nor `1.1` `11`.
_SEPARATOR = re.compile(r"(?<=[^\W\d_])(?:[\s._'\u2019-]+(?=[^\W_])|\.$)|(?<=\d)[\s._-]+(?=[^\W\d_])")
_TIME = r"(?:t|,?\s+)\d{1,2}:\d\d.*"
_SERIAL = r"[2-6]\d{4}(?:[.,]\d+)?"  # Excel's count of days, for the years 1954 to 2091
_EXCEL_EPOCH = pd.Timestamp("1899-12-30")
_DAYS = ("%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%d%b%Y")
_MONTHS = ("%Y-%m", "%m-%Y", "%b-%Y")
_ORDERS: dict[DateOrder, tuple[str, ...]] = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d",),
}
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"


class Periods(NamedTuple):
    """The first and the last day that each cell may mean. They differ for a month or a year, and are NaT if missing."""

    first: pd.Series
    last: pd.Series


def as_text(column: pd.Series) -> pd.Series:
    """Return a column of any type as stripped text, which is empty where the value is missing."""
    codes, values = pd.factorize(column)
    cells = pd.Series([*(str(value).strip() for value in values), ""], dtype=object)
    return pd.Series(cells.mask(is_missing(cells), "").to_numpy()[codes], column.index, object, column.name)


def as_groups(column: pd.Series) -> pd.Series:
    """Return each cell's group in its commonest spelling. It is empty where the value is missing."""
    text = as_text(column)
    cells = text.value_counts().sort_index().sort_values(ascending=False, kind="stable").index.to_series()
    names = whole_numbers(cells).str.replace(r"\s+", " ", regex=True)
    return text.map(names.groupby(names.map(group_key)).transform("first"))


def without_values(column: pd.Series, values: Collection[str], blank: str = "") -> pd.Series:
    """Return a column with `blank` in place of these values, whatever their letter case. `999,0` is `999` too."""
    if not values:
        return column

    def key(cell: object) -> str:
        text = spelling_key(str(cell)).replace("\u2212", "-")
        return repr(float(text.replace(",", "."))) if re.fullmatch(r"[+-]?\d+([.,]\d+)?", text) else text

    keys = set(map(key, values))
    return column.mask(column.isin([cell for cell in column.unique() if key(cell) in keys]), blank)


def group_key(name: str) -> str:
    """Return a key that is the same for `St. Mary` and `st mary`, `León` and `Leon`, or `site-01` and `Site 1`."""
    plain = re.sub("[\u0300-\u036f]", "", normalize("NFKD", spelling_key(name)))
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", _SEPARATOR.sub("", plain))


def as_numbers(column: pd.Series) -> pd.Series | None:
    """Return a column as floats, with NaN for cells that hold no number, or None if it is no column of numbers."""
    text = as_text(column)
    values = pd.to_numeric(text.str.normalize("NFKC").str.replace(",", "."), errors="coerce").astype(float)
    values = values.where(np.isfinite(values))
    return values if values.count() >= max(_LEAST_NUMERIC * (text != "").sum(), 1) else None


def as_dates(column: pd.Series) -> pd.Series:
    """Return a column as dates, with NaT where one is missing. A month or a year gives its first day.

    Raises:
        InputError: If a cell is no date, or if the column does not show whether the day or the month comes first.
    """
    reading, *others = date_readings(column).values()
    if others:
        raise InputError(f"{column.name} may have the day or the month first. Write its dates as 2022-01-31.")
    return reading.first


def date_readings(column: pd.Series, order: DateOrder | None = None) -> dict[DateOrder, Periods]:
    """Return the different ways in which a whole column can be read as dates, by the order of day, month and year.

    Args:
        column: Dates in figures or with English months, Excel's serial numbers, months or years. Its index names
            the rows in messages.
        order: The only order to try, for dates that do not begin with a year of four digits.

    Raises:
        InputError: If no order fits every cell.
    """
    text = as_text(column)
    codes, cells = pd.factorize(text.str.casefold().str.replace(_TIME, "", regex=True))
    certain, given = _periods_in_any_order(cells := pd.Series(cells, dtype=object)), (text != "").to_numpy()
    readings: dict[DateOrder, Periods] = {}
    unread = []
    for name in [order] if order else _ORDERS:
        days = _parse(_with_hyphens(cells), _ORDERS[name])
        reading = Periods(*(pd.Series(ends.fillna(days).to_numpy()[codes], column.index) for ends in certain))
        unread.append(text[given & reading.first.isna().to_numpy()])
        if unread[-1].empty and not any(reading.first.equals(other.first) for other in readings.values()):
            _refuse_half_converted(certain.first.dropna(), days.dropna(), column.name)
            readings[name] = reading
    if not readings:
        wrong = min(unread, key=len)
        raise InputError(
            f"{column.name} is '{wrong.iloc[0]}' for {wrong.index[0]}, which is no date like the others "
            f"(such cells: {len(wrong)}). Write dates as 2022-01-31, and leave unknown ones empty."
        )
    return readings


def heading_words(heading: object) -> list[str]:
    """Return the words of a heading in lower case, as `patient` and `age` for `PatientAge`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(heading)).casefold())


def natural_key(name: str) -> list[tuple[int, str]]:
    """Return a key by which `site 2` sorts before `site 10`."""
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"(\d{0,30})(\D*)", name.casefold())]


def _periods_in_any_order(cells: pd.Series) -> Periods:
    """Read the cells whose meaning does not depend on the order of day and month."""
    serial = pd.to_numeric(cells.where(cells.str.fullmatch(_SERIAL)).str[:5])
    cells = _with_hyphens(cells)
    days = _parse(cells, _DAYS).fillna(_EXCEL_EPOCH + pd.to_timedelta(serial, "D"))
    months, years = _parse(cells, _MONTHS), _parse(cells, ("%Y",))
    last = days.fillna(months + pd.offsets.MonthEnd(0)).fillna(years + pd.offsets.YearEnd(0))
    return Periods(days.fillna(months).fillna(years), last)


def _with_hyphens(cells: pd.Series) -> pd.Series:
    cells = cells.str.normalize("NFKC").str.replace(r"^(\d{4}|\d{8})[.,]0+$", r"\1", regex=True)
    cells = cells.str.replace(_MONTH_NAME, r"\1", regex=True).str.replace(r"(?<=\d)(st|nd|rd|th)\b", "", regex=True)
    cells = cells.str.replace(r"[\s./,年月日-]+", "-", regex=True).str.strip("-")
    # pandas would read `today`, and six digits as a date with a short day and month.
    return cells.where(cells.str.contains(r"\d") & ~cells.str.fullmatch(r"\d{5,7}"))


def _parse(cells: pd.Series, forms: tuple[str, ...]) -> pd.Series:
    dates = pd.Series(pd.NaT, cells.index, "datetime64[s]")
    for form in forms:
        read = pd.to_datetime(cells, format=form, errors="coerce")
        # Databases write 1900-01-01 and 9999-12-31 for an unknown date.
        dates = dates.fillna(read.where(read.dt.year.between(1901, 2100)).astype(dates.dtype))
    return dates


def _refuse_half_converted(converted: pd.Series, written: pd.Series, heading: object) -> None:
    """Refuse what a spreadsheet makes of dates in another country's order: it swaps day and month where it can."""
    if len(converted) >= 5 and len(written) and (converted.dt.day <= 12).all() and (written.dt.day > 12).all():
        raise InputError(
            f"{heading} has dates in two forms: one up to the 12th of a month, and another from the 13th. A "
            "spreadsheet has probably swapped day and month in the first. Export the dates again, as 2022-01-31."
        )
