"""Batches of prepared images. Every random choice follows from the seed, the epoch and the place in it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from retinalab.data.augment import Augment
from retinalab.data.cache import PreparedImages


class Batch(NamedTuple):
    images: Tensor  # (batch, channels, size, size), in grey levels
    labels: Tensor
    rows: Tensor  # of the sample table


class Draw(NamedTuple):
    item: int
    seed: int


@dataclass(frozen=True)
class Blend:
    """A training image made of two real ones of the same class."""

    first: int
    second: int
    weight: float


class Batches(torch.utils.data.Dataset):
    """Indexed by a list of draws. Its items are `rows`, then `blends`."""

    def __init__(
        self,
        images: PreparedImages,
        labels: np.ndarray,
        rows: np.ndarray,
        augment: Augment | None = None,
        blends: tuple[Blend, ...] = (),
    ) -> None:
        self.images, self.augment, self.blends = images, augment, blends
        self.rows = np.array([*rows, *(blend.first for blend in blends)], np.int64)
        self.labels = labels[self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, draws: list[Draw]) -> Batch:
        items = [draw.item for draw in draws]
        images = torch.from_numpy(np.stack([self._image(draw) for draw in draws]))
        return Batch(images.permute(0, 3, 1, 2), torch.tensor(self.labels[items]), torch.tensor(self.rows[items]))

    def in_order(self, batch_size: int, rank: int = 0, ranks: int = 1) -> list[list[Draw]]:
        """This process's share of the items, each once. If none is left for it, it repeats one, or the others hang."""
        draws = [Draw(item, 0) for item in range(rank, len(self), ranks) or [0]]
        return [draws[start : start + batch_size] for start in range(0, len(draws), batch_size)]

    def _image(self, draw: Draw) -> np.ndarray:
        image = self.images[self.rows[draw.item]]
        if (place := draw.item - (len(self) - len(self.blends))) >= 0:
            blend = self.blends[place]
            mixed = blend.weight * image + (1 - blend.weight) * self.images[blend.second]
            image = (mixed.round() if image.dtype == np.uint8 else mixed).astype(image.dtype)
        return self.augment(image, draw.seed) if self.augment else image


@dataclass
class EpochDraws:
    """An epoch's batches for one process. All processes draw the same epoch and take turns in it."""

    labels: np.ndarray
    batch_size: int
    seed: int
    epoch: Callable[[], int]
    balanced: bool = False  # draw with replacement, each class equally often
    rank: int = 0
    ranks: int = 1

    def __len__(self) -> int:
        return math.ceil(len(self.labels) / self.ranks / self.batch_size)

    def __iter__(self) -> Iterator[list[Draw]]:
        random = np.random.default_rng([self.seed, self.epoch()])
        count = math.ceil(len(self.labels) / self.ranks) * self.ranks
        if self.balanced:
            chances = 1 / np.bincount(self.labels)[self.labels]
            items = random.choice(len(self.labels), count, p=chances / chances.sum())
        else:
            items = np.resize(random.permutation(len(self.labels)), count)
        draws = np.column_stack([items, random.integers(2**31, size=count)])[self.rank :: self.ranks]
        # Even batches: a last one of a sample or two would upset batch norm.
        for batch in np.array_split(draws, len(self)):
            yield [Draw(*draw) for draw in batch.tolist()]


def blended_pairs(rows: np.ndarray, labels: np.ndarray, per_class: int, seed: int) -> tuple[Blend, ...]:
    random = np.random.default_rng(seed)
    classes = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    return tuple(
        Blend(first, second, random.uniform(0.3, 0.7))
        for members in classes
        if len(members) > 1
        for first, second in (random.choice(members, 2, replace=False) for _ in range(per_class))
    )
