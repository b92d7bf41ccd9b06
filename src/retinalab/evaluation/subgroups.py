"""Dividing a predictions table by the dataset's own columns. Numbers and dates are binned."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.column_values import as_dates, as_groups, as_numbers, natural_key
from retinalab.data.demographics import find_age, find_sex
from retinalab.errors import InputError, listing
from retinalab.targets.kinds import is_reserved

UNKNOWN = "unknown"
_BINS = 3
_MOST_CODES = 10  # a column with no more whole numbers than this holds codes, such as those of sites
_MOST_GROUPS = 50


def check_subgroups(given: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse a name that is none of a dataset's own columns, or a column that cannot be made into groups."""
    for name in names:
        _groups(_column(given, name))


def subgroup_rows(table: pd.DataFrame, name: str) -> dict[str, np.ndarray]:
    """Return the rows of each group, in the order in which to show them. Missing values are the last, `UNKNOWN`.

    Args:
        table: Predictions, followed by the dataset's own columns.
        name: A heading, in any letter case. `age` and `sex` also find headings such as `Patient Age`.
    """
    # Each image counts once, so that repeats do not move the bins.
    images = table.drop_duplicates("id").set_index("id")
    given = images[[heading for heading in images if not is_reserved(heading)]]
    groups = _groups(_column(given, name))
    codes = groups.codes[pd.factorize(table.id)[0]]
    rows = {group: np.flatnonzero(codes == code) for code, group in enumerate(groups.categories)}
    return {group: found for group, found in (rows | {UNKNOWN: np.flatnonzero(codes < 0)}).items() if len(found)}


def _column(given: pd.DataFrame, name: str) -> pd.Series:
    wanted = name.strip().casefold()
    # A heading that predictions tables use themselves has been given a prefix.
    alike = [heading for heading in given if str(heading).strip().casefold() in (wanted, f"data_{wanted}")]
    headings = [name] if name in given else alike[:1]
    read = {"age": find_age, "sex": find_sex}.get(wanted)
    if read and (found := read(given[headings] if headings else given)) is not None:
        return found
    if headings:
        return given[headings[0]]
    choice = f"Choose from: {listing(given.columns, 30)}." if len(given.columns) else "It has none of its own."
    raise InputError(f"report.subgroups names {name}, which is no column of the data. {choice}")


def _groups(column: pd.Series) -> pd.Categorical:
    text = as_groups(column)
    text = text.mask(text.str.casefold() == UNKNOWN, "")
    names = sorted(set(text) - {""}, key=natural_key)
    if len(names) > _MOST_CODES:
        if (dates := _dates(column)) is not None:
            return _binned(dates.astype("datetime64[s]"), lambda day: f"{day:%Y-%m-%d}", "before {}", "from {}")
        if (numbers := as_numbers(column)) is not None:
            return _binned(numbers, lambda number: f"{number:.10g}", "under {}", "{} and over")
    if len(names) > _MOST_GROUPS:
        raise InputError(
            f"report.subgroups names {column.name}, which has {len(names)} different values and is neither numbers "
            f"nor dates. Add a column that merges them into at most {_MOST_GROUPS} groups."
        )
    return pd.Categorical(text.mask(text == ""), names)


def _dates(column: pd.Series) -> pd.Series | None:
    if as_numbers(column) is not None:
        return None
    try:
        return as_dates(column)
    except InputError:
        return None


def _binned(values: pd.Series, written: Callable[[Any], str], first: str, last: str) -> pd.Categorical:
    """Cut at the tertiles. They are values that occur, and each belongs to the bin above it."""
    known = values.dropna().sort_values()
    cuts = known.iloc[[len(known) * place // _BINS for place in range(1, _BINS)]]
    # Where most values are the least one, such as 0 years of diabetes, those make a bin of their own.
    above_least = known[known > known.iloc[0]]
    cuts = cuts.clip(lower=(above_least if len(above_least) else known).iloc[0]).drop_duplicates()
    edges = [written(cut) for cut in cuts]
    between = [f"{low} to {first.format(high)}" for low, high in pairwise(edges)]
    codes = np.where(values.isna(), -1, cuts.searchsorted(values, side="right"))
    return pd.Categorical.from_codes(codes, pd.Index([first.format(edges[0]), *between, last.format(edges[-1])]))
