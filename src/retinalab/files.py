"""Files that appear whole or not at all, and the plain values that go in them."""

import errno
import filecmp
import json
import math
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path, PurePath
from typing import Any

CONF = Path(str(resources.files("retinalab.conf")))  # the package's own YAML files
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0)


def default_cache_dir() -> Path:
    """Return the cache that is used unless `cache_dir` names another."""
    return Path(os.environ.get("RETINALAB_CACHE", "~/.cache/retinalab")).expanduser()


def relative_path(path: str | PurePath, start: str | PurePath) -> str:
    """Return the way from the folder `start` to `path`, with forward slashes. On another drive, it is `path` itself."""
    with suppress(ValueError):
        path = os.path.relpath(path, start)
    return os.fspath(path).replace(os.path.sep, "/")


def common_folder(folders: Sequence[str | PurePath]) -> str:
    """Return the deepest folder that holds all these absolute ones, or those of them that are on the first's drive."""
    drives = [os.path.splitdrive(folder)[0].lower() for folder in folders]
    return os.path.commonpath([folder for folder, drive in zip(folders, drives, strict=True) if drive == drives[0]])


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Name `place` if the block runs out of room. A failed write names no file, or else a scratch one."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            error.filename, error.filename2 = str(place), None
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        with writing(path):
            yield scratch
            _replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def _replace(scratch: Path, path: Path) -> None:
    """Move a file into place. Windows refuses that while either file is open, as in a virus scanner or another fold."""
    for pause in _RETRY_SECONDS:
        with suppress(PermissionError):
            scratch.replace(path)
            return
        with suppress(OSError):
            if filecmp.cmp(scratch, path, shallow=False):  # another process wrote the same, and may keep it mapped
                return
        time.sleep(pause)
    raise PermissionError(errno.EACCES, "It cannot be replaced, and may be open in another program", str(path))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        # A path need not be valid UTF-8. JSON reads these escapes back.
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json_text(content))


def json_text(content: Any) -> str:
    return json.dumps(plain(content), indent=2, ensure_ascii=False) + "\n"


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def plain(value: Any) -> Any:
    """Return `value` in JSON's own types; numbers that are not finite become None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def flattened(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under the dotted names that users type."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat
