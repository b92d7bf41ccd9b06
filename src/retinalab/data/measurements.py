"""Reading a column of measurements as clinics write them: with decimal commas, units and codes for unknown."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from retinalab.data.column_values import as_text, heading_words
from retinalab.data.label_parsing import spelling_key
from retinalab.errors import InputError
from retinalab.questions import Answer, Question

Decimal = Literal["point", "comma"]

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_DIGITS = "|".join(
    [
        _GROUPED % "[ '\u2019]" + r"(?:[.,]\d+)?",
        _GROUPED % "," + r"(?:\.\d+)?",
        _GROUPED % r"\." + r"(?:,\d+)?",
        r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?",
    ]
)
_CELL = rf"^(?P<sign>[+-]?) ?(?P<digits>{_DIGITS}) ?(?P<unit>(?:[^\W\d_]|[%°])(?:[^\W\d]|[%°/. ])*[23]?)?$"
_EITHER_MARK = r"[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is a thousand and more, or one and a bit
_UNITS = {
    "years": "y yr yrs year years yo yearsold j jahre ans años anos anni 岁 歳",
    "months": "mo mos month months",
    "weeks": "w wk wks week weeks",
    "d": "d dpt ds diopter diopters dioptre dioptres",
    "um": "um μm micron microns",
    "%": "% percent",
}
_UNIT_OF_WORD = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_CODE = r"-?(9+(\.9+)?|9{2,}[78]|8{2,}|7{3,})|-1|0"  # what databases write for unknown
_SURE_CODES = (-9999.0, -999.0, -99.0, 888.0, 999.0, 999.9, 9999.0, 99999.0)
_MOST_GRADES = 10
_LARGEST = 1e18  # its square is still a float32
_FAR = 3  # times the range of all other values
_PLAUSIBLE = 2  # times the range of the training values
_WELL_ABOVE_ZERO = 10  # if the highest value is a smaller multiple of the lowest, none can be near 0


class Measurements(NamedTuple):
    """A column as numbers.

    Attributes:
        values: Floats under the column's own index, NaN where a cell is missing or holds no number.
        unread: The cells that are not missing, but hold no plain number, such as `<5`.
        unit: The unit that the cells name, if any.
    """

    values: pd.Series
    unread: pd.Series
    unit: str


class UnclearMark(InputError):
    """A column does not show whether its commas or points mark decimals."""

    def question(self) -> Question:
        """Return the question whose answer settles it."""
        cases = {"comma": "if 1,234 is a little over one", "point": "if 1.234 is a little over one"}
        return Question(str(self), [Answer(f"data.decimal={mark}", case) for mark, case in cases.items()])


def read_measurements(column: pd.Series, decimal: Decimal | None = None, unit: str | None = None) -> Measurements:
    """Read a column of any type as numbers.

    Args:
        column: The cells. Its name and index name them in messages.
        decimal: The decimal mark, for cells such as `1,234`. By default the other cells must show it.
        unit: The only unit that cells may name. By default it is any, as long as the column has only one.

    Raises:
        UnclearMark: If the decimal mark is needed and not known.
        InputError: If the cells may be in different units.
    """
    text = as_text(column)
    cells = text[text != ""].drop_duplicates()
    parts = cells.map(_plain).astype(object).str.extract(_CELL).astype(object)
    unread, parts = cells[parts.index[parts.digits.isna()]], parts[parts.digits.notna()].fillna("")
    values = (parts.sign + _with_decimal_point(parts.digits, decimal, column.name)).map(float).astype(float)
    unread, values = [*unread, *cells[values.index[values.abs() > _LARGEST]]], values[values.abs() <= _LARGEST]
    units = text.map(parts.unit[values.index].map(_unit).set_axis(cells[values.index])).dropna()
    return Measurements(
        text.map(values.set_axis(cells[values.index])).astype(float),
        text[text.isin(unread)],
        _one_unit(units, text, unit),
    )


def looks_continuous(cells: pd.Series) -> bool:
    """Return whether most cells are numbers, with more different ones than a scale of grades has."""
    distinct = pd.Series(cells.unique(), dtype=object)
    parts = distinct.map(_plain).astype(object).str.extract(_CELL)
    is_number = parts.unit.fillna("").map(_unit).isin(["", "mm", "mmhg", "db", *_UNITS]) & parts.digits.notna()
    return bool(is_number.sum() > _MOST_GRADES and is_number.mean() > 0.5)


def suspect_values(values: pd.Series) -> list[float]:
    """Return the values that lie so far from the others that they may be slips, or stand for unknown as 999 does."""
    counts = values.value_counts().sort_index()
    distinct = counts.index.to_numpy(float)
    is_code = np.array([bool(re.fullmatch(_CODE, number_text(value))) for value in distinct], bool)
    if len(rest := distinct[~is_code]) < 3:  # a few grades, or yes and no
        below = (distinct < 0) & (len(distinct) > 2) & (rest >= 0).all()
        return distinct[is_code & (below | (distinct > _FAR * max([*np.abs(rest), 1])))].tolist()
    low, high = rest[[0, -1]]
    gaps = np.maximum(distinct - high, low - distinct) / (high - low)
    # A real value beyond the others is near them, and about as rare as they are at their ends.
    piled_up = counts.to_numpy() > 3 * counts[[low, high]].max()
    impossible = (distinct < 0) & (low > 0)
    suspect = is_code & (gaps > 0) & ((gaps > 0.5) | impossible | (piled_up & (gaps > 0.1) & (distinct != 0)))
    if len(rest) > 10:  # such as 670 for 67.0
        suspect |= (distinct == high) & (high - rest[-2] > _FAR * (rest[-2] - low))
        suspect |= (distinct == low) & (rest[1] - low > _FAR * (high - rest[1]))
    return distinct[suspect].tolist()


def implausible_codes(values: pd.Series) -> tuple[float, ...]:
    """Return those of the commonest codes for unknown that cannot be measurements like these."""
    low, high = values.min(), values.max()
    return tuple(code for code in _SURE_CODES if max(code - high, low - code) > high - low)


def plausible_range(values: pd.Series) -> tuple[float, float]:
    """Return wide limits for new measurements like these. One outside them is probably a slip, or in another unit."""
    low, high = float(values.min()), float(values.max())
    reach = _PLAUSIBLE * (high - low)
    least = max(low - reach, low / (_PLAUSIBLE + 1)) if high < _WELL_ABOVE_ZERO * low else low - reach
    # Rounded outwards, so that a saved model does not hold a patient's own value.
    step = 10 ** np.floor(np.log10(max(high - low, 1e-30)) - 1)
    return float(np.floor(least / step) * step), float(np.ceil((high + reach) / step) * step)


def number_text(value: float) -> str:
    """Return a number as the shortest text that gives it back, without `.0`. NaN is empty."""
    return repr(float(value) + 0.0).removesuffix(".0") if value == value else ""


def place_of(cells: pd.Series) -> str:
    """Return words that name the first of some cells, such as "age is '<5' in row 3"."""
    where = f"for {cells.index[0]}" if isinstance(cells.index[0], str) else f"in row {cells.index[0]}"
    return f"{cells.name} is '{cells.iloc[0]}' {where}"


def _plain(cell: str) -> str:
    return re.sub("^'?[-\u2212\u2013]", "-", spelling_key(cell))


def _unit(word: str) -> str:
    word = re.sub(r"[. ]", "", word)
    return _UNIT_OF_WORD.get(word, word)


def _with_decimal_point(digits: pd.Series, decimal: Decimal | None, heading: object) -> pd.Series:
    """Return numbers without their thousands separators, and with a point as the decimal mark."""
    digits = digits.str.replace("[ '\u2019]", "", regex=True)
    last = digits.str.extract(r"([.,])[^.,]*$")[0]
    # A mark that repeats separates thousands, so the decimal mark is the other one.
    marks = last.mask(digits.str.contains(r"\..*\.|,.*,") & ~digits.str.contains(r"\..*,|,.*\."), last.map(_other))
    either = digits.str.fullmatch(_EITHER_MARK).astype(bool)
    shown = {"point": {"."}, "comma": {","}}[decimal] if decimal else set(marks[~either].dropna())
    if not shown and "," not in set(marks[either]) and not digits.str.fullmatch(r"\d{3,}").any():
        shown = {"."}  # but beside 850, 1.234 may be a larger number
    # Hand-typed columns mix the two marks, so one that the other cells lack need not separate thousands.
    is_sure = bool(decimal) or (len(shown) == 1 and digits.str.contains("[.,].*[.,]").any())
    if not is_sure and len(unsure := digits[either & (~marks.isin(shown) | (len(shown) > 1))]):
        raise UnclearMark(f"{place_of(unsure.rename(heading))}, whose comma or point may mark decimals or thousands.")
    marks = marks.mask(either, min(shown, default=".")).fillna(".")
    plain = [cell.replace(_other(mark), "").replace(mark, ".") for cell, mark in zip(digits, marks, strict=True)]
    return pd.Series(plain, digits.index, object)


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _one_unit(units: pd.Series, text: pd.Series, expected: str | None) -> str:
    """Return the unit that the cells name. Bare numbers share it if it is the usual one, or the heading's."""
    named = units[units != ""]
    if named.empty:
        return expected or ""
    words = [_unit(word) for word in heading_words(text.name)] + ["%"] * ("%" in str(text.name))
    headed = set(words) | ({"years"} if "age" in words and not {"months", "weeks", "days"} & set(words) else set())
    unit = expected or named.mode().iloc[0]
    if len(other := named[named != unit]):
        raise InputError(f"{place_of(text[other.index])}, but its unit is {unit}. Give all values in one unit.")
    bare = units.index[units == ""]
    # Beside bare numbers, 7% may mean 0.07, and 7b may be a code.
    is_doubtful = unit == "%" or (len(unit) == 1 and unit not in _UNITS)
    if not expected and unit not in headed and (expected == "" or len(bare) > (0 if is_doubtful else len(named))):
        raise InputError(
            f"{place_of(text[named.index])}, but other values name no unit. Give all in one unit, and leave it out "
            "of the cells."
        )
    return unit
