"""The cache of prepared arrays, keyed on each file's content and on the recipe."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import PIL
from joblib import Parallel, delayed
from tqdm import tqdm

from retinalab import imaging
from retinalab.data.digests import code_digest, text_digest
from retinalab.data.samples import POINT_COLUMNS, Samples
from retinalab.data.store import Store, megabytes, reserve
from retinalab.errors import InputError, listing
from retinalab.files import read_json, write_json
from retinalab.imaging.capture import Photograph
from retinalab.imaging.recipe import Recipe, grey_levels
from retinalab.imaging.signature import SIDE, lookalikes, signature

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


class PreparedImages:
    """The samples' arrays. Views and bands are stored apart, so that another band needs no decoding."""

    def __init__(self, samples: Samples, recipe: Recipe, cache_dir: Path) -> None:
        self.recipe, self.cache_dir = recipe, cache_dir
        self._sources = samples.sources
        annotations = samples.table[["digest", "eye", *POINT_COLUMNS]].assign(colour=samples.table.image != "")
        self.keys = [text_digest(repr(row)) for row in annotations.itertuples(index=False, name=None)]
        working, size = recipe.working_size, recipe.transforms.size
        code = (code_digest(Path(imaging.__file__).parent, "*.py"), cv2.__version__, PIL.__version__)
        framing = (code, recipe.geometry, replace(recipe.transforms, size=working, input_size=None))
        self._files = [digest[:32] for digest in samples.table.digest]  # of a pair, the first
        self._signatures = Store(cache_dir / "signatures" / text_digest(repr(code)), (SIDE**2,), "int8")
        self.views = self.store = self._store("views", framing, working, "uint8")
        if recipe.imf.band:
            self.store = self._store("bands", (framing, size, recipe.imf), size, "int16")
        elif working != size:
            self.store = self._store("reduced", (framing, size), size, "uint8")

    def __getitem__(self, row: int) -> np.ndarray:
        """(size, size, channels) in grey levels: uint8, or signed float32 for a band."""
        return grey_levels(self.store.read(self.keys[row]))

    def fill(self, rows: Iterable[int]) -> None:
        """Prepare these samples. The others get their signatures only."""
        wanted = {self.keys[row] for row in rows}
        todo, unsigned = self.store.missing(wanted), self._signatures.missing(self._files)
        jobs = {
            key: (row, key in todo)
            for row, (key, file) in enumerate(zip(self.keys, self._files, strict=True))
            if key in todo or file in unsigned
        }
        if not jobs:
            log.info("All %d images are in the cache at %s.", len(wanted), self.cache_dir)
            return
        counts = {self._signatures: len(unsigned), self.views: len(self.views.missing(todo)), self.store: len(todo)}
        log.info("Preparing %d images; they need %s in %s.", len(jobs), megabytes(reserve(counts)), self.cache_dir)
        # Decoders and OpenCV release the interpreter's lock; EMD-signal does not.
        processes = self.recipe.imf.engine == "pyemd" and self.recipe.imf.band is not None
        outcomes = on_all_cores(self._prepare, list(jobs.values()), "Preparing", processes)
        refuse_unusable(outcomes, len(self.keys), "images")

    def signatures(self, rows: Iterable[int]) -> np.ndarray:
        """(rows, SIDE * SIDE), mapped from a nameless file like the rest of the cache."""
        rows = list(rows)
        with tempfile.TemporaryFile(dir=self._signatures.folder.parent) as file:
            signatures = np.memmap(file, np.int8, "w+", shape=(len(rows) + 1, SIDE**2))[1:]  # none cannot be mapped
        for place, row in enumerate(rows):
            signatures[place] = self._signatures.read(self._files[row])
        return signatures

    def lookalikes(self) -> np.ndarray:
        """(pairs, 2): samples that show the same eye."""
        memory = self._signatures.folder / f"{text_digest(''.join(self._files))}.json"
        with suppress(OSError, ValueError):
            return np.array(read_json(memory), np.int64).reshape(-1, 2)
        pairs = lookalikes(self.signatures(range(len(self._files))))
        write_json(memory, pairs)
        return pairs

    def _prepare(self, row: int, whole: bool) -> str | None:
        """Store one sample's arrays, from one decoding; returns what is wrong with it, if anything."""
        key, source, opened = self.keys[row], self._sources[row], cache(Photograph)
        try:
            if not self._signatures.has(self._files[row]):
                self._signatures.write(self._files[row], signature(opened(source.files[0])))
            if whole and not self.views.has(key):
                self.views.write(key, self.recipe.view(source, opened).pixels)
        except InputError as error:
            return str(error)
        try:
            if whole and self.store != self.views:
                self.store.write(key, self.recipe.finish(self.views.read(key)))
        except InputError as error:
            return f"{source.files[0]}: {error}"
        return None

    def _store(self, stage: str, recipe: object, size: int, dtype: str) -> Store:
        folder = self.cache_dir / stage / text_digest(repr(recipe))
        return Store(folder, (size, size, self.recipe.channels), dtype)


def on_all_cores(
    work: Callable[..., _Result], jobs: Sequence[tuple], title: str, processes: bool = False
) -> Iterator[_Result]:
    """`work(*job)` for each job, in order, under a progress bar."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # a core per image beats all cores on each image
    try:
        parallel = Parallel(n_jobs=-1, prefer="processes" if processes else "threads", return_as="generator")
        results = parallel(delayed(work)(*job) for job in jobs)
        yield from tqdm(results, title, len(jobs), leave=False, unit="image", disable=None)
    finally:
        cv2.setNumThreads(threads)


def refuse_unusable(outcomes: Iterable[str | None], total: int, kind: str) -> None:
    if problems := [problem for problem in outcomes if problem]:
        raise InputError(
            f"{len(problems)} of {total} {kind} cannot be used. Replace them, or take them out of the data:\n  "
            + listing(problems, separator="\n  ")
        )
