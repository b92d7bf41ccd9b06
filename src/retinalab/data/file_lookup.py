"""Finding the files that a table's cells name, without ever taking another file of the same name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from retinalab.data.folders import FileTree, without_suffix
from retinalab.files import relative_path


@dataclass(frozen=True)
class _Match:
    paths: list[str]
    moved_from: str = ""  # leading folders of the cell that are not on this machine
    flattened: bool = False  # none of the cell's folders is on this machine


class FileLookup:
    """Looks up names and paths, with or without their extension and in any letter case."""

    def __init__(self, files: FileTree) -> None:
        self.files = files

    def find(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Return for each name the files that it may mean, relative to the root.

        The names of one column are looked up together, since only the whole column shows whether its files were
        moved from another folder or converted to another format, or whether some are simply absent.
        """
        matches = {name: self._match(name) for name in set(names) if name}
        if not any(match.paths for name, match in matches.items() if name != without_suffix(name)):
            matches = {name: self._match(without_suffix(name)) for name in matches}
        origins = {match.moved_from for match in matches.values() if match.paths}

        def is_sure(match: _Match) -> bool:
            return not match.moved_from or len(origins) == 1 or (match.flattened and "" not in origins)

        return {"": []} | {name: match.paths if is_sure(match) else [] for name, match in matches.items()}

    def namesakes(self, name: str) -> list[str]:
        """Return the files of this name in any folder and image format."""
        return self._by_ending.get(without_suffix(_parts(name)[-1]).casefold(), []) if _parts(name) else []

    def _match(self, name: str) -> _Match:
        text, root = name.replace("\\", "/"), self.files.root
        foreign = bool(re.match(r"/|[A-Za-z]:/|\.\./", text))
        if foreign and os.path.isfile(path := root / text):  # noqa: PTH113 (Path.is_file raises on a long name)
            return _Match([relative_path(path.parent.resolve() / path.name, root.resolve())])
        parts = _parts(text)
        if found := self._by_ending.get((ending := "/".join(parts)).casefold()):
            return _Match([path for path in self._exactly.get(ending.casefold(), []) if _is(path, ending)] or found)
        # A longer path must end in the file's whole path below the root, or it could match another folder's file.
        for start in range(1, len(parts)):
            if found := self._exactly.get((ending := "/".join(parts[start:])).casefold()):
                found = [path for path in found if _is(path, ending)] or found
                if parts[start - 1].casefold() == unicodedata.normalize("NFC", root.name).casefold():
                    return _Match(found)
                if foreign or start < len(parts) - 1:
                    return _Match(found, "/".join(parts[:start]).casefold(), foreign and start == len(parts) - 1)
        return _Match([])

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        return self._index(every_ending=True)

    @cached_property
    def _exactly(self) -> dict[str, list[str]]:
        return self._index(every_ending=False)

    def _index(self, every_ending: bool) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.files.paths:
            parts = unicodedata.normalize("NFC", path).casefold().split("/")
            for start in range(len(parts) if every_ending else 1):
                ending = "/".join(parts[start:])
                for written in {ending, without_suffix(ending)}:
                    index[written].append(path)
        return index


def _parts(name: str) -> list[str]:
    text = unicodedata.normalize("NFC", name).replace("\\", "/")
    return [part for part in text.split("/") if part not in ("", ".", "..")]


def _is(path: str, written: str) -> bool:
    return written in (path, without_suffix(path))
