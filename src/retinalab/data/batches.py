"""Batches of prepared images. Every random choice follows from the seed, the epoch and the place in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from retinalab.data.augment import Augment
from retinalab.data.cache import PreparedImages
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable


class Batch(NamedTuple):
    """What a loader yields.

    Attributes:
        images: (images, channels, size, size) in grey levels: uint8, or signed float32 for an IMF band.
        targets: Each sample's encoded label or mask, with the samples on the first axis.
        rows: (images,) the images' rows in the sample table.
        sample: (images,) each image's index among the batch's samples, or None if every image is a sample.
        covariates: (samples, k) float32 with NaN where one is unknown, or None if there are none.
    """

    images: Tensor
    targets: Tensor
    rows: Tensor
    sample: Tensor | None = None
    covariates: Tensor | None = None


class Draw(NamedTuple):
    """An index into a dataset, and the seed of its augmentation."""

    item: int
    seed: int


@dataclass(frozen=True)
class Blend:
    """A training image made of two real ones of the same class."""

    first: int
    second: int
    weight: float


class Batches(Dataset):
    """Whole images, indexed by a list of `Draw`s. The items are the samples among `rows`, followed by `blends`.

    Args:
        samples: The table that says which rows are one sample, and gives their covariates and strata. Without it,
            each row is a sample.
    """

    def __init__(
        self,
        images: PreparedImages,
        targets: Any,
        rows: np.ndarray,
        augment: Augment | None = None,
        blends: tuple[Blend, ...] = (),
        samples: SampleTable | None = None,
    ) -> None:
        self.images, self.targets, self.augment, self.blends, self.samples = images, targets, augment, blends, samples
        self.rows = np.array([*rows, *(blend.first for blend in blends)], np.int64)  # the first of each item
        self.members = None
        if samples and samples.info.unit == "patient" and len(rows):
            index = samples.sample_index(rows)
            self.members = np.split(self.rows[np.argsort(index, kind="stable")], np.bincount(index).cumsum()[:-1])
            self.rows = samples.first_rows(rows)

    @classmethod
    def for_training(cls, data: PreparedData, rows: np.ndarray, augment: Augment, seed: int) -> Self:
        """Return a training set of whole images, with the blended pairs that the data's settings ask for."""
        count = data.loader.blended_pairs
        blends = blended_pairs(rows, data.targets, count, seed) if count else ()
        return cls(data.images, data.targets, rows, augment, blends, data.samples)

    @property
    def strata(self) -> np.ndarray:
        """Each item's stratum, for the balanced sampler."""
        return (self.samples.strata if self.samples else self.targets)[self.rows]

    def items_in(self, batch_size: int) -> int:
        """Return how many items make a batch of about `batch_size` images. Batch norm needs two or more."""
        if self.members is None:
            return batch_size
        return max(round(batch_size / np.mean([len(rows) for rows in self.members])), min(batch_size, 2))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, draws: list[Draw]) -> Batch:
        first = self.rows[[draw.item for draw in draws]]
        groups = [self.members[draw.item] for draw in draws] if self.members else first[:, None]
        images = [
            self._image(row, Draw(draw.item, draw.seed + place))
            for draw, rows in zip(draws, groups, strict=True)
            for place, row in enumerate(rows)
        ]
        sample = np.repeat(np.arange(len(draws)), [len(rows) for rows in groups])
        return Batch(
            torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2),
            torch.from_numpy(np.array([self.targets[row] for row in first])),
            torch.from_numpy(np.concatenate(groups)),
            torch.from_numpy(sample) if self.members else None,
            torch.from_numpy(self.samples.covariates[first]) if self.samples and self.samples.info.covariates else None,
        )

    def _image(self, row: int, draw: Draw) -> np.ndarray:
        image = self.images[row]
        if (place := draw.item - (len(self) - len(self.blends))) >= 0:
            blend = self.blends[place]
            mixed = blend.weight * image + (1 - blend.weight) * self.images[blend.second]
            image = (mixed.round() if image.dtype == np.uint8 else mixed).astype(image.dtype)
        return self.augment(image, draw.seed) if self.augment else image


class _BatchSampler(DistributedSampler):
    """Yields one process's batches. Lightning leaves a `DistributedSampler` alone, and would shard any other again."""

    def __init__(self, count: int, batch_size: int, rank: int = 0, world_size: int = 1) -> None:
        super().__init__(range(count), world_size, rank)  # type: ignore[arg-type]
        self.count, self.batch_size = count, batch_size


class OrderedSampler(_BatchSampler):
    """Yields each item once, without padding. A process that has no item repeats the first, or the others hang."""

    def __len__(self) -> int:
        return math.ceil(len(self._items()) / self.batch_size)

    def __iter__(self) -> Iterator[list[Draw]]:
        draws = [Draw(item, 0) for item in self._items()]
        return (draws[start : start + self.batch_size] for start in range(0, len(draws), self.batch_size))

    def _items(self) -> range:
        return range(self.rank, self.count, self.num_replicas) or range(1)


class EpochSampler(_BatchSampler):
    """Yields a shuffled epoch. With `strata`, it draws with replacement and each stratum equally often."""

    def __init__(
        self, count: int, batch_size: int, seed: int, strata: np.ndarray | None, rank: int = 0, world_size: int = 1
    ) -> None:
        super().__init__(count, batch_size, rank, world_size)
        self.seed, self.strata = seed, strata

    def __len__(self) -> int:
        return math.ceil(self.num_samples / self.batch_size)

    def __iter__(self) -> Iterator[list[Draw]]:
        # All processes draw the same epoch, and take turns in it.
        random, size = np.random.default_rng([self.seed, self.epoch]), self.total_size
        if self.strata is None:
            items = np.resize(random.permutation(self.count), size)
        else:
            chances = 1 / np.bincount(self.strata)[self.strata]
            items = random.choice(self.count, size, p=chances / chances.sum())
        draws = np.column_stack([items, random.integers(2**31, size=size)])[self.rank :: self.num_replicas]
        # The batches are of even size, as a last one of a sample or two would upset batch norm.
        for batch in np.array_split(draws, len(self)):
            yield [Draw(*draw) for draw in batch.tolist()]


def blended_pairs(rows: np.ndarray, labels: np.ndarray, per_class: int, seed: int) -> tuple[Blend, ...]:
    """Draw `per_class` pairs from each class among `rows`."""
    random = np.random.default_rng(seed)
    classes = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    return tuple(
        Blend(first, second, random.uniform(0.3, 0.7))
        for members in classes
        if len(members) > 1
        for first, second in (random.choice(members, 2, replace=False) for _ in range(per_class))
    )
