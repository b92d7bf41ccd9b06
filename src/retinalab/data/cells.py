"""What the cells of a label table mean."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from retinalab.data.scales import Scale
from retinalab.data.tables import numbers
from retinalab.errors import InputError, listing

# Letter case, spaces and punctuation are ignored. The first heading that the table has is used.
HEADINGS = {
    "image": "image, image path, image file, image name, filename, file path, file, path, image id, img, photo, "
    "id code",
    "label": "label, class, diagnosis, grade, dr grade, level, target, category, disease, labels, glaucoma",
    "patient": "patient, patient id, subject, subject id, participant, participant id, person, person id, pid, "
    "mrn, patient number, patient no, pat id, pt id, patient code, patient mrn, patient nr, patient name",
    "eye": "eye, laterality, side, left/right",
    "split": "split, set, subset, partition",
    "mask": "mask, mask path, mask file, segmentation, annotation",
    "disc_x": "disc x",
    "disc_y": "disc y",
}
WIDEFIELD_HEADINGS = HEADINGS | {
    "image": "rg, pseudocolour, pseudocolor, colour, color, image",
    "faf": "faf, autofluorescence, af",
    "faf_disc_x": "faf disc x",
    "faf_disc_y": "faf disc y",
}
_EYES = dict.fromkeys(["left", "l", "os", "o.s.", "le", "left eye"], "left") | dict.fromkeys(
    ["right", "r", "od", "o.d.", "re", "right eye"], "right"
)
ROLE_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_HEALTHY = re.compile(
    r"(a_?)?(normal|healthy|control|neg|negative|absent|false|no|none|unaffected|wnl|nad)s?([ _-](eye|control)s?)?"
    r"|no[ _-].*|no(dr|n[ _-]?glaucoma.*)"
)
# These can also begin a disease: nonproliferative, normal-tension, controlled.
_MAYBE_HEALTHY = re.compile(r"(a_?)?(normal|healthy|control|neg|benign|absent|false|no).*|.*(negative|normal)")
_NOT_HEALTHY = re.compile(r".*abnormal|no[tn][ _-]?(normal|healthy)")
_NOT_GIVEN = {"", "na", "n/a", "n.a.", "<na>", "nan", "none", "null", "unknown", "missing", "-", "--", ".", "?"}
_NUMBER = r"-?\d+(?:\.\d+)?"
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")  # they come with pasted text
MAX_CLASSES = 100


def whole_numbers(column: pd.Series) -> pd.Series:
    """`1.0` as `1`: spreadsheets and pandas write a column of integers so once a cell is empty."""
    return column.str.replace(r"^(-?\d+)[.,]0{1,2}$", r"\1", regex=True)


def is_missing(column: pd.Series) -> pd.Series:
    """Return whether each cell is empty or says that there is no value, as `N/A` and `?` do."""
    return column.str.casefold().isin(_NOT_GIVEN - {"none"})


def translate(column: pd.Series, meanings: Mapping[str, str], path: Path) -> pd.Series:
    """Each cell's meaning, whatever its letter case. Empty cells and NA stay empty; any other is an error."""
    known = dict.fromkeys(_NOT_GIVEN - {"none"}, "") | {
        normalize("NFKC", word).casefold().rstrip("."): meaning for word, meaning in meanings.items()
    }
    values = whole_numbers(column.str.normalize("NFKC")).str.casefold().str.rstrip(".").map(known)
    if len(bad := column[values.isna()]):
        raise InputError(
            f"{path}, row {bad.index[0]}: {column.name} is '{bad.iloc[0]}'. Expected one of: {listing(meanings, 20)}."
        )
    return values


def graded(column: pd.Series, scale: Scale, path: Path, ungradable: Sequence[int] = ()) -> pd.Series:
    """Class names from a column of the scale's levels."""
    meanings = scale.class_of_level | dict.fromkeys(ungradable, "")
    return translate(column, {str(level): name for level, name in meanings.items()}, path)


def eyes(column: pd.Series, path: Path) -> pd.Series:
    return translate(column, _EYES, path)


