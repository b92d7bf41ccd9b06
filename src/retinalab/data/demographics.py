"""Finding age and sex among a dataset's own columns."""

from collections.abc import Iterator

import pandas as pd

from retinalab.data.column_values import as_groups, as_text, heading_words

_AGE = (
    "age ages ageyears ageyrs patientage alter edad âge età idade leeftijd wiek возраст yaş ålder alder 年龄 年齢 나이"
)
# With these words, a heading does not give the patient's age at the photograph.
_OTHER_AGES = "onset diagnosis diagnosed dx gestational related death birth retinal predicted gap maternal"
_SEX = "sex gender patientsex male female geschlecht sexe sexo sesso género geslacht płeć пол 性别 性別 성별"
_YEARS_IN = {"m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
_AGE_CELL = r"^[<>≤≥=\s]*(\d+(?:[.,]\d+)?)\s*\+?\s*([^\W\d]*)\.?(?: old)?$"  # 67, 067Y, 90+, 18 months
_OLDEST = 120  # 999 and the like stand for unknown
_SEXES = {
    "female": "female f woman girl w weiblich femme féminin mujer femenino feminino femmina v vrouw ж 女 女性 여",
    "male": "male m man boy männlich h homme masculin hombre masculino maschio 男 男性 남",
    "": "u unk",
}
_SEX_OF_WORD = {word: sex for sex, words in _SEXES.items() for word in words.split()}
_MOST_SEXES = 5


def find_age(given: pd.DataFrame) -> pd.Series | None:
    """Return the ages in years under the dataset's own heading, with NaN where unknown, or None if it has none."""
    for column in age_columns(given):
        text = as_text(column)
        codes, cells = pd.factorize(text)
        number, unit = (part for _, part in pd.Series(cells).str.casefold().str.extract(_AGE_CELL).items())
        named = [word[0] for word in heading_words(column.name) if word in ("months", "weeks", "days")]
        scale = unit.replace("", named[0] if named else "y").str[:1].map(_YEARS_IN).fillna(1)
        years = number.str.replace(",", ".").map(float, na_action="ignore") * scale  # float reads any script's digits
        ages = pd.Series(years.where(years <= _OLDEST).to_numpy(float)[codes], column.index, name=column.name)
        if ages.count() > (text != "").sum() / 2 and ages.nunique() > 2:
            return ages
    return None


def age_columns(given: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the columns that are headed as the patient's age, the plainest heading first. They may hold age bands."""
    return _headed(given, _AGE, _OTHER_AGES)


def find_sex(given: pd.DataFrame) -> pd.Series | None:
    """Return the sexes under the dataset's own heading, empty where unknown, or None if it has none.

    Words become `female` and `male`. Codes such as 0 and 1 stay as they are, as their meaning varies.
    """
    worded = (column for _, column in given.items() if _has_both_words(column))
    for columns in (_headed(given, _SEX), worded):
        for column in columns:
            sexes = sex_words(as_groups(column))
            if 0 < sexes[sexes != ""].nunique() <= _MOST_SEXES:
                return sexes
    return None


def sex_words(cells: pd.Series) -> pd.Series:
    """Return the cells with the words for the sexes as `female` and `male`, and all others unchanged."""
    words = {cell: cell.casefold().rstrip(".") for cell in cells.unique()}
    spanish = "h" in words.values() and "f" not in words.values()  # hombre and mujer
    meanings = _SEX_OF_WORD | ({"m": "female"} if spanish else {})
    return cells.map({cell: meanings.get(word, cell) for cell, word in words.items()})


def _headed(given: pd.DataFrame, wanted: str, unwanted: str = "") -> Iterator[pd.Series]:
    for _, column in sorted(given.items(), key=lambda item: len(heading_words(item[0]))):
        words = set(heading_words(column.name))
        if words & set(wanted.split()) and not words & set(unwanted.split()):
            yield column


def _has_both_words(column: pd.Series) -> bool:
    cells = column.dropna().unique()
    return len(cells) < 20 and {"female", "male"} <= {str(cell).strip().casefold() for cell in cells}
