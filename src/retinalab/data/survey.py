"""Each file's signature and traits. They hold for every recipe, so they are cached by the file's content alone."""

import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import PIL

from retinalab import imaging
from retinalab.data.digests import code_digest, text_digest
from retinalab.data.parallel import on_all_cores
from retinalab.data.samples import Samples
from retinalab.data.store import Store, reserve
from retinalab.errors import InputError
from retinalab.files import read_json, write_json, writing
from retinalab.imaging.capture import Opener, Photograph
from retinalab.imaging.signature import SIDE, lookalikes, signature
from retinalab.imaging.traits import TRAITS, traits

_RECORD = np.dtype([("signature", "i1", SIDE**2), ("traits", TRAITS)])
_MANY = 1500  # small images keep threads waiting for the interpreter's lock; from so many on, processes pay their start


@cache
def imaging_version() -> str:
    """For cache keys: all the code that turns a file into arrays."""
    return f"{code_digest(Path(imaging.__file__).parent, '*.py')}:{cv2.__version__}:{PIL.__version__}"


class Survey:
    def __init__(self, samples: Samples, cache_dir: Path) -> None:
        self._sources, self._files = samples.sources, samples.files
        self._digests = [digest.split("+") for digest in samples.table.digest]  # in the order of a source's files
        self.store = Store(cache_dir / "survey" / text_digest(imaging_version()), (), _RECORD)

    def missing(self) -> set[int]:
        return {row for row, digests in enumerate(self._digests) if self.store.missing(digests)}

    def add(self, row: int, opened: Opener = Photograph) -> None:
        _record(self.store, self._digests[row], self._sources[row].files, opened)

    def fill(self) -> dict[int, str]:
        """Survey all samples. Returns the rows that cannot be read, with the reasons."""
        rows = sorted(self.missing())
        reserve({self.store: len(rows)})
        jobs = [(self.store, self._digests[row], self._sources[row].files) for row in rows]
        problems = list(on_all_cores(_problem, jobs, "Reading", processes=len(jobs) > _MANY))
        return {row: problem for row, problem in zip(rows, problems, strict=True) if problem}

    def traits(self) -> np.ndarray:
        """The `TRAITS` of each of `Samples.files`."""
        return np.fromiter((self.store.read(digest)["traits"] for digest in self._files.digest), TRAITS)

    def signatures(self, rows: Iterable[int]) -> np.ndarray:
        """(rows, SIDE * SIDE), of each sample's first file."""
        return self._mapped([self._digests[row][0] for row in rows])

    def lookalikes(self) -> np.ndarray:
        """(pairs, 2): samples that show the same eye, in any of their files."""
        digests = self._files.digest.tolist()
        memory = self.store.folder / f"{text_digest(''.join(digests))}.json"
        try:
            pairs = np.array(read_json(memory), np.int64).reshape(-1, 2)
        except (OSError, ValueError):
            write_json(memory, pairs := lookalikes(self._mapped(digests)))
        return self._files.row.to_numpy()[pairs]

    def _mapped(self, digests: list[str]) -> np.ndarray:
        """Signatures, mapped from a nameless file like the rest of the cache."""
        with writing(self.store.folder), tempfile.TemporaryFile(dir=self.store.folder.parent) as file:
            file.write(bytes(SIDE**2))  # an empty file cannot be mapped
            file.writelines(self.store.read(digest)["signature"].tobytes() for digest in digests)
            file.flush()
            return np.memmap(file, np.int8, "r", shape=(len(digests) + 1, SIDE**2))[1:]


def _record(store: Store, digests: list[str], files: Sequence[Path], opened: Opener = Photograph) -> None:
    for digest, path in zip(digests, files, strict=True):
        if not store.has(digest):
            photograph = opened(path)
            store.write(digest, np.array((signature(photograph), traits(photograph)), _RECORD))


def _problem(store: Store, digests: list[str], files: Sequence[Path]) -> str | None:
    try:
        _record(store, digests, files)
    except InputError as error:
        return str(error)
    return None
