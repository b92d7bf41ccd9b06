"""Patches of images with their masks, for training a segmenter."""

import cv2
import numpy as np
import torch

from retinalab.data.augment import Augment
from retinalab.data.batches import Batch, Draw
from retinalab.data.prepared import PreparedData
from retinalab.imaging.disc import DISC_FRACTION
from retinalab.imaging.window import Window

_ON_STRUCTURE = 0.5  # the fraction of patches that lie on a structure; lesions cover under 1% of a retina
_STEP = 2  # places are drawn from a coarser grid, which is quicker to search
_WIDER = 1.5  # a wider piece is augmented, so that turning and shrinking bring in real surroundings
_ROUGH = 0.25  # the fraction of disc patches that are like the first pass's input
_CROPPED = 0.15  # and the fraction that are like a ready crop


class Patches(torch.utils.data.Dataset):
    """Random patches of `side` pixels, indexed by a list of `Draw`s. An epoch has `count` of them."""

    strata = None  # half of the patches already lie on a structure

    def __init__(self, data: PreparedData, rows: np.ndarray, augment: Augment, side: int, count: int) -> None:
        self.images, self.masks = data.images, data.targets
        self.rows, self.augment, self.side, self.count = rows, augment, side, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, draws: list[Draw]) -> Batch:
        images, masks, rows = (torch.from_numpy(np.stack(part)) for part in zip(*map(self._patch, draws), strict=True))
        return Batch(images.permute(0, 3, 1, 2), masks.permute(0, 3, 1, 2) / 255, rows)

    def _patch(self, draw: Draw) -> tuple[np.ndarray, np.ndarray, int]:
        random = np.random.default_rng(draw.seed)
        row = random.choice(self.rows)
        image, masks = self._piece(self.images[row], self.masks[row], random)
        image, masks = self.augment.with_masks(image, masks, draw.seed)
        start = max(len(image) - self.side, 0) // 2
        middle = np.s_[start : start + self.side, start : start + self.side]
        return image[middle], masks[middle], row

    def _piece(self, image: np.ndarray, masks: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return a part of an image, and of its masks as `_levels`."""
        size, places = len(image), np.empty((0, 2), np.int64)
        if random.random() < _ON_STRUCTURE:
            present = np.flatnonzero(masks.any(axis=(1, 2)))  # each is chosen equally often, however small
            places = np.argwhere(masks[random.choice(present), ::_STEP, ::_STEP]) if len(present) else places
        anchor = random.choice(places) * _STEP if len(places) else random.integers(size, size=2)
        centre = anchor + random.integers(-self.side // 3, self.side // 3 + 1, size=2)
        wide = min(int(self.side * _WIDER), size)
        top, left = (centre - wide // 2).clip(0, size - wide)
        down, across = slice(top, top + wide), slice(left, left + wide)
        return image[down, across], _levels(masks[:, down, across])


class DiscPatches(Patches):
    """Views of the whole optic disc, like those that the two passes of a `Zoomed` network see."""

    def _piece(self, image: np.ndarray, masks: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        disc = cv2.moments(masks.any(axis=0).view(np.uint8))
        centre, diameter = np.full(2, 0.5), DISC_FRACTION
        if disc["m00"]:
            centre = (np.array([disc["m10"], disc["m01"]]) / disc["m00"] + 0.5) / len(image)
            diameter = np.sqrt(disc["m00"] * 4 / np.pi) / len(image)
        if random.random() < _CROPPED:
            kept = np.abs((np.arange(len(image))[:, None] + 0.5) / len(image) - centre) < diameter * random.uniform(
                0.6, 1
            )
            image = image * (kept[:, 1, None] & kept[:, 0])[..., None]
        is_rough = random.random() < _ROUGH
        view = diameter / (np.exp(random.uniform(np.log(0.15), np.log(0.95))) if is_rough else DISC_FRACTION)
        centre = centre + random.uniform(-1, 1, 2) * max((view - diameter) * (0.3 if is_rough else 0.06), 0)
        left, top = centre - view * _WIDER / 2
        window, wide = Window(left, top, view * _WIDER, view * _WIDER), int(self.side * _WIDER)
        return window.cut(image, wide), window.cut(_levels(masks), wide)


def _levels(masks: np.ndarray) -> np.ndarray:
    """Turn (structures, height, width) bool into (height, width, structures) from 0 to 255, which can be resampled."""
    return np.ascontiguousarray(masks.transpose(1, 2, 0) * np.uint8(255))
