"""From what a user names, which is files, folders and tables, to the eyes to look at."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from retinalab.data.folders import IMAGE, FileTree
from retinalab.errors import InputError
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import Geometry

TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx")

Named = str | Path | Source


@dataclass(frozen=True)
class Item:
    source: Source
    problem: str = ""  # what is known to be wrong before any file is opened


def gather(
    inputs: Iterable[Named], geometry: Geometry, root: Path | None = None, skip: Path | None = None
) -> list[Item]:
    """In the order given. `root` holds a table's images, and `skip` is a subfolder that holds our own output."""
    return [item for named in inputs for item in _items(named, geometry, root, skip)]


def as_source(named: Named, geometry: Geometry) -> Source:
    """A file on its own is the colour image, unless the model takes autofluorescence only."""
    if isinstance(named, Source):
        image, faf = (Path(path) if path else None for path in (named.image, named.faf))
        if named.eye not in (None, "left", "right"):
            raise InputError(f"The eye is 'left' or 'right', not {named.eye!r}.")
        return Source(image, faf, named.eye, named.disc, named.faf_disc)
    path = Path(named).expanduser()
    return Source(None, path) if geometry.widefield and geometry.widefield.modalities == "faf" else Source(path)


def _items(named: Named, geometry: Geometry, root: Path | None, skip: Path | None) -> Iterator[Item]:
    path = None if isinstance(named, Source) else Path(named).expanduser()
    if path and path.is_dir():
        yield from (Item(as_source(image, geometry)) for image in _images_below(path, skip))
    elif path and path.suffix.lower() in TABLE_SUFFIXES:
        from retinalab.inference.input_table import listed_sources  # brings in scipy

        yield from (Item(*row) for row in listed_sources(path, root or path.parent, geometry))
    else:
        yield Item(as_source(named, geometry))


def _images_below(folder: Path, skip: Path | None) -> list[Path]:
    names = FileTree(folder).find(f"[^/]*{IMAGE}")
    if skip and folder.resolve() in skip.resolve().parents:
        ours = skip.resolve().relative_to(folder.resolve())
        names = [name for name in names if not Path(name).is_relative_to(ours)]
    if not names:
        raise InputError(f"{folder} holds no JPEG, PNG, TIFF, BMP or DICOM image.")
    return [folder / name for name in names]
