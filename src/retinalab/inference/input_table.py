"""A table that lists images, perhaps with their eye, disc centre and autofluorescence partner."""

import os
from collections.abc import Iterator
from pathlib import Path

from retinalab.data import label_parsing
from retinalab.data.file_lookup import FileLookup
from retinalab.data.folders import FileTree
from retinalab.data.sample_table import IMAGE_COLUMNS, POINT_COLUMNS, Sources, first_file
from retinalab.data.tables import read_table, unguard
from retinalab.errors import listing
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.source import Source

_COLUMNS = (*IMAGE_COLUMNS, "eye", *POINT_COLUMNS)
_EXAMPLES = 4


def listed_sources(path: Path, root: Path, geometry: Geometry) -> Iterator[tuple[Source, str]]:
    """Yield each row's source, and what is wrong with the row, if anything."""
    usual = label_parsing.WIDEFIELD_HEADINGS if geometry.widefield else label_parsing.HEADINGS
    wanted = {name: usual[name].split(", ") if name in usual else [] for name in _COLUMNS}
    table = read_table(path, {"file": [heading for name in IMAGE_COLUMNS for heading in wanted[name]]}, wanted)
    table = table.assign(eye=label_parsing.eyes(table.eye, path), **label_parsing.points(table, path))
    lookup = FileLookup(FileTree(root))
    problems = dict.fromkeys(table.index[first_file(table) == ""], "it names no image")
    for column in IMAGE_COLUMNS:
        names = label_parsing.whole_numbers(unguard(table[column])).tolist()
        found = _find(set(names) - {""}, lookup) | {"": [""]}
        # The column is set whole, since setting one cell may copy all of them.
        table[column] = [found[name][0] if len(found[name]) == 1 else name for name in names]
        rows = zip(table.index, names, strict=True)
        problems |= {row: _problem(name, found[name], lookup) for row, name in rows if len(found[name]) != 1}
    for source, row in zip(Sources(table, root), table.index, strict=True):
        yield source, f"{path}, row {row}: {problems[row]}." if row in problems else ""


def _find(names: set[str], lookup: FileLookup) -> dict[str, list[str]]:
    """Return each name's files. Exact paths need no search, which in a large folder takes minutes."""
    # Unlike Path.is_file, this takes a name that is too long for a file as simply absent.
    exact = {name: [name] for name in names if os.path.isfile(os.path.join(lookup.files.root, name))}  # noqa: PTH113, PTH118
    return exact if len(exact) == len(names) else lookup.find(names) | exact


def _problem(name: str, found: list[str], lookup: FileLookup) -> str:
    if found:
        some = f"{len(found)} files, such as {listing(found[:_EXAMPLES])}"
        return f"'{name}' could be any of {some}; give its folder and extension"
    other = "".join(f", which has only {path}" for path in lookup.namesakes(name)[:1])
    return f"'{name}' is not in {lookup.files.root}{other}; name the folder of the images with --root"
