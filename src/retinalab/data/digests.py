"""Content hashes of files, cached so that unchanged files are not read again on every run."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from joblib import Parallel, delayed

from retinalab.errors import InputError
from retinalab.files import read_json, write_json

# A file touched this recently could change again within one tick of the file system's clock.
_SETTLED_NS = 2 * 10**9


def text_digest(text: str) -> str:
    """Return the first 32 hexadecimal digits of a text's SHA-256 hash."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Return the first 32 hexadecimal digits of a file's SHA-256 hash."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def file_digests(root: Path, names: list[str], cache_dir: Path) -> dict[str, str]:
    """Return the digests of files below `root`, by name. They are cached by path, inode, size, mtime and ctime."""
    memory = cache_dir / "digests" / f"{text_digest(str(root))}.json"
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = read_json(memory)
    started, digests, new = time.time_ns(), {}, []
    try:
        for name in names:
            s = os.stat(os.path.join(root, name))  # noqa: PTH116, PTH118 (pathlib takes three times as long)
            stamp = text_digest(f"{name}:{s.st_ino}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}")
            if stamp in known:
                digests[name] = known[stamp]
            else:
                new.append((name, stamp if started - s.st_ctime_ns >= _SETTLED_NS else None))
        found = Parallel(n_jobs=-1, prefer="threads", return_as="generator")(
            delayed(file_digest)(root / name) for name, _ in new
        )
        for (name, settled), digest in zip(new, found, strict=True):
            digests[name] = digest
            if settled:
                known[settled] = digest
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
    if new:
        write_json(memory, known)
    return digests