def points(table: pd.DataFrame, path: Path) -> dict[str, pd.Series]:
    """The table's columns of disc centres, as numbers."""
    found: dict[str, pd.Series] = {}
    for x, y in (("disc_x", "disc_y"), ("faf_disc_x", "faf_disc_y")):
        if x in table:
            found |= {name: numbers(table[name], path) for name in (x, y)}
            if (half := found[x].isna() != found[y].isna()).any():
                raise InputError(
                    f"{path}, row {half.idxmax()} has only one of {x} and {y}. Give both, or neither to have the disc "
                    "located."
                )
    return found


def patients(column: pd.Series, path: Path) -> pd.Series:
    """Patient ids, with letter case and a spreadsheet's `.0` evened out."""
    ids = one_spelling(whole_numbers(column))
    ids = ids.where(~ids.str.casefold().isin(_NOT_GIVEN), "")
    digits = ids[ids.str.fullmatch(r"[^\W\d]*[ -]?\d+")].drop_duplicates()  # 007, P7, P-07
    bare = digits.str.casefold().str.replace(r"(?<=[^\W\d])[ -]|_", "", regex=True)
    bare = bare.str.replace(r"(?<!\d)0+", "", regex=True)
    if bare.duplicated().any():
        twins = digits[bare == bare[bare.duplicated()].iloc[0]]
        raise InputError(
            f"{path} has patient '{twins.iloc[0]}' (row {twins.index[0]}) and patient '{twins.iloc[1]}' "
            f"(row {twins.index[1]}). Spell them alike if they are one person; otherwise rename one."
        )
    return ids


def one_spelling(column: pd.Series) -> pd.Series:
    """Cells that differ only in letter case, spacing or invisible marks, all in their commonest spelling."""
    column = column.str.normalize("NFC").str.replace(r"\s+", " ", regex=True)
    counts = column.value_counts().sort_index().sort_values(kind="stable")
    spellings = sorted(counts.index, key=lambda spelling: not _INVISIBLE.search(spelling))  # the last one wins
    keys = {spelling: _INVISIBLE.sub("", spelling).strip().casefold() for spelling in spellings}
    chosen = {key: spelling for spelling, key in keys.items()}
    return column.map({spelling: chosen[key] for spelling, key in keys.items()})


def class_names(column: pd.Series, classes: Sequence[str] | None, source: Path) -> pd.Series:
    labels = one_spelling(whole_numbers(column))
    # Among grades, NA is R's word for no grade. Among names, it may be a class.
    blank = labels.str.casefold().isin(_NOT_GIVEN - {"none"}) & ~labels.isin(classes or ())
    if labels[~blank].str.fullmatch(_NUMBER).all():
        labels = labels.where(~blank, "")
        if not classes:
            _refuse_equal_grades(labels[~blank], source)
    return translate(labels, {name: name for name in classes}, source) if classes else labels


def own_scale(labels: pd.Series, classes: Sequence[str] | None, source: Path) -> Scale:
    """The given order; else numbers by size; else the healthy class first, so that disease is the positive."""
    found = [name for name in labels.unique() if name]
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"{source} gives {len(found)} classes ({listing(found, 4)}), above the limit of {MAX_CLASSES}. "
            "Are these really the labels?"
        )
    if classes:
        return Scale.of("", *classes)
    if all(re.fullmatch(_NUMBER, name) for name in found):
        return Scale.of("", *sorted(found, key=float))
    return Scale.of("", *sorted(found, key=_healthy_first), ordered=False)


def _refuse_equal_grades(labels: pd.Series, source: Path) -> None:
    """`01` or `1.000` beside `1`. Codes such as 1.1 and 1.10 may well differ."""
    first: dict[float, str] = {}
    for name in labels.unique():
        if float(name).is_integer() and (twin := first.setdefault(float(name), name)) != name:
            raise InputError(
                f"{source} has the labels '{twin}' and '{name}'. Spell them alike if they are one class; otherwise "
                "list all the classes in data.classes."
            )


def _healthy_first(name: str) -> tuple[bool, bool, str]:
    name = name.casefold()
    return not _HEALTHY.fullmatch(name), not _MAYBE_HEALTHY.fullmatch(name) or bool(_NOT_HEALTHY.match(name)), name
