"""Signs that several images are one patient's, where no patient column says so."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from retinalab.data.cells import is_missing, whole_numbers
from retinalab.data.patients import ids_from_names

_DATE_OR_TIME = r"\d{1,4}[./-]\d{1,2}[./-]\d{1,4}(?:[ T].*)?|.*(?<!\d)(?:19|20)\d\d-?[01]\d-?[0-3]\d|\d\d?:\d\d.*"
_MEASUREMENT = r"[<>+-]?\d*[.,]\d+\D{0,6}|-\d+|\d+(?:\.\d+)? ?[/x\u00d7] ?\d{1,4}|\d+ ?(?:y|yrs?|years?|mmhg|%)"
# A heading decides only where the values cannot: small whole numbers may be ids, or ages that both eyes share.
_ID_HEADING = re.compile(r"pa[tczs]i?[ej]n|subj|person|particip|pseudonym|mrn|id\b|\b(no|nr|num|number|case|pt)\b|#")
_MEASURE_HEADING = re.compile(r"(?<![a-z])(age|alter|edad|años|years?|birth|dob|weight|height|iop|score)(?![a-z])|年龄")
_EYE = "left|right|od|os|oi|le|re|l|r"
_BEFORE_EYE = rf"(?i)([^/]+?)(?:[ _.-]+|(?<=\d))(?:{_EYE})(?![a-z])[^/]*$"
_NAME_PATTERNS = (
    *(rf"^([^{mark}]+){mark}" for mark in "_-"),
    r"([^/_]+)_[^/]*$",
    r"([^/ _.-]+)[ _.-][^/]*$",
    r"([^/ _.-]+[ _.-]+[^/ _.-]+)[ _.-][^/]*$",
    r"([^/]+)[ _-][^/]*$",
    r"([^/]+)/[^/]+$",
    r"([^/]+)/[^/]+/[^/]+$",
)
_EYE_PATTERNS = (_BEFORE_EYE, rf"(?i)(?:^|/)(?:{_EYE})[ _.-]+([^/ _.-]+)[^/]*$", rf"(?i)([^/]+)/(?:{_EYE})[^a-z]*$")


def may_be_patients(column: pd.Series, labels: pd.Series) -> bool:
    """Return whether a column's values repeat in small groups, as ids do, and are no dates or measurements."""
    values = whole_numbers(column[~is_missing(column)])
    heading = re.sub(r"[_\W]+", " ", str(column.name).casefold()) + "#" * ("#" in str(column.name))
    if not _in_small_groups(values, labels, len(column)) or _MEASURE_HEADING.search(heading):
        return False
    if _ID_HEADING.search(heading):
        return True
    distinct = values.drop_duplicates()
    if distinct.str.fullmatch(_DATE_OR_TIME).mean() > 0.8 or distinct.str.count(" ").mean() > 3:
        return False
    if distinct.str.casefold().str.fullmatch(_MEASUREMENT).mean() > 0.5:
        return False
    return not distinct.str.fullmatch(r"\d{1,3}").all() or _repeat_by_design(values)


def is_headed_as_patients(column: pd.Series) -> bool:
    """Return whether a column's heading names patients, and its values are all different."""
    heading = str(column.name).casefold()
    named = re.search(r"pa[tczs]i?[ej]n|subj|particip|pseudonym|mrn|uhid|患者", heading)
    return bool(named) and not _MEASURE_HEADING.search(heading) and column.is_unique and not is_missing(column).any()


def pattern_in_names(forms: Sequence[pd.Series], labels: pd.Series) -> tuple[str, pd.Series] | None:
    """Return a value for `data.patient_pattern` under which the files' names fall into small groups.

    Args:
        forms: The files' names, as `ids_from_names` takes them.
        labels: The label of each file.

    Returns:
        The pattern and the ids that it gives, or None if the names do not pair up.
    """
    found = []
    for pattern in (*_NAME_PATTERNS, *_EYE_PATTERNS):
        ids = ids_from_names(re.compile(pattern), forms)
        given = ids[ids != ""].str.casefold()
        if pattern in _EYE_PATTERNS:
            fits = len(given) >= len(ids) / 2 and 1 < given.nunique() < len(given)
            fits = fits and given.value_counts().max() <= max(len(ids) / 2, 2)
        else:
            fits = _in_small_groups(given, labels, len(ids)) and given.duplicated().mean() > 0.1
            fits = fits and given.drop_duplicates().str.fullmatch(_DATE_OR_TIME).mean() < 0.8
        if fits:
            found.append((pattern, ids, given.nunique() + len(ids) - len(given)))
    if not found:
        return None
    # What stands beside the eye is the best evidence. Of the patterns that agree with it, the plainest is shown.
    by_eye = [groups for pattern, _, groups in found if pattern in _EYE_PATTERNS]
    return next(((pattern, ids) for pattern, ids, groups in found if not by_eye or groups == min(by_eye)), None)


