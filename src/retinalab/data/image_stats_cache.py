"""A cache of each file's signature and image statistics, keyed by content alone since no recipe changes them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from retinalab.data.cache_folders import cache_folder
from retinalab.data.digests import text_digest
from retinalab.data.parallel import on_all_cores
from retinalab.data.sample_table import SampleTable
from retinalab.data.store import Store, reserve
from retinalab.errors import InputError
from retinalab.files import read_json, write_json, writing
from retinalab.imaging.capture import Opener, Photograph
from retinalab.imaging.format_1_signature import SIDE, format_1_signature
from retinalab.imaging.image_stats import IMAGE_STATS, image_stats
from retinalab.imaging.near_duplicates import near_duplicates
from retinalab.imaging.signature import SIGNATURE, signature

_RECORD = np.dtype([("signature", SIGNATURE), ("format_1_signature", "i1", SIDE**2), ("image_stats", IMAGE_STATS)])
_MANY = 1500  # threads contend for the GIL on small images; above this count, processes repay their start-up cost


class ImageStatsCache:
    """The cached statistics and signatures of a table's files."""

    def __init__(self, samples: SampleTable, cache_dir: Path) -> None:
        self._sources, self._files = samples.sources, samples.files
        self._digests = [digest.split("+") for digest in samples.table.digest]  # in the order of a source's files
        self.store = Store(cache_folder(cache_dir, "survey"), (), _RECORD)

    def missing(self) -> set[int]:
        """Return the rows that have a file without an entry."""
        return {row for row, digests in enumerate(self._digests) if self.store.missing(digests)}

    def add(self, row: int, opened: Opener = Photograph) -> None:
        """Compute the entries of one row's files."""
        _record(self.store, self._digests[row], self._sources[row].files, opened)

    def fill(self) -> dict[int, str]:
        """Compute all missing entries, and return the rows that cannot be read, with the reasons."""
        rows = sorted(self.missing())
        reserve({self.store: len(rows)})
        jobs = [(self.store, self._digests[row], self._sources[row].files) for row in rows]
        problems = list(on_all_cores(_problem, jobs, "Reading", processes=len(jobs) > _MANY))
        return {row: problem for row, problem in zip(rows, problems, strict=True) if problem}

    def image_stats(self) -> np.ndarray:
        """Return the `IMAGE_STATS` of each of `SampleTable.files`."""
        return np.fromiter((self.store.read(digest)["image_stats"] for digest in self._files.digest), IMAGE_STATS)

    def signatures(self) -> np.ndarray:
        """Return the `SIGNATURE` record of each sample's first file."""
        return self._mapped("signature", [digests[0] for digests in self._digests])

    def format_1_signatures(self) -> np.ndarray:
        """Return (samples, SIDE * SIDE) int8, to compare each sample's first file with a run of format 1."""
        return self._mapped("format_1_signature", [digests[0] for digests in self._digests])

    def near_duplicates(self) -> np.ndarray:
        """Return (pairs, 2): the rows of samples that are near duplicates in any of their files. It is cached."""
        digests = self._files.digest.tolist()
        memory = self.store.folder / f"{text_digest(''.join(digests))}.json"
        try:
            pairs = np.array(read_json(memory), np.int64).reshape(-1, 2)
        except OSError, ValueError:
            write_json(memory, pairs := near_duplicates(self._mapped("signature", digests)))
        return self._files.row.to_numpy()[pairs]

    def _mapped(self, field: str, digests: list[str]) -> np.ndarray:
        """Return one field of these files' records, memory-mapped from a temporary file."""
        dtype = _RECORD[field]
        with writing(self.store.folder), tempfile.TemporaryFile(dir=self.store.folder.parent) as file:
            file.write(bytes(dtype.itemsize))  # an empty file cannot be mapped
            file.writelines(self.store.read(digest)[field].tobytes() for digest in digests)
            file.flush()
            return np.asarray(np.memmap(file, dtype.base, "r", shape=(len(digests) + 1, *dtype.shape)))[1:]


def _record(store: Store, digests: list[str], files: Sequence[Path], opened: Opener = Photograph) -> None:
    for digest, path in zip(digests, files, strict=True):
        if not store.has(digest):
            photograph = opened(path)
            fields = signature(photograph), format_1_signature(photograph), image_stats(photograph)
            store.write(digest, np.array(fields, _RECORD))


def _problem(store: Store, digests: list[str], files: Sequence[Path]) -> str | None:
    try:
        _record(store, digests, files)
    except InputError as error:
        return str(error)
    return None
