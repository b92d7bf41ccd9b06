"""Several labels for each image, from yes/no columns or from cells that list them, such as `DR;AMD`.

Findings are held as a DataFrame with a column for each: 1, 0, or NaN where it is unknown.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from retinalab.data.cells import CellReader
from retinalab.data.column_values import natural_key, without_values
from retinalab.data.label_parsing import is_missing, one_spelling, spelling_key, whole_numbers
from retinalab.data.labels import MAX_CLASSES, Relabel, denies_disease, is_ungradable, relabel_setting, relabelled
from retinalab.data.yes_no import DASHES, yes_or_no
from retinalab.errors import InputError, listing
from retinalab.questions import Answer, Question, as_list

# The first of these that a column has separates its labels. The others do so only beside a label that it has alone.
_SEPARATORS = (r"[;\n]", r"\|", r"[,、]", r"(?<=[^\s+])\s*\+(?=\s*[^\s+])")
_ANY_SEPARATOR = r"(?i)\s*(?:[,、|+/&]| and )\s*"


@dataclass
class FindingsReader:
    """Reads the findings in a user's label columns.

    Attributes:
        cells: What the user has said of doubtful cells.
        relabel: New names for findings, or new values for the cells of yes/no columns.
        blank_means_no: Whether an empty cell is no, in all columns or in those named. By default it is unknown,
            unless the column has no other way to say no; that is asked about.
        questions: Where the open questions are added.
    """

    cells: CellReader
    relabel: Relabel
    blank_means_no: bool | Sequence[str] | None
    questions: list[Question]

    def read(self, columns: pd.DataFrame) -> pd.DataFrame:
        """Return the findings in these columns of text, with `relabel` applied."""
        named = [] if isinstance(self.blank_means_no, bool) else self.blank_means_no or []
        if others := [name for name in named if spelling_key(name) not in map(spelling_key, columns)]:
            raise InputError(f"data.blank_means_no names '{others[0]}'. The label columns are: {listing(columns, 20)}.")
        columns = columns.apply(lambda column: without_values(column, self.cells.unknown_in(column.name), "?"))
        if any(_is_flag(column, columns.shape[1]) for _, column in columns.items()):
            return self._from_flags(columns)
        return merge_findings(self._from_lists(columns), self.relabel)

    def _from_flags(self, columns: pd.DataFrame) -> pd.DataFrame:
        headings = set(map(spelling_key, columns))
        names = {old: new for old, new in self.relabel.items() if spelling_key(old) in headings}
        if values := {old: new for old, new in self.relabel.items() if old not in names}:
            columns = columns.apply(whole_numbers)
            known = [*columns, *filter(None, pd.unique(columns.to_numpy().ravel()))]
            columns = columns.apply(lambda column: relabelled(column, values, known).fillna("?"))
        found, ticked, unread = columns.apply(yes_or_no), [], dict[str, str]()
        for name, column in columns.items():
            blank = column.isin(["", *DASHES]) & found[name].isna()
            other = whole_numbers(column[found[name].isna() & ~blank & ~is_missing(column)])
            self.cells.doubt(other, "is neither yes nor no")
            has_no = (found[name] == 0).any()
            unread |= {cell: "no" if cell == "2" and not has_no else "yes" for cell in other.unique()}
            if self._blank_is_no(name):
                found.loc[blank, name] = 0
            elif blank.any() and not has_no and other.empty and self.blank_means_no is None:
                ticked.append(name)
        if unread:
            self.cells.offer(Answer(relabel_setting({**self.relabel, **unread}), "or the like, to say what they mean"))
        if ticked:
            text = f"{listing(ticked)} in the table never {'say' if ticked[1:] else 'says'} no."
            self._ask_about_blanks(text, "true" if len(ticked) == columns.shape[1] else as_list(ticked))
        return merge_findings(found, names)

    def _from_lists(self, columns: pd.DataFrame) -> pd.DataFrame:
        """Read lists of findings. Several such columns, as for a first and a second diagnosis, are one list."""
        filled = columns.mask(columns.isin(DASHES), "")
        parts = pd.concat([listed_names(column) for column in (filled[name] for name in filled)])
        parts = one_spelling(parts[parts != ""])
        distinct = pd.Series(parts.unique(), dtype=object)
        unknown = set(distinct[is_missing(distinct)])
        named = [name for name in distinct if name not in unknown and not denies_disease(name, list(distinct))]
        if set(named) <= {"1"}:  # as in [0, 1, 0]
            raise InputError(f"{listing(columns)} names no finding. List their names, or give each a yes/no column.")
        for _, column in columns.items():
            self.cells.doubt(column[column.isin(filter(is_ungradable, named))], "may mean that nothing is known")
        parts = parts[parts.isin([*named, *unknown])]
        doubtful, unknown_rows = parts.str.endswith("?"), parts.index[parts.isin(unknown)]
        parts = one_spelling(parts.mask(parts.isin(unknown), "").str.rstrip("? "))
        if len(names := sorted(set(parts) - {""}, key=natural_key)) > MAX_CLASSES:
            raise InputError(
                f"{listing(columns)} lists {len(names)} findings ({listing(names, 4)}), above the limit of "
                f"{MAX_CLASSES}. Are these really the labels?"
            )
        values = np.zeros((len(columns), len(names)))
        values[columns.index.get_indexer(unknown_rows)] = np.nan
        for chosen, value in ((parts[doubtful & (parts != "")], np.nan), (parts[~doubtful & (parts != "")], 1)):
            values[columns.index.get_indexer(chosen.index), pd.Index(names).get_indexer(chosen)] = value
        if (blank := (filled == "").all(axis=1)).any() and not any(map(self._blank_is_no, columns)):
            values[blank] = np.nan
            if self.blank_means_no is None:
                text = f"{columns.columns[0]} is empty in row {blank.idxmax()} (such rows: {blank.sum()})."
                self._ask_about_blanks(text, "true", likely=len(named) + len(unknown) == len(distinct))
        return pd.DataFrame(values, columns.index, names)

    def _blank_is_no(self, heading: str) -> bool:
        told = self.blank_means_no
        return told if isinstance(told, bool) else spelling_key(heading) in map(spelling_key, told or ())

    def _ask_about_blanks(self, text: str, value: str, likely: bool = True) -> None:
        answers = [
            Answer(f"data.blank_means_no={value}", "if nothing was found"),
            Answer("data.blank_means_no=false", "if it is not known"),
        ]
        self.questions.append(Question(f"{text} What does an empty cell mean?", answers[:: 1 if likely else -1]))


def is_yes_no(column: pd.Series, share: float = 1) -> bool:
    """Return whether at least `share` of a column's filled cells say yes or no, and some say yes."""
    values = yes_or_no(column)
    filled = values.notna() | ~(is_missing(column) | column.isin(DASHES))
    return bool((values == 1).any() and values.count() >= share * filled.sum())


