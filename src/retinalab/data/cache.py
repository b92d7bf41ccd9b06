"""The cache of prepared arrays, keyed on each file's content and on the recipe."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from retinalab.data.cache_folders import cache_folder
from retinalab.data.digests import text_digest
from retinalab.data.image_stats_cache import ImageStatsCache
from retinalab.data.parallel import on_all_cores, refuse_unusable
from retinalab.data.sample_table import SampleTable
from retinalab.data.standard_columns import POINT_COLUMNS
from retinalab.data.store import Store, megabytes, reserve
from retinalab.errors import InputError
from retinalab.imaging.capture import Photograph
from retinalab.imaging.recipe import Recipe, grey_levels

log = logging.getLogger(__name__)
_BAND_SAMPLE = 25


@dataclass(frozen=True)
class PreparedImages:
    """The cached inputs of a table's samples, indexed by row."""

    store: Store
    keys: list[str]
    recipe: Recipe
    cache_dir: Path

    def __getitem__(self, row: int) -> np.ndarray:
        """Return (size, size, channels) in grey levels: uint8, or signed float32 for a band."""
        return grey_levels(self.store.read(self.keys[row]))

    def take(self, rows: np.ndarray) -> Self:
        """Return only these rows, numbered from 0."""
        return replace(self, keys=[self.keys[row] for row in rows])


def prepare_images(samples: SampleTable, recipe: Recipe, cache_dir: Path, rows: Iterable[int]) -> PreparedImages:
    """Fill the cache with the inputs of some rows, and with the image statistics of all."""
    writer = _CacheWriter(samples, recipe, cache_dir)
    writer.fill(rows)
    return PreparedImages(writer.store, writer.keys, recipe, cache_dir)


class _CacheWriter:
    """Stores views and bands apart, so that another band needs no decoding."""

    def __init__(self, samples: SampleTable, recipe: Recipe, cache_dir: Path) -> None:
        self.recipe, self.cache_dir = recipe, cache_dir
        self._sources = samples.sources
        annotations = samples.table[["digest", "eye", *POINT_COLUMNS]].assign(colour=samples.table.image != "")
        self.keys = [text_digest(repr(row)) for row in annotations.itertuples(index=False, name=None)]
        working, size = recipe.working_size, recipe.transforms.size
        framing = (recipe.geometry, replace(recipe.transforms, size=working, input_size=None))
        self.stats = ImageStatsCache(samples, cache_dir)
        self.views = self.store = self._store("views", framing, working, "uint8")
        if recipe.imf.band:
            self.store = self._store("bands", (framing, size, recipe.imf), size, "int16")
        elif working != size:
            self.store = self._store("reduced", (framing, size), size, "uint8")

    def fill(self, rows: Iterable[int]) -> None:
        wanted = {self.keys[row] for row in rows}
        todo, unmeasured = self.store.missing(wanted), self.stats.missing()
        jobs = {key: (row, key in todo) for row, key in enumerate(self.keys) if key in todo or row in unmeasured}
        if not jobs:
            log.info("All %d images are in the cache at %s.", len(wanted), self.cache_dir)
            return self._check_band(wanted)
        counts = {self.stats.store: len(unmeasured), self.views: len(self.views.missing(todo)), self.store: len(todo)}
        log.info("Preparing %d images; they need %s in %s.", len(jobs), megabytes(reserve(counts)), self.cache_dir)
        # Decoders and OpenCV release the interpreter's lock; EMD-signal does not.
        processes = self.recipe.imf.engine == "pyemd" and self.recipe.imf.band is not None
        outcomes = on_all_cores(self._prepare, list(jobs.values()), "Preparing", processes)
        refuse_unusable(outcomes, len(self.keys), "images")
        return self._check_band(wanted)

    def _prepare(self, row: int, whole: bool) -> str | None:
        """Store one sample's arrays, from one decoding, and return what is wrong with it, if anything."""
        key, source, opened = self.keys[row], self._sources[row], cache(Photograph)
        try:
            self.stats.add(row, opened)
            if whole and not self.views.has(key):
                self.views.write(key, self.recipe.view(source, opened).pixels)
        except InputError as error:
            return str(error)
        if whole and self.store != self.views:
            self.store.write(key, self.recipe.finish(self.views.read(key)))
        return None

    def _check_band(self, keys: set[str]) -> None:
        """Refuse a band that is too coarse for the images. A few blank ones are the audit's concern."""
        sample = sorted(keys)[:_BAND_SAMPLE]
        if (band := self.recipe.imf.band) and sum(not self.store.read(key).any() for key in sample) > len(sample) / 2:
            raise InputError(
                f"Most images have fewer than {band[0]} modes at {self.recipe.working_size} px, so "
                f"imf.band={band[0]}-{band[1]} keeps nothing. Choose a finer band or a larger imf.working_size."
            )

    def _store(self, stage: str, recipe: object, size: int, dtype: str) -> Store:
        return Store(cache_folder(self.cache_dir, stage, recipe), (size, size, self.recipe.channels), dtype)
