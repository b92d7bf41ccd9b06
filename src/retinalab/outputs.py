"""Output files that replace only retinalab's own earlier output, and only while it is unchanged.

Each folder that gets output has a hidden record with the name and SHA-256 digest of what was written there. The
outputs themselves stay plain files. The record is append-only, so that commands can share a folder and
an interrupted command leaves it valid.
"""

import hashlib
import os
import tempfile
import threading
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from retinalab.errors import InputError, listing
from retinalab.files import atomic

RECORD = ".retinalab-outputs"


class Outputs:
    """Checks and writes the output files of one command. Threads may share it.

    Args:
        option: The option by which the user sends the output elsewhere, for messages.
    """

    def __init__(self, option: str = "--out") -> None:
        self.option = option
        self._records: dict[Path, set[str]] = {}
        self._lock = threading.Lock()

    def check(self, paths: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
        """Check that the outputs can be written, before any work is done.

        Args:
            paths: Every file that may be written.
            inputs: The files that the command reads.

        Raises:
            InputError: If a path is an input, holds anything but our unchanged output, or cannot be written.
        """
        paths = list(paths)
        existing = [path for path in paths if os.path.lexists(path)]
        taken = {_identity(path) for path in existing} - {None}
        for path in inputs if taken else ():
            if _identity(path) in taken:
                raise InputError(f"The output would replace the input {path}. Send it elsewhere.")
        if lost := [path for path in existing if not self._is_replaceable(path)]:
            raise InputError(
                "The output would replace what retinalab has no record of writing, or what was changed since: "
                f"{listing(lost)}. Move or delete that first, or choose another {self.option}."
            )
        _check_writable({path.parent for path in paths})

    def wrote(self, path: Path) -> bool:
        """Return whether `path` is an earlier output that has not changed since."""
        record = self._record(path.parent)
        return bool(record) and path.is_file() and _entry(path.name, path) in record

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Yield a scratch path, which is recorded and takes the place of `path` if the block succeeds.

        Raises:
            InputError: If `path` was changed during the work. The new output is then kept under another name.
        """
        with atomic(path) as scratch:
            yield scratch
            if not self._is_replaceable(path):
                self._records.pop(path.parent, None)  # another command may have written it meanwhile
            if not self._is_replaceable(path):
                aside = scratch.rename(path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:8]}"))
                raise InputError(f"{path} was changed during the work, so it was kept. The new output is {aside}.")
            self._add(path.parent, _entry(path.name, scratch))

    def _is_replaceable(self, path: Path) -> bool:
        # An empty file, such as mktemp makes, holds nothing to lose.
        return not os.path.lexists(path) or (path.is_file() and not path.stat().st_size) or self.wrote(path)

    def _record(self, folder: Path) -> set[str]:
        with self._lock:
            if folder not in self._records:
                file = folder / RECORD
                text = file.read_text("ascii", errors="replace") if file.is_file() else ""
                self._records[folder] = set(text.splitlines())
            return self._records[folder]

    def _add(self, folder: Path, entry: str) -> None:
        record = self._record(folder)
        if entry not in record:
            with self._lock, (folder / RECORD).open("a", encoding="ascii") as file:
                file.write(f"\n{entry}")  # the line break comes first, in case a full disk cut the last line short
                record.add(entry)


def _entry(name: str, content: Path) -> str:
    """Return a file's line in the record. The name is normalised, as file systems differ in case and Unicode form."""
    with content.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{digest} {quote(os.fsencode(unicodedata.normalize('NFC', name).casefold()))}"


def _identity(path: Path) -> tuple[int, int] | Path | None:
    """Return what all paths to a file share, or None if it does not exist."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    # Some network and cloud drives on Windows give every file the inode 0.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _check_writable(folders: Iterable[Path]) -> None:
    tried: set[Path] = set()
    for folder in folders:
        nearest = folder.absolute()
        while nearest not in tried and not nearest.exists() and nearest != nearest.parent:
            nearest = nearest.parent
        if nearest in tried:
            continue
        tried.add(nearest)
        try:
            tempfile.TemporaryFile(dir=nearest).close()
            if (nearest / RECORD).exists():
                (nearest / RECORD).open("a").close()
        except OSError as error:
            raise InputError(f"Nothing can be written in {folder}: {error.strerror}.") from error
