"""Parsing the cells of a label table: grades, eyes, splits, disc centres and missing values."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from retinalab.data.tables import numbers
from retinalab.errors import InputError, listing
from retinalab.imaging.source import ROLES
from retinalab.imaging.widefield import COLUMN_HEADINGS
from retinalab.targets.label_scheme import LabelScheme

# Letter case, spaces and punctuation are ignored. The first heading that the table has is used.
HEADINGS = {
    "image": "image, image path, image file, image name, filename, file path, file, path, image id, img, photo, "
    "id code",
    "label": "label, class, diagnosis, grade, dr grade, level, target, category, disease, labels, glaucoma",
    "patient": "patient id, subject id, participant id, person id, pid, mrn, patient number, patient no, pat id, "
    "pt id, patient code, patient mrn, patient nr, patient, subject, participant, person, patient name",
    "eye": "eye, laterality, side, left/right",
    "split": "split, set, subset, partition",
    "mask": "mask, mask path, mask file, segmentation, annotation",
    "disc_x": "disc x",
    "disc_y": "disc y",
}
WIDEFIELD_HEADINGS = HEADINGS | COLUMN_HEADINGS
EYE_NAMES = {
    **dict.fromkeys(["left", "l", "os", "le", "left eye", "oi", "og", "oe", "links", "lt", "左", "左眼"], "left"),
    **dict.fromkeys(["right", "r", "od", "re", "right eye", "rechts", "rt", "右", "右眼"], "right"),
}
ROLE_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}
_ROLE = rf"(?<![a-z])({'|'.join(ROLE_NAMES)})(?:set|data)?(?![a-z])"
# These count only as a whole cell or folder name, since they are also words in the names of classes.
_OTHER_ROLE_NAMES = {
    **dict.fromkeys(["trainval", "development", "apprentissage", "entraînement", "entrenamiento", "treino"], "train"),
    **dict.fromkeys(["tune", "tuning", "eval", "evaluation", "validación", "validacion", "验证集"], "val"),
    **dict.fromkeys(["held-out", "hold-out", "prueba", "teste", "测试集"], "test"),
    "训练集": "train",
}
DATE = r"\d{1,4}[./ -](?:\d{1,2}|[^\W\d]{3,9})[./ -]\d{1,4}(?:[ T]\d.*)?"
_NOT_GIVEN = {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "unknown", "missing", "-", "--", ".", "?"}
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")  # they come with pasted text


def whole_numbers(column: pd.Series) -> pd.Series:
    """Rewrite `1.0` as `1`. Spreadsheets and pandas write integers as floats in a column with an empty cell."""
    return column.str.replace(r"^(-?\d+)[.,]0{1,2}$", r"\1", regex=True)


def is_missing(column: pd.Series) -> pd.Series:
    """Return whether each cell is empty or says that there is no value, as `N/A` and `?` do."""
    return column.str.casefold().isin(_NOT_GIVEN)


def meanings_of(column: pd.Series, meanings: Mapping[str, str]) -> pd.Series:
    """Return each cell's meaning, whatever its letter case: empty for a missing value, and NaN for an unknown one."""
    known = dict.fromkeys(_NOT_GIVEN, "") | {_word(word): meaning for word, meaning in meanings.items()}
    column = whole_numbers(column.str.normalize("NFKC"))
    return column.map({cell: known.get(_word(cell)) for cell in column.unique()})


def translate(column: pd.Series, meanings: Mapping[str, str], path: Path) -> pd.Series:
    """Return each cell's meaning as `meanings_of` does, but refuse an unknown value with its row."""
    values = meanings_of(column, meanings)
    if len(bad := column[values.isna()]):
        raise InputError(
            f"{path}, row {bad.index[0]}: {column.name} is '{bad.iloc[0]}'. Expected one of: {listing(meanings, 20)}."
        )
    return values


def graded(column: pd.Series, scheme: LabelScheme, path: Path, ungradable: Sequence[int] = ()) -> pd.Series:
    """Convert a column of the scheme's levels to class names. The `ungradable` levels become empty."""
    meanings = scheme.class_of_level | dict.fromkeys(ungradable, "")
    return translate(column, {str(level): name for level, name in meanings.items()}, path)


def eyes(column: pd.Series, path: Path) -> pd.Series:
    """Return `left`, `right` or an empty text for each cell."""
    return translate(eye_words(column), EYE_NAMES, path)


def eye_words(column: pd.Series) -> pd.Series:
    """Return the cells with `left_eye` written as `left eye`, and `O.D.` as `OD`."""
    return column.str.replace(r"(?i)[\s_-]*eye$", " eye", regex=True).str.replace(r"(?i)^o\. ?", "O", regex=True)


def roles(column: pd.Series) -> pd.Series:
    """Return the part of a split that each text names, such as `test` for "External test set", or else NaN."""
    named = {text: {ROLE_NAMES[word] for word in re.findall(_ROLE, text.casefold())} for text in column.unique()}
    return column.map(
        {
            text: min(found) if len(found) == 1 else _OTHER_ROLE_NAMES.get(text.casefold())
            for text, found in named.items()
        }
    )


def points(table: pd.DataFrame, path: Path) -> dict[str, pd.Series]:
    """Return the table's disc centre columns as numbers, by column name."""
    found: dict[str, pd.Series] = {}
    for x, y in (role.disc_columns for role in ROLES):
        if x in table:
            found |= {name: numbers(table[name], path) for name in (x, y)}
            if (half := found[x].isna() != found[y].isna()).any():
                raise InputError(
                    f"{path}, row {half.idxmax()} has only one of {x} and {y}. Give both, or neither to have the disc "
                    "located."
                )
    return found


def one_spelling(column: pd.Series) -> pd.Series:
    """Give cells that differ only in letter case, spacing or invisible characters their commonest spelling."""
    column = column.str.normalize("NFC").str.replace(r"\s+", " ", regex=True)
    counts = column.value_counts().sort_index().sort_values(kind="stable")
    spellings = sorted(counts.index, key=lambda spelling: not _INVISIBLE.search(spelling))  # the last one wins
    keys = {spelling: spelling_key(spelling) for spelling in spellings}
    chosen = {key: spelling for spelling, key in keys.items()}
    return column.map({spelling: chosen[key] for spelling, key in keys.items()})


def spelling_key(text: str) -> str:
    """Return a key that ignores letter case, character width, spacing and invisible characters."""
    return " ".join(normalize("NFKC", _INVISIBLE.sub("", text)).casefold().split())


def _word(text: str) -> str:
    return spelling_key(text).rstrip(".")