def likely_fellow_eyes(eyes: pd.Series, others: pd.DataFrame) -> np.ndarray:
    """Return for each row the place of the first row of its likely pair, or its own place.

    Rows are paired only if left and right eyes alternate far more often than chance would have it (Wald and
    Wolfowitz's runs test), as they do in a table that lists each patient's eyes together.

    Args:
        eyes: `left`, `right` or an empty text for each row, in the table's order.
        others: The same rows' other columns. They show which eye comes first, since fellow eyes are alike.
    """
    sides, first = eyes.to_numpy(str), np.arange(len(eyes))
    changes = (sides[1:] != sides[:-1]) & (sides[1:] != "") & (sides[:-1] != "")
    left, right = float((sides == "left").sum()), float((sides == "right").sum())
    expected = 2 * left * right / max(left + right, 1)
    if changes.sum() <= expected + 2 * np.sqrt(max(expected * (expected - 1), 1) / max(left + right - 1, 1)):
        return first
    starts = {side: np.flatnonzero(changes & (sides[:-1] == side)) for side in ("right", "left")}
    evidence = [_closer(column, *starts.values()) for _, column in others.items()]
    strongest = max(evidence, key=abs, default=0.0)
    # Without evidence, the right eye comes first by custom, unless all rows alternate from a left one.
    right_first = strongest > 0 if abs(strongest) > 3 else sides[0] == "right" or not changes.all()
    second = 1 + starts["right" if right_first else "left"]
    first[second] -= 1
    return first


def _closer(column: pd.Series, first: np.ndarray, second: np.ndarray) -> float:
    """Return as a z-score how much more the rows at `first` resemble their next rows than those at `second` do."""
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.notna().mean() > 0.9:
        apart = numbers.rank().diff().abs().fillna(0).to_numpy()[1:]
    else:
        apart = (np.diff(pd.factorize(column)[0]) != 0).astype(float)
    if not (len(first) and len(second) and apart.std()):
        return 0.0
    return float((apart[second].mean() - apart[first].mean()) / apart.std() / np.sqrt(1 / len(first) + 1 / len(second)))


def _in_small_groups(values: pd.Series, labels: pd.Series, rows: int) -> bool:
    """Whether there are many groups for so many rows, unlike sites, cameras or grades."""
    sizes = values.value_counts()
    if len(values) < rows / 3 or len(sizes) < 3 or not 1 < sizes.iloc[0] <= max(len(values) / 4, 2):
        return False
    if len(sizes) ** 2 >= 2 * len(values):
        return True
    # A patient with many scans fills a larger group, but its rows have one label or stand together.
    theirs = labels[values.index]
    pure = theirs.groupby(values).nunique().eq(1).mean() >= 0.8 and 1 < theirs.nunique() < len(sizes) / 2
    return (pure and len(sizes) >= 6) or (_stand_together(values) and len(sizes) >= max(12, len(values) / 200))


def _repeat_by_design(numbers: pd.Series) -> bool:
    """Whether small whole numbers repeat in a way that measurements, which are equal by chance, do not."""
    sizes = numbers.value_counts()
    even = sizes.mean() > 1.4 and sizes.var() < 0.25 * sizes.mean()
    lowest, highest = sizes.index.astype(int).min(), sizes.index.astype(int).max()
    counted = lowest <= 1 and len(sizes) >= max(0.9 * highest, len(numbers) / 4, 8)
    return bool(even or counted or (_stand_together(numbers) and sizes.mean() > 1.2))


def _stand_together(values: pd.Series) -> bool:
    stretches = (values != values.shift()).sum()
    return bool(stretches - values.nunique() <= 0.1 * values.duplicated().sum())
