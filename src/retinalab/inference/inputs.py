"""From what a user names, which is files, folders and tables, to the eyes to look at."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.data.folders import FileTree
from retinalab.data.tables import python_strings
from retinalab.errors import InputError, listing
from retinalab.imaging.reading import FORMAT_NAMES, dicom_tags, is_image_file
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.source import Source
from retinalab.outputs import Outputs

log = logging.getLogger(__name__)
TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx")
_NAMED = 20  # files that are passed over, in a message

Named = str | Path | Source


@dataclass(frozen=True)
class Item:
    """One eye to look at, which becomes one row of output."""

    source: Source
    problem: str = ""  # what is known to be wrong before any file is opened


def gather(
    inputs: Iterable[Named | Iterable[Named]], geometry: Geometry, root: Path | None = None, skip: Path | None = None
) -> list[Item]:
    """List the eyes that these files, folders, tables and `Source`s name, in the order given.

    A warning counts and names the files of a folder that are passed over.

    Args:
        inputs: What the user named.
        geometry: The model's, which says which files it takes.
        root: The folder of a table's images, by default the table's own.
        skip: The folder for this command's pictures, which is not searched if it lies below an input.
    """
    inputs = list(inputs)
    if any(isinstance(given, pd.DataFrame) for given in inputs):
        raise InputError('Give a DataFrame\'s column of files, as in table["image"], or save the table as CSV.')
    flat = [named for given in inputs for named in ([given] if isinstance(given, Named) else given)]
    return [item for named in flat for item in _items(named, geometry, root, skip)]


def as_source(named: Named, geometry: Geometry) -> Source:
    """Return a checked `Source`. A file on its own takes the first role that the model uses."""
    if not isinstance(named, Source):
        return replace(Source(None), **{geometry.used_roles[0].name: Path(named).expanduser()})  # type: ignore[arg-type]
    if named.eye not in (None, "left", "right"):
        raise InputError(f"The eye is 'left' or 'right', not {named.eye!r}.")
    paths: dict[str, Any] = {role.name: Path(path) if path else None for role, path in named.by_role.items()}
    return replace(named, **paths)


def with_dicom_eye(source: Source) -> Source:
    """Take the eye from the laterality of DICOM files, unless it is given."""
    eyes = set() if source.eye else {dicom_tags(file)[1] for file in source.files} - {""}
    if len(eyes) > 1:
        raise InputError(
            f"By their DICOM laterality, {listing(source.files, separator=' and ')} show different eyes. "
            "Correct the pair, or give the eye."
        )
    return replace(source, eye=eyes.pop()) if eyes else source


def _items(named: Named, geometry: Geometry, root: Path | None, skip: Path | None) -> Iterator[Item]:
    path = None if isinstance(named, Source) else Path(named).expanduser()
    if path and path.is_dir():
        yield from (Item(as_source(image, geometry)) for image in _images_below(path, skip))
    elif path and path.suffix.lower() in TABLE_SUFFIXES:
        from retinalab.inference.input_table import listed_sources  # brings in scipy

        with python_strings():
            rows = list(listed_sources(path, root or path.parent, geometry))
        yield from (Item(*row) for row in rows)
    else:
        yield Item(as_source(named, geometry))


def _images_below(folder: Path, skip: Path | None) -> list[Path]:
    ours = None
    if skip and folder.resolve() in skip.resolve().parents:
        ours = folder / skip.resolve().relative_to(folder.resolve())
    images, passed_over, outputs = [], [], Outputs()
    for path in (folder / name for name in FileTree(folder).paths):
        if not (ours and path.is_relative_to(ours)) and is_image_file(path):
            images.append(path)
        elif not (ours and path.is_relative_to(ours) and outputs.wrote(path)):
            passed_over.append(path.relative_to(folder))
    note = _passed_over(passed_over, folder) if passed_over else ""
    if not images:
        raise InputError(f"{folder} holds no {FORMAT_NAMES} image. {note}".rstrip())
    if note:
        log.warning("%s", note)
    return images


def _passed_over(names: list[Path], folder: Path) -> str:
    kinds = Counter(name.suffix.lower() or "without a suffix" for name in names)
    counts = f" ({listing(f'{count} {kind}' for kind, count in kinds.most_common())})" if len(names) > _NAMED else ""
    return (
        f"Passed over {len(names)} {'file' if len(names) == 1 else 'files'} in {folder}{counts}, as no image of a "
        f"known format or as part of the output folder: {listing(names, _NAMED)}."
    )
