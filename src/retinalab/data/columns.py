"""Identifying the columns of a user's table, from the settings, the usual headings or the columns' values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from retinalab.data import label_parsing
from retinalab.data.file_lookup import FileLookup
from retinalab.data.findings import combining_cells, is_yes_no
from retinalab.data.labels import MAX_CLASSES
from retinalab.data.measurements import looks_continuous
from retinalab.data.patient_clues import is_headed_as_patients, may_be_patients, repeats_by_design
from retinalab.data.standard_columns import UNPLACED
from retinalab.data.tables import MissingColumn, find_column, plain_heading
from retinalab.errors import InputError, listing
from retinalab.questions import Answer, Question, as_list

NONE = "none"  # as a setting: the table has no such column
_SAMPLED = 50  # cells that are looked up to tell whether a column names files
_OFFERED = 8
_ROW_IDS = ("id", "caseid", "case", "studyid", "recordid")
_TICKED_ROLE = re.compile(rf"(?:is|in)?({'|'.join(label_parsing.ROLE_NAMES)})(?:set)?")
_YES_NO = dict.fromkeys(["1", "yes", "y", "true", "x"], "yes") | dict.fromkeys(["0", "no", "n", "false"], "")


@dataclass
class ColumnFinder:
    """Finds the standard columns in a table, and collects questions for the user about ambiguous ones.

    Attributes:
        sheet: The whole table, as `read_sheet` gives it.
        path: Its file.
        usual: For each standard name, the headings that it commonly has.
        named: The headings that the user gave in `data.columns`.
        found: The columns found so far, by standard name. Where there is a question, its first answer is assumed.
    """

    sheet: pd.DataFrame
    path: Path
    usual: Mapping[str, Sequence[str]]
    named: Mapping[str, str]
    found: dict[str, pd.Series] = field(default_factory=dict)
    questions: list[Question] = field(default_factory=list)

    def by_headings(self) -> None:
        """Take the columns that the user named, then those with a usual heading."""
        for name, heading in self.named.items():
            if heading != NONE:
                if (column := find_column(self.sheet, [heading], self.path)) is None:
                    raise self._missing(name, [heading])
                self.found[name] = column
        for name in self.usual:
            if name not in self.named and (columns := self._under_usual_headings(name)):
                self.found[name] = columns[0]

    def files(self, name: str, lookup: FileLookup) -> None:
        """Find the column of file names for `name`. It may have any heading if no other column names files."""
        if name in self.named or (name in self.found and share_of_files(self.found[name], lookup)):
            return
        shares = {place: share_of_files(column, lookup) for place, column in enumerate(self._unused())}
        columns = [column for place, column in enumerate(self._unused()) if shares[place] > 0.5]
        if not columns and name not in self.found:
            raise self._missing(name, self.usual[name])
        if columns and lookup.find([str(columns[0].name)])[str(columns[0].name)]:
            raise InputError(f"{self.path} has no header. Put a row of headings above it, such as: image,label.")
        if len(columns) > 1:
            self._ask(name, f"Which column of {self.path} names each row's {name} file?", columns)
        elif columns:
            self.found[name] = columns[0]

    def listed_labels(self, headings: Sequence[str]) -> None:
        """Take these columns as the labels. They are found as `label`, `label 2` and so on."""
        self.found.pop("label", None)
        for number, heading in enumerate(headings, 1):
            if (column := find_column(self.sheet, [heading], self.path)) is None:
                raise self._missing("label", [heading])
            if any(column.name == other.name for name, other in self.found.items() if name.startswith("label")):
                raise InputError(f"data.columns.label names '{column.name}' twice. Name each column once.")
            self.found[f"label {number}" if number > 1 else "label"] = column

    def several_labels(self) -> bool:
        """Ask which columns are the labels, if several say yes or no. Return whether it has asked."""
        usual = [self.found["label"]] if "label" in self.found else []
        flags = [str(c.name) for c in (*usual, *self._unused()) if c.nunique() < 20 and is_yes_no(c, 0.9)]
        lists = [column for column in usual if column.name not in flags]
        if len(flags) < 2 or (lists and len(combining_cells(lists[0]))):
            return False
        flags = [heading for heading in self.sheet.columns.unique() if heading in flags]
        answers = [Answer(f"data.columns.label={as_list(flags)}", "or some of these, which say yes or no")]
        answers += [Answer(f"data.columns.label={column.name}", "if it lists the findings") for column in lists]
        self.questions.append(Question(f"Which columns of {self.path} hold the labels?", answers))
        self.listed_labels(flags)
        return True

    def label(self, if_masks: str, is_number: bool = False) -> None:
        """Find the label column. `if_masks` is the advice to give if the table has masks instead of labels."""
        if "label" in self.named and "label" in self.found:
            return
        if "label" in self.found:
            chosen = self.found["label"]
            rivals = [c for c in self._under_usual_headings("label") if _joins(c, chosen) or _joins(chosen, c)]
            if plain_heading(str(chosen.name)) == "label" or not rivals:
                return
            columns = [chosen, *rivals]
        elif is_number:
            columns = [column for column in self._unused() if looks_continuous(column)]
        else:
            columns = [c for c in self._unused() if 1 < c[c != ""].nunique() <= min(MAX_CLASSES, len(c) / 2 + 1)]
            columns.sort(key=lambda column: column.nunique() > 10)
        if columns:
            self._ask("label", f"Which column of {self.path} holds the labels?", columns)
        else:
            raise self._missing("label", self.usual["label"], if_masks * ("mask" in self.found))

    def split(self) -> None:
        """Find the split column by its heading or its values, and convert it to train, val and test roles."""
        if "split" not in self.found and "split" not in self.named:
            columns = [column for column in self._unused() if column.nunique() <= 10 and _sets_aside(column)]
            if len(columns) > 1 or (columns and not _is_surely_split(columns[0])):
                text = f"Does '{columns[0].name}' in {self.path} set images aside for testing?"
                self._ask("split", f"{text} Rows with other values would be left out.", columns, "if not")
            elif columns:
                self.found["split"] = columns[0]
        elif "split" in self.found:
            self._check_split(self.found["split"])
        if "split" in self.found:
            self.found["split"] = _roles(self.found["split"])

    def _check_split(self, column: pd.Series) -> None:
        if not len(wrong := column[_roles(column) == UNPLACED]):
            return
        problem = f"{self.path}, row {wrong.index[0]}: {column.name} is '{wrong.iloc[0]}', not train, val or test."
        ignore = Answer(f"data.columns.split={NONE}", "if this is no split; if it is one, rename its values")
        if "split" not in self.named:
            follow = Answer(f"data.columns.split={column.name}", "to leave such rows out, and follow the others")
            self.questions.append(Question(problem, [follow, ignore] if _sets_aside(column) else [ignore]))
        elif not _sets_aside(column):
            raise InputError(f"{problem} Rename its values.")

    def eye(self) -> None:
        """Take the only column that holds nothing but words for left and right, whatever its heading."""
        if "eye" not in self.named and "eye" not in self.found:
            columns = [column for column in self._unused() if column.nunique() < 20 and holds_eyes(column)]
            if len(columns) == 1 and "domin" not in str(columns[0].name).casefold():
                self.found["eye"] = columns[0]

    def patient(self) -> None:
        """Find the patient id column, and ask about any other column that may identify patients."""
        if "patient" in self.named:
            return
        labels = self.found.get("label", pd.Series("", self.sheet.index))
        usual = sorted(self._under_usual_headings("patient", "patient"), key=lambda column: not _has_digits(column))
        self.found |= {"patient": usual[0]} if usual else {}
        others = [column for column in self._unused() if may_be_patients(column, labels)]
        others.sort(key=lambda column: (not repeats_by_design(column), not _has_digits(column), column.nunique()))
        if usual:
            chosen, doubtful = usual[0], not _has_digits(usual[0])  # names are spelt in several ways
            rivals = [
                c
                for c in (*usual[1:], *filter(repeats_by_design, others * doubtful))
                if _has_digits(c) and _joins(c, chosen)
            ]
            if rivals:
                text = f"'{rivals[0].name}' in {self.path} is the same in rows where '{chosen.name}' differs."
                self._ask("patient", f"{text} Which identifies the patient?", [rivals[0], chosen])
        elif others:
            text = (
                f"The values of '{others[0].name}' in {self.path} repeat in small groups, so it may identify patients."
            )
            self._ask("patient", text, others, "if no column does")
        elif headed := [column for column in self._unused() if is_headed_as_patients(column)]:
            self.found["patient"] = headed[0]  # it changes no fold, but `evaluate` can then know these patients

    def patient_of_rows(self, rows: pd.Series) -> None:
        """Find the patient id column of a table in which the images with the same number in `rows` share one row."""
        first = ~rows.duplicated()
        once = replace(self, sheet=self.sheet[first], found={name: cells[first] for name, cells in self.found.items()})
        once.patient()
        if "patient" not in once.found and "patient" not in self.named:
            ids = [c for c in once._unused() if plain_heading(str(c.name)) in _ROW_IDS and c.is_unique]
            once.found |= {"patient": ids[0]} if ids else {}
        if "patient" in once.found:
            self.found["patient"] = once.found["patient"].set_axis(rows[first])[rows].set_axis(rows.index)

    def _ask(self, name: str, text: str, columns: Sequence[pd.Series], if_none: str = "") -> None:
        answers = [
            Answer(f"data.columns.{name}={column.name}", f"has {listing(column[column != ''].unique(), 4)}")
            for column in columns[:_OFFERED]
        ]
        self.questions.append(
            Question(text, answers + [Answer(f"data.columns.{name}={NONE}", if_none)] * bool(if_none))
        )
        self.found[name] = columns[0]

    def _under_usual_headings(self, name: str, own: str | None = None) -> list[pd.Series]:
        taken = {column.name for other, column in self.found.items() if other not in (name, own)}
        columns = (find_column(self.sheet, [heading], self.path) for heading in self.usual[name])
        present = [column for column in columns if column is not None and column.name not in taken]
        return sorted(present, key=lambda column: bool((column == "").all()))

    def _unused(self) -> Iterator[pd.Series]:
        taken = {"", *(column.name for column in self.found.values())}
        return (column for heading, column in self.sheet.items() if heading not in taken)

    def _missing(self, name: str, wanted: Sequence[str], advice: str = "") -> InputError:
        error = MissingColumn(self.path, name, wanted, [heading for heading in self.sheet if heading])
        return InputError(f"{error} Name it with data.columns.{name}=HEADING.{advice}")


def share_of_files(column: pd.Series, lookup: FileLookup) -> float:
    """Return the fraction of sampled cells that name distinct existing files."""
    filled = column[~label_parsing.is_missing(column)]
    names = label_parsing.whole_numbers(filled.iloc[:: max(len(filled) // _SAMPLED, 1)])
    return len({paths[0] for paths in lookup.find(names).values() if paths}) / max(len(names), 1)


def _roles(column: pd.Series) -> pd.Series:
    """Return the roles in a column of words such as `train` and `test`, or of ticks under a heading like `is_test`."""
    heading = _TICKED_ROLE.fullmatch(plain_heading(str(column.name)))
    if heading and (ticks := label_parsing.meanings_of(column, _YES_NO)).notna().all():
        role = label_parsing.ROLE_NAMES[heading[1]]
        return ticks.map({"yes": role, "": "test" if role == "train" else "train"})
    return label_parsing.roles(column).mask(label_parsing.is_missing(column), "").fillna(UNPLACED).rename(column.name)


def _sets_aside(column: pd.Series) -> bool:
    """Return whether a column marks some rows, but not all, as held out."""
    roles = set(_roles(column))
    # Without a training set, only the exact word `test` counts: `valid` or `field test` may describe an image.
    tested = column.str.casefold().eq("test").any()
    return bool(roles & {"val", "test"}) and len(roles) > 1 and ("train" in roles or tested)


def _is_surely_split(column: pd.Series) -> bool:
    """Return whether a column is unambiguously a split. A yes/no column headed `test` or `valid` may not be."""
    vague = plain_heading(str(column.name)).removeprefix("is") in ("valid", "dev") or str(column.name).lower() == "test"
    return not vague and UNPLACED not in set(_roles(column))


def holds_eyes(column: pd.Series) -> bool:
    """Return whether a column holds nothing but words for left and right, and both."""
    eyes = label_parsing.meanings_of(label_parsing.eye_words(column), label_parsing.EYE_NAMES)
    return bool(eyes.notna().all()) and {"left", "right"} <= set(eyes)


def _has_digits(column: pd.Series) -> bool:
    return bool(column[~label_parsing.is_missing(column)].str.contains(r"\d").mean() > 0.5)


def _joins(column: pd.Series, other: pd.Series) -> bool:
    """Return whether any two rows are equal in `column` but differ in `other`."""
    given = ~label_parsing.is_missing(column) & ~label_parsing.is_missing(other)
    return bool(other[given].str.casefold().groupby(column[given].str.casefold()).nunique().gt(1).any())
