"""Output paths that are unique to each image and never overwrite a run's results."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from retinalab.data.folders import relative_ids
from retinalab.errors import InputError
from retinalab.imaging.source import Source
from retinalab.outputs import Outputs

_RUN_TABLES = ("predictions.csv", "val_predictions.csv", "splits.csv", "history.csv")


def picture_paths(
    sources: Sequence[Source], folder: Path, kinds: Sequence[str], outputs: Outputs | None = None
) -> list[dict[str, Path]]:
    """Return each source's NAME.KIND.png paths by kind. Images from different folders get separate subfolders.

    Raises:
        InputError: If `outputs` refuses any of these paths.
    """
    files = [source.files[0] if source.files else Path("unnamed") for source in sources]
    taken: set[str] = set()
    copies: Counter[str] = Counter()
    paths = []
    for name in relative_ids([Path(os.path.abspath(file)).as_posix() for file in files]):  # noqa: PTH100
        free = name
        while free.casefold() in taken:  # some file systems ignore letter case
            copies[name] += 1
            free = f"{name}-{copies[name] + 1}"
        taken.add(free.casefold())
        paths.append({kind: folder / f"{free}.{kind}.png" for kind in kinds})
    inputs = (file for source in sources for file in source.files)
    (outputs or Outputs()).check((path for named in paths for path in named.values()), inputs)
    return paths


def check_name(path: Path, *suffixes: str) -> None:
    """Refuse an output that is a folder, has none of these suffixes, or has the name of a run's own table."""
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise InputError(f"The output must be a file whose name ends in {' or '.join(suffixes)}, which {path} is not.")
    if path.name.lower() in _RUN_TABLES and any((path.parent / name).exists() for name in ("run.json", "model.json")):
        raise InputError(f"{path} is one of a run's own results. Choose another --out.")
