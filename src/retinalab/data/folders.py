"""Finding a dataset's files, whatever their letter case and however far below `data.root` they lie."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from retinalab.errors import InputError, listing
from retinalab.imaging.reading import IMAGE_SUFFIXES

IMAGE = "(?:" + "|".join(re.escape(suffix) for suffix in sorted(IMAGE_SUFFIXES)) + ")"


class FileTree:
    """Every file below `root`, as relative paths with forward slashes."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def paths(self) -> list[str]:
        return sorted(_walk(self.root))

    def matches(self, pattern: str) -> list[re.Match[str]]:
        """Match a regular expression against the last components of each path. The path is `match.string`."""
        search = re.compile(f"(?:^|/)(?:{pattern})$", re.IGNORECASE).search
        return [match for path in self.paths if (match := search(path))]

    def find(self, pattern: str) -> list[str]:
        """Return the paths whose last components match a regular expression, ignoring case."""
        return [match.string for match in self.matches(pattern)]

    def one(self, pattern: str) -> str | None:
        """Return the only matching path, or None. Raise an InputError if several match."""
        found = self.find(pattern)
        if len(found) > 1:
            raise self.several(found)
        return found[0] if found else None

    def by_name(self, pattern: str) -> dict[str, str]:
        """Return the matching paths by `name_key`. Raise an InputError if two have the same key."""
        named: dict[str, str] = {}
        for path in self.find(pattern):
            if (first := named.setdefault(name_key(path), path)) != path:
                raise self.several([first, path])
        return named

    def several(self, paths: Iterable[str]) -> InputError:
        """Return the error for a root that holds several copies of one file."""
        return InputError(
            f"{self.root} holds more than one copy of the same file: {listing(paths)}. "
            "Point data.root at the folder of one copy."
        )


def name_key(path: str) -> str:
    """Return a file's name in lower case, without its folders and image extension."""
    return without_suffix(path.replace("\\", "/").rpartition("/")[2]).casefold()


def below(path: str) -> str:
    """Return a regular expression for the folder that holds `path`, to find the files beside it."""
    return "^" + re.escape(path[: path.rfind("/") + 1])


def relative_ids(paths: list[str]) -> list[str]:
    """Return the paths relative to their common folder, without the extension unless it is needed to be unique.

    The paths have forward slashes. Where they lie on several drives, a drive's letter becomes the first folder.
    """
    parts = [re.sub("^([A-Za-z]):/", r"\1/", path).lstrip("/").split("/") for path in paths]
    levels = zip(*(each[:-1] for each in parts), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    names = [unicodedata.normalize("NFC", "/".join(each[shared:])) for each in parts]
    uses = Counter(stems := [without_suffix(name) for name in names])
    return [stem if uses[stem] == 1 else name for name, stem in zip(names, stems, strict=True)]


def refuse_garbled(paths: Iterable[str], root: Path) -> None:
    """Raise an InputError for paths that are not valid UTF-8, as those from a Windows archive may be."""
    if garbled := [ascii(path) for path in paths if re.search("[\ud800-\udfff]", path)]:
        raise InputError(
            f"{root} has files or folders whose names are not UTF-8: {listing(garbled, 4)}. Rename them, or unpack "
            "their archive again with its encoding."
        )


def without_suffix(path: str) -> str:
    """Return a path without its extension, if that is an image's."""
    stem, dot, suffix = path.rpartition(".")
    return stem if dot + suffix.lower() in IMAGE_SUFFIXES else path


def _walk(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        above = {here.resolve(), *(parent.resolve() for parent in here.parents)}
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name != "__MACOSX" and (here / name).resolve() not in above
        ]
        prefix = "" if here == root else here.relative_to(root).as_posix() + "/"
        yield from (prefix + name for name in names if not name.startswith((".", "~$")))
