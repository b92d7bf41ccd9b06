"""Heuristics that group images by patient when no patient column is given."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from retinalab.data.label_parsing import DATE, is_missing, whole_numbers
from retinalab.data.patients import ids_from_names

_TIME = r"\d\d?:\d\d.*|.*(?<!\d)(?:19|20)\d\d-?[01]\d-?[0-3]\d|(?:19|20)\d\d[./-][01]\d"
_MEASUREMENT = (
    r"[<>+-]?\d*[.,]\d+\D{0,6}|-\d+|(?:[1-6]|20) ?/ ?\d{1,3}|\d+ ?[x\u00d7] ?\d+|\d+ ?(?:y|yrs?|years?|mmhg|%)"
)
# A heading decides only where the values cannot: small whole numbers may be ids, or ages that both eyes share.
_ID_HEADING = re.compile(r"pa[tczs]i?[ej]n|subj|person|particip|pseudonym|mrn|uhid|患者")
_MEASURE_HEADING = re.compile(
    r"\b(age|alter|edad|años|years?|birth|dob|date|weight|height|iop|bp|score|duration)\b|年龄"
)
_EYE = "left|right|links|rechts|od|os|oi|og|oe|le|re|l|r|左|右"
_WORD, _GAP = "[^/ _.(-]+", "[ _.(-]+"
_NAME_PATTERNS = (
    *(rf"^([^{mark}]+){mark}" for mark in "_-"),
    r"([^/_]+)_[^/]*$",
    rf"({_WORD})[ _.(-][^/]*$",
    rf"({_WORD}{_GAP}{_WORD})[ _.(-][^/]*$",
    r"([^/]+)[ _-][^/]*$",
    r"([^/]+)/[^/]+$",
    r"([^/]+)/[^/]+/[^/]+$",
    r"[ _-]([A-Za-z]+\d+)(?:[ _-][^/]*)?$",  # later in a name, a bare number is usually a counter
)
_EYE_PATTERNS = (
    rf"(?i)([^/]+?)(?:[ _.-]+|(?<=\d))(?:{_EYE})(?![a-z])[^/]*$",
    rf"(?i)(?:^|/)(?:{_EYE})(?:[/ _.-]+|(?=\d))({_WORD})[^/]*$",
    rf"(?i)([^/]+)/(?:{_EYE})[^a-z]*$",
)


def may_be_patients(column: pd.Series, labels: pd.Series) -> bool:
    """Return whether a column's values repeat in small groups, as ids do, and are no dates or measurements."""
    values, heading = whole_numbers(column[~is_missing(column)]), _words(column)
    if not _in_small_groups(values, labels, len(column)) or _MEASURE_HEADING.search(heading):
        return False
    distinct = values.drop_duplicates().str.casefold()
    if _are_times(distinct) or distinct.str.count(" ").mean() > 5:
        return False
    if _ID_HEADING.search(heading):
        return True
    if distinct.str.fullmatch(_MEASUREMENT).mean() > 0.5:
        return False
    return not distinct.str.fullmatch(r"\d{1,15}").all() or repeats_by_design(values) or _beyond_chance(values)


def repeats_by_design(column: pd.Series) -> bool:
    """Return whether equal values are adjacent or form groups of similar size, which suggests ids."""
    sizes = column.value_counts()
    even = sizes.mean() > 1.4 and sizes.var() < 0.25 * sizes.mean()
    return bool(even or (_stand_together(column) and sizes.mean() > 1.2))


def without_eye(ids: pd.Series) -> pd.Series:
    """Return ids such as `P1_L` and `P1_R` without their eye, if most have one and some then repeat."""
    bare = ids.str.extract(rf"(?i)^(.+?)(?:[ _./-]+|(?<=\d))(?:{_EYE})$")[0]
    paired = bare.count() > (ids != "").sum() / 2 and bare.nunique() < ids[bare.notna()].nunique()
    return bare.fillna(ids) if paired else ids


