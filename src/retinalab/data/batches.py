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


class Batch(NamedTuple):
    """What a loader yields.

    Attributes:
        images: (batch, channels, size, size) in grey levels: uint8, or signed float32 for an IMF band.
        targets: Class indices (batch,), or masks (batch, size, size) as bool.
        rows: The samples' rows in the sample table.
    """

    images: Tensor
    targets: Tensor
    rows: Tensor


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
    """Whole images, indexed by a list of `Draw`s. The items are `rows`, followed by `blends`."""

    def __init__(
        self,
        images: PreparedImages,
        targets: Any,
        rows: np.ndarray,
        augment: Augment | None = None,
        blends: tuple[Blend, ...] = (),
    ) -> None:
        self.images, self.targets, self.augment, self.blends = images, targets, augment, blends
        self.rows = np.array([*rows, *(blend.first for blend in blends)], np.int64)

    @classmethod
    def for_training(cls, data: PreparedData, rows: np.ndarray, augment: Augment, seed: int) -> Self:
        """Return a classifier's training set, with the blended pairs that the data's settings ask for."""
        blends = blended_pairs(rows, data.targets, data.loader.blended_pairs, seed)
        return cls(data.images, data.targets, rows, augment, blends)

    @property
    def strata(self) -> np.ndarray:
        """Each item's class, for the balanced sampler."""
        return self.targets[self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, draws: list[Draw]) -> Batch:
        rows = self.rows[[draw.item for draw in draws]]
        images = torch.from_numpy(np.stack([self._image(draw) for draw in draws])).permute(0, 3, 1, 2)
        return Batch(images, torch.from_numpy(np.array([self.targets[row] for row in rows])), torch.from_numpy(rows))

    def _image(self, draw: Draw) -> np.ndarray:
        image = self.images[self.rows[draw.item]]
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
