"""Tables with a row per patient, and a column for each eye's image."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from retinalab.data.label_parsing import EYE_NAMES, is_missing
from retinalab.data.tables import MissingColumn, find_column, plain_heading

_WORDS = "|".join(sorted({*EYE_NAMES} - {"left eye", "right eye"}, key=len, reverse=True))
_EYE_WORD = re.compile(rf"(?<![a-z])({_WORDS})(?:[\s_-]*eye)?(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Place:
    """The index of one of the images that a table's row names. It reads as `3 (Left-Fundus)` in messages."""

    row: int
    heading: str

    def __str__(self) -> str:
        return f"{self.row} ({self.heading})"


@dataclass(frozen=True)
class Stacked:
    """A table of that kind with a row per image.

    Attributes:
        sheet: Its columns, indexed by `Place`. Two that differ only in the eye, as `DR left` and `DR right` do, are
            one, `DR`.
        image: The heading of the images, if the user named their columns.
        eye: The heading of the eyes.
        per_eye: The headings that had a column for each eye.
    """

    sheet: pd.DataFrame
    image: str | None
    eye: str
    per_eye: list[str]

    @property
    def rows(self) -> pd.Series:
        """The number of each image's row in the file."""
        return pd.Series([place.row for place in self.sheet.index], self.sheet.index)


def stack_images(
    sheet: pd.DataFrame, path: Path, named: Sequence[str], names_files: Callable[[pd.Series], bool]
) -> Stacked | None:
    """Return a table with a row per image, or None if it has one already. A missing eye gets no row.

    Args:
        sheet: The whole table, as `read_sheet` gives it.
        path: Its file.
        named: The image columns, if the user listed them. By default they are a left and a right column of files,
            in a table where no other column names files.
        names_files: Tells whether a column names files.
    """
    images = [_named_column(sheet, heading, path) for heading in named]
    pairs = _pairs([heading for heading in sheet.columns.drop_duplicates(keep=False) if heading not in images])
    paired = [heading for sides in pairs.values() for heading in sides.values()]
    shared = sheet.drop(columns=[*images, *paired])
    if images:
        parts = {heading: _side_and_stem(heading)[0] for heading in images}
    else:
        files = [sides for sides in pairs.values() if _are_files([sheet[name] for name in sides.values()], names_files)]
        if not files or any(names_files(column) for _, column in shared.items()):
            return None
        parts = {heading: side for side, heading in files[0].items()}
    if not all(parts.values()):  # the columns of each eye cannot be given to an image of neither
        pairs, shared = {}, sheet.drop(columns=images)
    stems = {_unused(stem, shared): sides for stem, sides in pairs.items()}
    image, eye = (_unused(name, [*shared, *stems]) for name in ("image", "eye"))
    stacked = []
    for heading, side in parts.items():
        own = pd.DataFrame({stem: sheet[sides[side]] for stem, sides in stems.items()}, sheet.index)
        own = own.assign(**{image: sheet[heading]} if images else {})
        is_filled = ~own.apply(is_missing).all(axis=1)
        part = pd.concat([shared, own.assign(**{eye: side})], axis=1).assign(_filled=is_filled)
        stacked.append(part.set_axis([Place(row, heading) for row in sheet.index]))
    table = pd.concat(stacked).sort_index(key=lambda places: places.map(lambda place: place.row), kind="stable")
    filled, rows = table.pop("_filled"), pd.Index([place.row for place in table.index])
    # A row with no image at all stays, so that it is counted.
    kept = filled | (~filled.groupby(rows.to_numpy()).transform("any") & ~rows.duplicated())
    return Stacked(table[kept], image if images else None, eye, list(stems))


def without_eyes(headings: Sequence[str]) -> list[str]:
    """Return the headings with each pair for the two eyes as the one heading that `stack_images` gives it."""
    stems = {heading: stem for stem, sides in _pairs(headings).items() for heading in sides.values()}
    return list(dict.fromkeys(stems.get(heading, heading) for heading in headings))


def _are_files(pair: list[pd.Series], names_files: Callable[[pd.Series], bool]) -> bool:
    """Return whether the two eyes' columns name files. In a short table, one eye may be missing in every row."""
    filled = [column for column in pair if not is_missing(column).all()]
    return bool(filled) and all(map(names_files, filled))


def _named_column(sheet: pd.DataFrame, heading: str, path: Path) -> str:
    if (column := find_column(sheet, [heading], path)) is None:
        raise MissingColumn(path, "image", [heading], list(filter(None, sheet)))
    return str(column.name)


def _side_and_stem(heading: str) -> tuple[str, str]:
    """Return the eye that a heading names, or an empty text, and the heading without it."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "\0", heading)
    if len(found := list(_EYE_WORD.finditer(spaced))) != 1:
        return "", heading
    ends = (spaced[: found[0].start()].rstrip("\0 _-.:(["), spaced[found[0].end() :].lstrip("\0 _-.:)]"))
    return EYE_NAMES[found[0][1].casefold()], " ".join(filter(None, ends)).replace("\0", "") or "image"


def _pairs(headings: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the headings that differ only in the eye, by what they share and then by the eye."""
    found: dict[str, tuple[str, dict[str, str]]] = {}
    for heading in headings:
        side, stem = _side_and_stem(heading)
        if side:
            found.setdefault(plain_heading(stem), (stem, {}))[1].setdefault(side, heading)
    return {stem: sides for stem, sides in found.values() if len(sides) == 2}


def _unused(heading: str, taken: Sequence[str] | pd.DataFrame) -> str:
    """Return a heading for a new column that no other has."""
    return _unused(f"{heading} by eye", taken) if plain_heading(heading) in map(plain_heading, taken) else heading
