"""Patient ids: their spelling, and reading them from file names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from retinalab.data.label_parsing import is_missing, one_spelling, whole_numbers
from retinalab.errors import InputError, listing
from retinalab.questions import Answer, Question

MissingPatients = Literal["separate", "above", "skip"]
_SCIENTIFIC = r"(?i)\d(?:[.,]\d+)?e\+\d+"
_LEADING_ZEROS = r"(?<!\d)0+(?=\d)"


def patient_key(ids: pd.Series) -> pd.Series:
    """Return each id without its case, accents, punctuation and leading zeros, so that P-007 equals p7."""
    return _letters_and_digits(ids, "").str.replace(_LEADING_ZEROS, "", regex=True)


def patient_ids(column: pd.Series, source: Path) -> pd.Series:
    """Return a column's ids in one spelling each, and empty where a cell gives none.

    Letter case, full-width characters and a spreadsheet's `.0` are normalised. Ids that differ in more than that,
    but may still be one person's, are refused.
    """
    ids = one_spelling(whole_numbers(column.str.normalize("NFKC")))
    ids = ids.mask(is_missing(ids) | (ids.str.casefold() == "none"), "")
    if len(rounded := ids[ids.str.fullmatch(_SCIENTIFIC)]):
        raise InputError(
            f"{source} has patient ids that a spreadsheet has rounded: {_with_places(rounded)}. Their last digits are "
            "lost. Export the table again with the ids formatted as text."
        )
    _refuse_variants(ids[ids != ""].drop_duplicates(), source)
    return ids


def ids_from_names(pattern: re.Pattern[str], forms: Sequence[pd.Series]) -> pd.Series:
    """Return the pattern's first group in each file's name, and an empty text where it does not match.

    Args:
        pattern: A regular expression. Without a group, the whole match is the id.
        forms: The same files written in several ways, such as by name and by path. The form that the pattern
            matches most often is used and, among equals, the first in which an id repeats.
    """
    group = min(pattern.groups, 1)
    found = [
        form.map(lambda name: (match[group] or "") if (match := pattern.search(name)) else "").astype(str)
        for form in forms
    ]
    return max(found, key=lambda ids: ((ids != "").sum(), ids[ids != ""].duplicated().any()))


def filled_from_above(ids: pd.Series) -> pd.Series:
    """Return the ids with each missing one taken from the row above, as merged cells mean it."""
    return ids.mask(is_missing(ids)).ffill().fillna("")


def missing_question(problem: str, ids: pd.Series) -> Question:
    """Ask whose the images with an empty id are. `problem` names the first of them."""
    blank = ids == ""
    cases = {
        "separate": "if each is another person; the known patients stay together",
        "above": "if it is the patient of the row above, as with merged cells",
        "skip": "to leave these images out",
    }
    merged = not blank.iloc[0] and ids[~blank].is_unique and blank.mean() > 0.25
    order = sorted(cases, key=lambda name: not (merged and name == "above"))
    return Question(
        f"{problem} (such images: {blank.sum()}). Whose are they?",
        [Answer(f"data.missing_patients={name}", cases[name]) for name in order],
    )


def _refuse_variants(ids: pd.Series, source: Path) -> None:
    parts = _letters_and_digits(ids, " ").str.replace(_LEADING_ZEROS, "", regex=True)
    parts = parts.str.replace(r"(?<!\d) | (?!\d)", "", regex=True)
    # 1-23 and 12-3 are two patients, but either may be 123.
    keys = patient_key(ids)
    keys = keys.where(keys.isin(keys[~parts.str.contains(" ")]), parts)
    for spelling in (parts, keys):
        if len(again := spelling[spelling.duplicated()]):
            first, second = (_with_places(ids[spelling == again.iloc[0]].iloc[[n]]) for n in (0, 1))
            others = f" So for {listing(ids[spelling.duplicated().to_numpy()].iloc[1:])}." if len(again) > 1 else ""
            raise InputError(
                f"{source} has patient {first} and patient {second}. Spell them alike if they are one person; "
                f"otherwise rename one.{others}"
            )


def _letters_and_digits(ids: pd.Series, separator: str) -> pd.Series:
    plain = ids.astype(object).str.normalize("NFKD").str.casefold().str.replace("[\u0300-\u036f]", "", regex=True)
    # Not \W, which would also drop the vowel signs of Indic and Thai names.
    punctuation = "[\\s!-/:-@\\[-`{-~\u00ad\u2000-\u206f\ufeff]+"
    return plain.str.replace(punctuation, separator, regex=True).str.strip()


def _with_places(ids: pd.Series) -> str:
    return listing(f"'{name}' ({'row ' * (not isinstance(place, str))}{place})" for place, name in ids.items())
