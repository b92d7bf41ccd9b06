"""Where output goes. It replaces no input, no table of the user's, no part of the run and no other output."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from retinalab.data.folders import relative_ids
from retinalab.errors import InputError
from retinalab.imaging.capture import Source

_RUN_TABLES = ("predictions.csv", "val_predictions.csv", "splits.csv", "history.csv")


def picture_paths(sources: Sequence[Source], folder: Path, kinds: Sequence[str]) -> list[dict[str, Path]]:
    """For each source, NAME.KIND.png by kind. Images from several folders keep those folders apart."""
    files = [source.files[0] if source.files else Path("unnamed") for source in sources]
    taken: set[str] = set()
    paths = []
    for name in relative_ids([Path(os.path.abspath(file)).as_posix() for file in files]):  # noqa: PTH100
        free, copy = name, 1
        while free.casefold() in taken:  # some file systems ignore letter case
            copy += 1
            free = f"{name}-{copy}"
        taken.add(free.casefold())
        paths.append({kind: folder / f"{free}.{kind}.png" for kind in kinds})
    inputs = [file for source in sources for file in source.files]
    refuse_overwriting([path for named in paths for path in named.values()], inputs)
    check_writable(folder)
    return paths


def check_file(path: Path, suffix: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path before the work, not after it."""
    if path.is_dir() or path.suffix.lower() != suffix:
        raise InputError(f"The output must be a file whose name ends in {suffix}, which {path} is not.")
    if path.name.lower() in _RUN_TABLES and any((path.parent / name).exists() for name in ("run.json", "model.json")):
        raise InputError(f"{path} is one of a run's own results. Choose another --out.")
    refuse_overwriting([path], inputs)
    if suffix == ".csv" and path.is_file() and not _is_earlier_output(path):
        raise InputError(f"{path} is not an earlier table of predictions, and would be lost. Choose another --out.")
    check_writable(path.parent)


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = {_identity(path): path for path in outputs if os.path.exists(path)}  # noqa: PTH110
    for path in inputs if existing else ():
        if os.path.exists(path) and _identity(path) in existing:  # noqa: PTH110
            raise InputError(f"The output would replace the input {path}. Send it elsewhere.")


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Nothing can be written in {folder}: {error.strerror}.") from error


def _is_earlier_output(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline().strip()
    return header.endswith(b",status,reason") or not path.stat().st_size


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to a file, and every spelling of its name."""
    status = path.stat()
    return status.st_dev, status.st_ino