def listed_names(column: pd.Series) -> pd.Series:
    """Return the names that each cell lists, one in a row, under the cell's own index. `[]` gives `none`."""
    cells = pd.Series(column.unique(), dtype=object)
    plain = cells.str.normalize("NFKC").replace({"[]": "none"}).str.replace(r"^\[(.*)\]$", r"\1", regex=True)
    separator = next((mark for mark in _SEPARATORS if plain.str.contains(mark).any()), _SEPARATORS[0])
    lists = [[part.strip(" \t\r'\".") for part in re.split(separator, cell)] for cell in whole_numbers(plain)]
    alone = {spelling_key(part) for parts in lists for part in parts}

    def split_further(part: str) -> list[str]:
        if spelling_key(part) == "n/a":
            return [part]
        for mark, enough in ((_ANY_SEPARATOR, any), (r"\s+", all)):
            pieces = re.split(mark, part)
            if len(pieces) > 1 and all(pieces) and enough(spelling_key(piece) in alone for piece in pieces):
                return pieces
        return [part]

    names = [[name for part in parts for name in split_further(part)] for parts in lists]
    return column.astype(object).map(dict(zip(cells, names, strict=True))).explode().astype(object)


def combining_cells(column: pd.Series) -> pd.Series:
    """Return the cells that list two or more labels which other cells hold alone."""
    cells = pd.Series(column.unique(), dtype=object)
    names = listed_names(cells)
    known = names[names.map(spelling_key).isin(cells.map(spelling_key)) & names.str.contains(r"[^\W\d]")]
    return column[column.isin(cells[known.index[known.index.duplicated()]])]


def merge_findings(findings: pd.DataFrame, relabel: Relabel) -> pd.DataFrame:
    """Rename, merge or drop findings. A merged one is present if any part is, and absent only if all are."""
    if not relabel:
        return findings
    names = relabelled(pd.Series(findings.columns, dtype=object), relabel, list(findings))
    if names.isna().all():
        raise InputError("data.relabel leaves no label. Keep at least one.")
    parts = {name: findings.loc[:, (names == name).to_numpy()] for name in names.dropna().unique()}
    return pd.DataFrame(
        {name: part.max(axis=1, skipna=False).mask((part == 1).any(axis=1), 1) for name, part in parts.items()}
    )


def in_listed_order(findings: pd.DataFrame, classes: Sequence[str] | None) -> pd.DataFrame:
    """Return the findings that `data.classes` lists, in its order and spelling. By default they are all."""
    if not classes:
        return findings
    ours = {spelling_key(name): name for name in findings}
    if absent := [name for name in classes if spelling_key(name) not in ours]:
        raise InputError(f"data.classes names '{absent[0]}', but the labels are: {listing(findings, 20)}.")
    return pd.DataFrame({name: findings[ours[spelling_key(name)]] for name in classes})


def _is_flag(column: pd.Series, count: int) -> bool:
    """Return whether one of `count` label columns says yes or no, perhaps among remarks, and lists no names."""
    filled = whole_numbers(column[~is_missing(column)])
    if filled.empty or filled.str.contains(r"\w\s*[;|]\s*\w").any():
        return False
    are_grades = count > 1 and filled.str.fullmatch(r"\d").all()
    only_no = (yes_or_no(filled) == 0).all() and not filled.str.casefold().eq("none").all()
    return bool(is_yes_no(column, 0.5) or are_grades or only_no)
