"""`data.where`: keeping the rows of a table that meet a condition."""

import ast
import re
from collections.abc import Iterator

import pandas as pd

from retinalab.data.label_parsing import DATE, is_missing, one_spelling
from retinalab.data.measurements import Decimal, read_measurements
from retinalab.errors import InputError, did_you_mean, listing

_QUOTED = r"""('[^']*'|"[^"]*"|`[^`]*`)"""
_EXAMPLE = """Write it like "age >= 40 and site != 'B'", with backticks round a heading that has spaces."""


def rows_where(table: pd.DataFrame, condition: str, decimal: Decimal | None = None) -> pd.Series:
    """Return whether each row meets a condition in the syntax of `pandas.DataFrame.query`.

    A column is read as numbers where it is compared with a number, and as dates where it is compared with a date.
    A value that is compared for equality must occur in its column, so that a misspelt one cannot pass unnoticed.

    Args:
        table: Columns of text, indexed by the row's number in its file.
        condition: The value of `data.where`.
        decimal: The decimal mark, where the cells do not show it.
    """
    try:
        tree, headings = _parsed(condition)
        columns = {name: _column(table, heading) for name, heading in headings.items()}
        typed = {name: _typed(column, list(_comparisons(tree, name)), decimal) for name, column in columns.items()}
        kept = pd.DataFrame(typed, table.index).eval(ast.unparse(tree), engine="python", local_dict={}, global_dict={})
    except InputError as error:
        raise InputError(f'data.where="{condition}" cannot work: {error}') from error
    except Exception as error:  # pandas raises many types
        raise InputError(f'data.where="{condition}" cannot be read ({error}). {_EXAMPLE}') from error
    if not isinstance(kept, pd.Series) or not pd.api.types.is_bool_dtype(kept):
        raise InputError(f'data.where="{condition}" is no condition on the rows. {_EXAMPLE}')
    if not kept.any():
        raise InputError(f'No row meets data.where="{condition}".')
    return kept


def _parsed(condition: str) -> tuple[ast.AST, dict[str, str]]:
    """Return the condition's syntax tree, and the heading that each of its names stands for."""
    parts, quoted = re.split(_QUOTED, condition.strip()), {}
    for place, part in enumerate(parts):
        if part.startswith("`"):
            parts[place] = f"column_{place}"
            quoted[parts[place]] = part.strip("`")
        elif place % 2 == 0:  # as in pandas, & and | bind like `and` and `or`
            parts[place] = re.sub(r"(?<![=!<>])=(?!=)", "==", part).replace("&", " and ").replace("|", " or ")
    tree = ast.parse("".join(parts), mode="eval")
    return tree, {node.id: quoted.get(node.id, node.id) for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _column(table: pd.DataFrame, heading: str) -> pd.Series:
    headings = list(table)
    for matches in ([h == heading for h in headings], [h.casefold() == heading.casefold() for h in headings]):
        if any(matches):
            return table.iloc[:, matches.index(True)].astype(object).fillna("").astype(str)
    raise InputError(
        f"there is no column '{heading}'.{did_you_mean(heading, headings)} The columns are: "
        f"{listing(dict.fromkeys(filter(None, headings)), 30)}. Put text in quotes."
    )


def _comparisons(tree: ast.AST, name: str) -> Iterator[tuple[object, bool]]:
    """Yield each constant that the name is compared with, and whether that is for equality."""
    for node in ast.walk(tree):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        for left, operator, right in zip(sides, getattr(node, "ops", ()), sides[1:], strict=False):
            for ours, other in ((left, right), (right, left)):
                if isinstance(ours, ast.Name) and ours.id == name:
                    equality = not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
                    yield from ((value, equality) for value in _constants(other))


def _constants(node: ast.expr) -> list[object]:
    try:
        value = ast.literal_eval(node)
    except ValueError:  # another column, or arithmetic
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _typed(column: pd.Series, comparisons: list[tuple[object, bool]], decimal: Decimal | None) -> pd.Series:
    given = column.mask(is_missing(column) & ~column.isin([value for value, _ in comparisons]))
    texts = [value for value, _ in comparisons if isinstance(value, str)]
    plain = given.str.casefold().replace({"true": "1", "false": "0"})
    numbers = pd.to_numeric(plain.str.replace(",", "."), "coerce")
    if not texts and (comparisons or numbers.count() == given.count()):
        numbers = read_measurements(plain, decimal).values
    wrong = given[given.notna() & numbers.isna()]
    if texts and given.dropna().str.fullmatch(DATE).mean() > 0.5:
        column = given = _dates(given, texts)
    if comparisons and not texts and len(wrong):
        raise InputError(f"in row {wrong.index[0]}, {column.name} is '{wrong.iloc[0]}', which is not a number.")
    if texts and not len(wrong) and not all(equality for _, equality in comparisons):
        raise InputError(f"{column.name} holds numbers. Compare it with a number, without quotes.")
    typed = one_spelling(column.fillna("")).mask(given.isna()) if texts or len(wrong) else numbers
    present = set(typed.dropna())
    if absent := [value for value, equality in comparisons if equality and value not in present]:
        raise InputError(f"{column.name} is never {absent[0]!r}. It has: {listing(sorted(present), 12)}.")
    return typed


def _dates(column: pd.Series, compared: list[str]) -> pd.Series:
    """Return dates as ISO 8601 text. Exactly one order of day and month must fit the whole column."""
    if not all(re.fullmatch(r"\d{4}-\d\d-\d\d", text) for text in compared):
        raise InputError(f"{column.name} holds dates. Compare it with one like '2022-01-31'.")
    days = column.str.replace(r"[ T]\d+:.*", "", regex=True).str.replace(r"[./ ]", "-", regex=True)
    forms = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%B-%Y")
    readings = [pd.to_datetime(days, format=form, errors="coerce") for form in forms]
    whole = [dates for dates in readings if dates.count() == column.count()]
    if not whole:
        wrong = column[column.notna() & max(readings, key=pd.Series.count).isna()]
        raise InputError(f"in row {wrong.index[0]}, {column.name} is '{wrong.iloc[0]}'. Write dates as 2022-01-31.")
    if not whole[0].equals(whole[-1]):
        raise InputError(f"{column.name} may have the day or the month first. Write its dates as 2022-01-31.")
    return whole[0].dt.strftime("%Y-%m-%d")