def is_headed_as_patients(column: pd.Series) -> bool:
    """Return whether a column's heading names patients, and its values are all different."""
    named = _ID_HEADING.search(heading := _words(column)) and not _MEASURE_HEADING.search(heading)
    return bool(named) and column.is_unique and not is_missing(column).any()


def patterns_in_names(forms: Sequence[pd.Series], labels: pd.Series) -> dict[str, pd.Series]:
    """Return values for `data.patient_pattern` under which the files' names fall into small groups.

    Args:
        forms: The files' names, as `ids_from_names` takes them.
        labels: The label of each file.

    Returns:
        The ids that each pattern gives, the likeliest pattern first. It is empty if the names do not pair up.
    """
    found: dict[int, tuple[str, pd.Series]] = {}  # by the number of groups, so that the simplest pattern is kept
    sure = []
    for pattern in (*_NAME_PATTERNS, *_EYE_PATTERNS):
        ids = ids_from_names(re.compile(pattern), forms)
        given = ids[ids != ""].str.casefold()
        if pattern in _EYE_PATTERNS:
            fits = len(given) >= len(ids) / 2 and 1 < given.nunique() < len(given)
            fits = fits and given.value_counts().max() <= max(len(ids) / 2, 2)
        else:
            fits = _in_small_groups(given, labels, len(ids)) and given.duplicated().mean() > 0.1
            fits = fits and not _are_times(given.drop_duplicates())
        if fits:
            found.setdefault(groups := given.nunique() + len(ids) - len(given), (pattern, ids))
            sure += [groups] * (pattern in _EYE_PATTERNS or groups**2 >= 2 * len(ids))
    # Of the clear groupings the coarsest comes first, since a finer one may be a patient's visits.
    return dict(found[groups] for groups in sorted(found, key=lambda groups: (groups not in sure, groups)))


def likely_fellow_eyes(eyes: pd.Series, others: pd.DataFrame) -> np.ndarray:
    """Return for each row the position of the first row of its likely pair of fellow eyes, or else its own.

    Rows are paired only if left and right eyes alternate far more often than expected by chance (Wald and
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
    """Return whether the values form many small groups, as patient ids do and sites, cameras or grades do not."""
    sizes = values.value_counts()
    if len(values) < rows / 3 or len(sizes) < 3 or not 1 < sizes.iloc[0] <= max(len(values) / 4, 2):
        return False
    if len(sizes) ** 2 >= 2 * len(values):
        return True
    # A patient with many scans fills a larger group, but its rows have one label or are adjacent.
    theirs = labels[values.index]
    pure = theirs.groupby(values).nunique().eq(1).mean() >= 0.8 and 1 < theirs.nunique() < len(sizes) / 2
    return (pure and len(sizes) >= 6) or (_stand_together(values) and len(sizes) >= max(12, len(values) / 200))


def _beyond_chance(numbers: pd.Series) -> bool:
    """Return whether integers count up from one, or repeat far more often than their spread would explain."""
    sizes, values = numbers.value_counts(), numbers.astype(float)
    counted = values.min() <= 1 and len(sizes) >= max(0.9 * values.max(), len(numbers) / 4, 8)
    spread = 2 * (values.quantile(0.75) - values.quantile(0.25)) + 1
    return bool(counted or (sizes * (sizes - 1)).sum() > 4 * len(numbers) ** 2 / spread + 3)


def _are_times(values: pd.Series) -> bool:
    return bool(values.str.fullmatch(f"(?i){DATE}|{_TIME}").mean() > 0.8)


def _words(column: pd.Series) -> str:
    """Return a column's heading in lower case, with spaces between its words."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", str(column.name)).casefold()


def _stand_together(values: pd.Series) -> bool:
    stretches = (values != values.shift()).sum()
    return bool(stretches - values.nunique() <= 0.1 * values.duplicated().sum())
