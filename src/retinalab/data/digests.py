"""Files named by their content, without reading unchanged ones again on every run."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from retinalab.errors import InputError
from retinalab.files import read_json, write_json

# A file touched this recently could change again within one tick of the file system's clock.
_SETTLED_NS = 2 * 10**9


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def code_digest(package: Path, *patterns: str) -> str:
    """For cache keys, so that an upgrade never serves what older code made."""
    return text_digest(
        ":".join(map(file_digest, sorted(path for pattern in patterns for path in package.glob(pattern))))
    )


def file_digests(root: Path, names: list[str], cache_dir: Path) -> dict[str, str]:
    """Each file's digest. The cache remembers them by path, inode, size and both change times."""
    paths, memory = [root / name for name in names], cache_dir / "digests" / f"{text_digest(str(root))}.json"
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = read_json(memory)
    started = time.time_ns()
    try:
        stats = [path.stat() for path in paths]
        stamps = [
            text_digest(f"{path}:{s.st_ino}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}")
            for path, s in zip(paths, stats, strict=True)
        ]
        new = {stamp: path for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}
        with ThreadPoolExecutor() as pool:
            digests = known | dict(zip(new, pool.map(file_digest, new.values()), strict=True))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
    if new:
        recent = {stamp for stamp, s in zip(stamps, stats, strict=True) if started - s.st_ctime_ns < _SETTLED_NS}
        write_json(memory, {stamp: digest for stamp, digest in digests.items() if stamp not in recent})
    return {name: digests[stamp] for name, stamp in zip(names, stamps, strict=True)}
