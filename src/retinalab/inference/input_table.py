"""A table that lists images, perhaps with their eye, disc centre and autofluorescence partner."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd

from retinalab.data import cells
from retinalab.data.folders import FileTree
from retinalab.data.samples import POINT_COLUMNS, Sources
from retinalab.data.tables import read_table, unguard
from retinalab.errors import listing
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import Geometry

_FILES = ("image", "faf")
_COLUMNS = (*_FILES, "eye", *POINT_COLUMNS)


def listed_sources(path: Path, root: Path, geometry: Geometry) -> Iterator[tuple[Source, str]]:
    """Each row's source, and what is wrong with the row, if anything."""
    usual = cells.WIDEFIELD_HEADINGS if geometry.widefield else cells.HEADINGS
    wanted = {name: usual[name].split(", ") if name in usual else [] for name in _COLUMNS}
    table = read_table(path, {"file": wanted["image"] + wanted["faf"]}, wanted)
    table = table.assign(eye=cells.eyes(table.eye, path), **cells.points(table, path))
    finder = _Finder(root)
    problems = pd.Series("", table.index).where((table.image != "") | (table.faf != ""), "it names no image")
    for column in _FILES:
        for row, name in cells.whole_numbers(unguard(table[column])).items():
            found = finder.find(name) if name else [""]
            if len(found) == 1:
                table.loc[row, column] = found[0]
            elif found:
                problems[row] = f"'{name}' could be any of {listing(found)}; give its folder and extension"
            else:
                problems[row] = f"'{name}' is not in {root}; name the folder of the images with --root"
    for source, (row, problem) in zip(Sources(table, root), problems.items(), strict=True):
        yield source, problem and f"{path}, row {row}: {problem}."


class _Finder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, name: str) -> list[str]:
        # Unlike Path.is_file, this takes a name that is too long for a file as simply absent.
        return [name] if os.path.isfile(self.root / name) else self._tree.resolve(name)  # noqa: PTH113

    @cached_property
    def _tree(self) -> FileTree:
        """Built only if needed: a table of exact paths may lie in a folder that takes minutes to walk."""
        return FileTree(self.root)
