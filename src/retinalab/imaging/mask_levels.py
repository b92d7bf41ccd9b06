"""Detection of the values that a mask file uses for its regions, whichever tool saved it.

Masks come as 0 and 255, as 0 and 1, on white, in colours, with transparency, resized or as JPEG. Here each is
reduced to its levels: grey levels or colours, without the values that smoothing and compression add.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from retinalab.imaging.reading import mask_pixels

Level = tuple[float, ...]  # one grey level, or red, green and blue

TRANSPARENT = -255.0  # stands for every channel of a transparent pixel, and is far from all colours
_MAX_LEVELS = 16
_NOISE = 12  # grey levels by which compression moves a flat region
_MIN_FLAT_PIXELS = 4  # a value needs this many pixels with flat surroundings to count as a region
# JPEG smears the hue of a thin mark but keeps its brightness, so the hue counts for less.
_BRIGHTNESS_AND_HUE = np.array([[0.299, 0.587, 0.114], [0.1, -0.1, 0], [0, -0.1, 0.1]], np.float32).T


@dataclass(frozen=True)
class MaskLevels:
    """The levels found in one mask file.

    Attributes:
        values: The levels, starting with the background, which has most of the frame's edge. Of a file that is not
            exact, only those that fill a solid region.
        indices: Each level's index in a palette of colours, or else None.
        fractions: How much of the frame each level covers.
        exact: Whether every pixel has one of these values.
        solid: Whether each level fills a region that is several pixels wide.
        strongest: The colour of the strongest marks, however thin, or None if there are none.
        thickness: The fraction of the marked pixels that are not on the edge of their mark.
    """

    values: Sequence[Level]
    indices: Sequence[int | None]
    fractions: Sequence[float]
    exact: bool
    solid: Sequence[bool]
    strongest: Level | None
    thickness: float


def are_class_numbers(values: np.ndarray) -> bool:
    """Return whether the values are integers in a range so narrow that they must be class indices."""
    return bool(np.ptp(values) < _MAX_LEVELS and (values % 1 == 0).all())


class MaskFile:
    """A mask as `codes`, (height, width) integers, and the distinct `colours` that they stand for, (codes, 3)."""

    def __init__(self, path: Path) -> None:
        mask = mask_pixels(path)
        pixels = mask.values * np.uint8(255) if mask.values.dtype == bool else np.nan_to_num(mask.values)
        packed = pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32) if pixels.ndim == 3 else pixels
        codes, stored = pd.factorize(packed.ravel())
        if pixels.ndim == 3:
            colours = stored[:, None] >> np.array([16, 8, 0]) & 255
        elif mask.palette is not None and len(np.unique(mask.palette[stored], axis=0)) == len(stored):
            colours = mask.palette[stored]
        else:
            colours = np.repeat(stored[:, None], 3, axis=1)
        # The indices of a grey palette differ from file to file, while those of a coloured one are usually classes.
        self.indices = stored if mask.palette is not None and np.ptp(colours, axis=1).any() else None
        if mask.alpha is not None and (hidden := mask.alpha.ravel() <= mask.alpha.max() // 2).any():
            codes, used = pd.factorize(np.where(hidden, len(stored), codes))
            colours = np.vstack([colours, [TRANSPARENT] * 3])[used]
            self.indices = None if self.indices is None else np.r_[self.indices, -1][used]
        self.codes, self.colours, self.lossy = codes.reshape(pixels.shape[:2]), colours.astype(np.float32), mask.lossy

    @cached_property
    def exact(self) -> bool:
        """Return whether the file is free of smoothing, which leaves values that occur only between two others."""
        if self.lossy or len(self.colours) < 3 or self.colours.min() == TRANSPARENT:
            return not self.lossy
        around = np.ones((3, 3), np.uint8)
        on_slope = (cv2.erode(self._brightness, around) < self._brightness) & (
            self._brightness < cv2.dilate(self._brightness, around)
        )
        sloping = np.bincount(self.codes[on_slope], minlength=len(self.colours)) / self._counts
        if len(self.colours) > _MAX_LEVELS:
            return bool(np.median(sloping) < 0.5)
        return bool(sloping.max() < 0.9 or are_class_numbers(self.colours))

    def nearest(self, levels: Sequence[Level]) -> np.ndarray:
        """Return, for each code, the index of the level nearest to its colour."""
        differences = (self.colours - np.array(level, np.float32) for level in levels)
        return np.stack([np.square(each @ _BRIGHTNESS_AND_HUE).sum(axis=1) for each in differences]).argmin(axis=0)

    def background(self, places: np.ndarray) -> int:
        """Given a level index for each code, return the index that covers most of the frame's edge."""
        edge = np.concatenate([self.codes[0], self.codes[-1], self.codes[:, 0], self.codes[:, -1]])
        return int(np.bincount(places[edge]).argmax())

    def levels(self) -> MaskLevels:
        """Return the file's levels and their statistics."""
        every = np.arange(len(self.colours))
        background = self.background(every)
        distances = self._distances(background)
        tolerance = max(0.12 * distances.max(), 2 * _NOISE * self.lossy)
        flat = self._flat_pixels(0 if self.exact else tolerance / 2)
        chosen = [background, *every[every != background]] if self.exact else self._regions(background, flat, tolerance)
        places = np.argsort(chosen) if self.exact else self.nearest([tuple(self.colours[code]) for code in chosen])
        strong = np.flatnonzero(distances > max(distances.max() / 2, tolerance))
        strong = np.repeat(strong := strong[np.argsort(distances[strong])], self._counts[strong])
        marked = (distances > tolerance)[self.codes].view(np.uint8)
        return MaskLevels(
            [self._level(code) for code in chosen],
            [None if self.indices is None else int(self.indices[code]) for code in chosen],
            (np.bincount(places, self._counts, len(chosen)) / self.codes.size).tolist(),
            self.exact,
            (flat[chosen] >= _MIN_FLAT_PIXELS).tolist(),
            self._level(int(strong[int(0.9 * len(strong))])) if len(strong) else None,
            cv2.countNonZero(cv2.erode(marked, np.ones((3, 3), np.uint8))) / max(cv2.countNonZero(marked), 1),
        )

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.codes.ravel(), minlength=len(self.colours))

    @cached_property
    def _brightness(self) -> np.ndarray:
        return (self.colours @ _BRIGHTNESS_AND_HUE[:, 0])[self.codes]

    def _flat_pixels(self, max_range: float) -> np.ndarray:
        """Return for each code how many of its pixels have flat surroundings."""
        spread = cv2.morphologyEx(self._brightness, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
        return self._counts - np.bincount(self.codes[spread > max_range], minlength=len(self.colours))

    def _regions(self, background: int, flat: np.ndarray, tolerance: float) -> list[int]:
        """Return a code for each solid region. Colours that differ by no more than `tolerance` count as one."""
        chosen, left = [background], flat.copy()
        while len(chosen) < _MAX_LEVELS:
            left[self._distances(chosen[-1]) <= tolerance] = 0
            if left.max() < _MIN_FLAT_PIXELS:
                break
            chosen.append(int(left.argmax()))
        return chosen

    def _distances(self, code: int) -> np.ndarray:
        return np.abs(self.colours - self.colours[code]).max(axis=1)

    def _level(self, code: int) -> Level:
        colour = self.colours[code]
        grey = np.ptp(colour) <= _NOISE * self.lossy
        return tuple(round(float(value), 4) for value in (colour[1:2] if grey else colour))
