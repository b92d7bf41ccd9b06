"""The user's word on doubtful cells, `data.unknown_values` and `data.decimal`, and the questions that ask for it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pandas as pd

from retinalab.data.column_values import without_values
from retinalab.data.measurements import (
    Decimal,
    Measurements,
    UnclearMark,
    number_text,
    place_of,
    read_measurements,
    suspect_values,
)
from retinalab.data.tables import plain_heading
from retinalab.errors import InputError, did_you_mean, listing
from retinalab.questions import Answer, Question, as_list

_ENTRY = re.compile(r"(?:(?P<heading>[^=]*?\w[^=]*?)(?P<real>!?)=)?(?P<value>.*)", re.DOTALL)
_MOST_ASKED = 12  # different cells in one column; more are no codes, but another kind of value


@dataclass
class CellReader:
    """Reads labels and covariates, and collects the doubtful cells of all columns for one question.

    Attributes:
        unknown_values: Cells that stand for an unknown value: `999` in any column, or `IOP=99` in one. `IOP!=99`
            says that 99 is a real value there.
        decimal: The decimal mark, where the cells do not show it.
    """

    unknown_values: Sequence[str] = ()
    decimal: Decimal | None = None
    _doubts: dict[tuple[str, str], str] = field(default_factory=dict)  # a remark, by heading and cell
    _may_be_real: set[tuple[str, str]] = field(default_factory=set)
    _others: list[Answer] = field(default_factory=list)
    _unclear_mark: UnclearMark | None = None

    def unknown_in(self, heading: object, real: bool = False) -> tuple[str, ...]:
        """Return the cells that are said to be unknown in a column or, with `real`, to be real."""
        ours = (None, plain_heading(str(heading)))
        return tuple(value for name, is_real, value in self._entries() if name in ours and is_real == real)

    def blanked(self, column: pd.Series) -> pd.Series:
        """Return a column with its unknown values as empty cells."""
        return without_values(column, self.unknown_in(column.name))

    def check_headings(self, headings: Collection[str]) -> None:
        """Refuse an entry for a column that the data lacks."""
        known = {None, *map(plain_heading, headings)}
        for entry, (name, _, _) in zip(self.unknown_values, self._entries(), strict=True):
            if name not in known:
                raise InputError(
                    f"data.unknown_values has {entry}, which names no column.{did_you_mean(str(name), headings)} "
                    f"The columns are: {listing(headings, 30)}."
                )

    def numbers(self, column: pd.Series) -> Measurements:
        """Read a column of numbers. Cells that are no plain number, or may be a code for unknown, are asked about."""
        column = self.blanked(column)
        try:
            read = read_measurements(column, self.decimal)
        except UnclearMark as error:
            self._unclear_mark = self._unclear_mark or error
            read = read_measurements(column, "comma")
        if len(read.unread) and not read.values.count():
            raise InputError(f"{place_of(read.unread)}, and holds no number. Choose another column or data.target.")
        self.doubt(read.unread, "is no plain number")
        real = read_measurements(pd.Series(self.unknown_in(column.name, real=True), dtype=object), "point").values
        for value in suspect_values(read.values.dropna()):
            if value not in set(real):
                key, cells = (str(column.name), number_text(value)), column[read.values == value]
                self._doubts[key] = f"{_counted(cells)}, which is far from its other values"
                self._may_be_real.add(key)
        return read

    def doubt(self, cells: pd.Series, problem: str) -> None:
        """Ask whether some cells of a column stand for unknown values. `problem` completes "which ..."."""
        if cells.nunique() > _MOST_ASKED:
            raise InputError(
                f"{place_of(cells)}, which {problem}. So are {listing(cells.unique()[1:], 4)}. Correct the cells, or "
                "choose another column."
            )
        for cell, same in cells.groupby(cells, sort=False):
            self._doubts[str(cells.name), str(cell)] = f"{_counted(same)}, which {problem}"

    def offer(self, answer: Answer) -> None:
        """Add another answer to the question about doubtful cells."""
        self._others.append(answer)

    def questions(self) -> list[Question]:
        """Return what is still open. All doubtful cells share one question, as they share one setting."""
        questions = [self._unclear_mark.question()] if self._unclear_mark else []
        if not self._doubts:
            return questions

        def setting(real: Collection[tuple[str, str]]) -> str:
            entries = [("!=" if key in real else "=").join(key) for key in self._doubts]
            return f"data.unknown_values={as_list([*self.unknown_values, *entries])}"

        answers = [Answer(setting(()), "if they stand for unknown values")]
        answers += [Answer(setting(self._may_be_real), "if the numbers are real")] * bool(self._may_be_real)
        return [*questions, Question(f"{listing(self._doubts.values(), 20, '; ')}.", answers + self._others)]

    def _entries(self) -> list[tuple[str | None, bool, str]]:
        matches = filter(None, map(_ENTRY.fullmatch, self.unknown_values))
        return [(m["heading"] and plain_heading(m["heading"]), bool(m["real"]), m["value"].strip()) for m in matches]


def _counted(cells: pd.Series) -> str:
    return place_of(cells) + f" and {len(cells) - 1} more" * (len(cells) > 1)
