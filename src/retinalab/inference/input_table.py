"""A table that lists images, perhaps with their eye, disc centre and autofluorescence partner."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from retinalab.data import cells
from retinalab.data.folders import FileTree
from retinalab.data.samples import POINT_COLUMNS, Sources
from retinalab.data.tables import read_table, unguard
from retinalab.errors import listing
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import Geometry

_FILES = ("image", "faf")
_COLUMNS = (*_FILES, "eye", *POINT_COLUMNS)
_EXAMPLES = 4


def listed_sources(path: Path, root: Path, geometry: Geometry) -> Iterator[tuple[Source, str]]:
    """Each row's source, and what is wrong with the row, if anything."""
    usual = cells.WIDEFIELD_HEADINGS if geometry.widefield else cells.HEADINGS
    wanted = {name: usual[name].split(", ") if name in usual else [] for name in _COLUMNS}
    table = read_table(path, {"file": wanted["image"] + wanted["faf"]}, wanted)
    table = table.assign(eye=cells.eyes(table.eye, path), **cells.points(table, path))
    finder = _Finder(root)
    problems = dict.fromkeys(table.index[(table.image == "") & (table.faf == "")], "it names no image")
    for column in _FILES:
        names = cells.whole_numbers(unguard(table[column])).tolist()
        # Each name is looked up once and the column is set whole, since setting one cell may copy all of them.
        found = {name: finder.find(name) for name in set(names)}
        table[column] = [found[name][0] for name in names]
        problems |= {row: found[name][1] for row, name in zip(table.index, names, strict=True) if found[name][1]}
    for source, row in zip(Sources(table, root), table.index, strict=True):
        yield source, f"{path}, row {row}: {problems[row]}." if row in problems else ""


class _Finder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, name: str) -> tuple[str, str]:
        """The file that a cell means and no problem, or else the cell itself and its problem."""
        # Unlike Path.is_file, this takes a name that is too long for a file as simply absent.
        if not name or os.path.isfile(os.path.join(self.root, name)):  # noqa: PTH113, PTH118
            return name, ""
        found = self._tree.resolve(name)
        if len(found) == 1:
            return found[0], ""
        if found:
            some = f"{len(found)} files, such as {listing(found[:_EXAMPLES])}"
            return name, f"'{name}' could be any of {some}; give its folder and extension"
        return name, f"'{name}' is not in {self.root}; name the folder of the images with --root"

    @cached_property
    def _tree(self) -> FileTree:
        """Built only if needed: a table of exact paths may lie in a folder that takes minutes to walk."""
        return FileTree(self.root)
