"""What a dataset needs to know when it is used in a plain Lightning Trainer, where no run tells it."""

from dataclasses import field
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from retinalab.data.augment import Augment
from retinalab.data.batches import Batches
from retinalab.data.loaders import FoldSets
from retinalab.data.patches import Patches
from retinalab.data.prepared import LoaderConfig
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import Automatic, Split, plan_and_prepare
from retinalab.errors import InputError, listing
from retinalab.files import default_cache_dir
from retinalab.imaging.bands import ImfFilter
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.settings import settings
from retinalab.targets.base import Target
from retinalab.targets.masks import Masks

_PATCH = 160


@settings
class Standalone:
    """The preprocessing and the fold of a dataset in your own Trainer.

    Attributes:
        transforms: The cached steps; by default the whole field in colour at 224 px.
        imf: The IMF band; by default none.
        augment: The random steps; by default none.
        split: The folds, which are those of a run with the same split.
        fold: The number of the fold to use.
        patch: The side of the training patches. Giving it asks for masks in place of labels.
        patches: The number of patches in an epoch.
        cache_dir: The cache of prepared images.
    """

    transforms: Transforms = Transforms()
    imf: ImfFilter = ImfFilter()
    augment: Augment = Augment()
    split: Split = Automatic()
    fold: NonNegativeInt = 0
    patch: PositiveInt | None = None
    patches: PositiveInt = 1024
    cache_dir: Path = field(default_factory=default_cache_dir)

    @property
    def kind(self) -> type[Target] | None:
        """The kind of target that these settings ask for, if they ask for one."""
        return Masks if self.patch else None

    def fold_sets(self, samples: SampleTable, loader: LoaderConfig) -> FoldSets:
        """Prepare the images, and return the chosen fold."""
        recipe = Recipe(samples.info.geometry, self.transforms, self.imf)
        data, plan = plan_and_prepare(samples, self.split, self.split.plan(samples), recipe, self.cache_dir, loader)
        folds = {fold.number: fold for fold in plan.folds}
        if (fold := folds.get(self.fold)) is None:
            raise InputError(f"There is no fold {self.fold}. The folds are {listing(folds)}.")
        own: dict[type, Any] = {
            Masks: lambda: Patches(data, fold.train, self.augment, self.patch or _PATCH, self.patches),
        }
        make = own.get(type(samples.target), lambda: Batches.for_training(data, fold.train, self.augment, fold.number))
        return FoldSets(data, make(), fold.val, fold.test, fold.number)
