"""Patches of images with their masks, for training a segmenter."""

import numpy as np
import torch

from retinalab.data.augment import Augment
from retinalab.data.batches import Batch, Draw
from retinalab.data.prepared import PreparedData

_ON_LESION = 0.5  # the fraction of patches that lie on a lesion; lesions cover under 1% of a retina
_STEP = 2  # places are drawn from a coarser grid, which is quicker to search


class Patches(torch.utils.data.Dataset):
    """Random patches of `side` pixels, indexed by a list of `Draw`s. An epoch has `count` of them."""

    strata = None  # half of the patches already lie on a lesion

    def __init__(self, data: PreparedData, rows: np.ndarray, augment: Augment, side: int, count: int) -> None:
        self.images, self.masks = data.images, data.targets
        self.rows, self.augment, self.side, self.count = rows, augment, side, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, draws: list[Draw]) -> Batch:
        images, masks, rows = (np.stack(part) for part in zip(*map(self._patch, draws), strict=True))
        return Batch(torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(masks), torch.from_numpy(rows))

    def _patch(self, draw: Draw) -> tuple[np.ndarray, np.ndarray, int]:
        random = np.random.default_rng(draw.seed)
        row = random.choice(self.rows)
        image, mask = self.images[row], self.masks[row]
        places = np.argwhere(mask[::_STEP, ::_STEP]) if random.random() < _ON_LESION else ()
        centre = random.choice(places) * _STEP if len(places) else random.integers(len(mask), size=2)
        centre = centre + random.integers(-self.side // 3, self.side // 3 + 1, size=2)
        # A wider piece is augmented, so that turning and shrinking bring in real surroundings.
        wide = min(self.side * 3 // 2, len(mask))
        top, left = (centre - wide // 2).clip(0, len(mask) - wide)
        piece = np.s_[top : top + wide, left : left + wide]
        image, mask = self.augment.with_mask(image[piece], mask[piece], draw.seed)
        start = max(len(mask) - self.side, 0) // 2
        middle = np.s_[start : start + self.side, start : start + self.side]
        return image[middle], mask[middle], row
