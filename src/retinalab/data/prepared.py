"""A sample table together with its cached arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from retinalab.data.cache import PreparedImages, prepare_images
from retinalab.data.image_stats_cache import ImageStatsCache
from retinalab.data.masks import prepare_masks
from retinalab.data.sample_table import SampleTable
from retinalab.data.store import Store
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe
from retinalab.settings import settings
from retinalab.targets.masks import Masks

# Any other kind of target is a label that the table holds.
_TARGET_ARRAYS: dict[type, Callable[[SampleTable, PreparedImages, np.ndarray], Any]] = {Masks: prepare_masks}


@settings
class LoaderConfig:
    """How batches are drawn. These are the settings of the same names under `data`."""

    batch_size: PositiveInt = 32
    workers: NonNegativeInt | None = None
    balanced_sampler: bool = False
    blended_pairs: NonNegativeInt = 0


@dataclass(frozen=True)
class PreparedData:
    """Samples whose arrays are in the cache.

    Attributes:
        samples: The table, in which the copies of an image share a patient.
        images: `images[row]` is a sample's input.
        targets: `targets[row]` is its encoded label or its mask.
        patients: Each sample's patient as an integer, which `take` does not renumber.
        features: The output of a frozen network under the images' keys, once a method has computed it.
    """

    samples: SampleTable
    images: PreparedImages
    targets: Any
    patients: np.ndarray
    loader: LoaderConfig
    features: Store | None = None

    @property
    def image_stats(self) -> ImageStatsCache:
        """The statistics and signatures of the samples' files."""
        return ImageStatsCache(self.samples, self.images.cache_dir)

    def take(self, rows: np.ndarray) -> Self:
        """Return only these rows, numbered from 0."""
        targets = self.targets[rows] if isinstance(self.targets, np.ndarray) else self.targets.take(rows)
        parts = {name: getattr(self, name).take(rows) for name in ("samples", "images", "patients")}
        return replace(self, targets=targets, **parts)

    def profiles(self) -> dict[str, ImageProfile]:
        """Summarise what the samples' files look like, for each role that they have."""
        stats, geometry = self.image_stats.image_stats(), self.samples.info.geometry
        return {
            role: ImageProfile.of(stats["appearance"][places], stats["objection"][places].astype(str), geometry)
            for role, places in self.samples.files.groupby("role").groups.items()
        }


def prepare(
    samples: SampleTable, recipe: Recipe, cache_dir: Path, rows: np.ndarray, loader: LoaderConfig | None = None
) -> PreparedData:
    """Fill the cache for some rows, and merge the patients whose images turn out to show the same eye.

    Every file is decoded once for both. The other rows are only searched for copies.
    """
    images = prepare_images(samples, recipe, cache_dir, rows)
    samples = samples.join_patients(ImageStatsCache(samples, cache_dir).near_duplicates())
    load = _TARGET_ARRAYS.get(type(samples.target))
    targets = load(samples, images, rows) if load else samples.labels
    return PreparedData(samples, images, targets, samples.patients, loader or LoaderConfig())
