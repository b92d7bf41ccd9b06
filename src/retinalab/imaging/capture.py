"""What can be found in a photograph before it is cropped."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from retinalab.errors import InputError
from retinalab.imaging.disc import SEARCH_SIDE, locate_disc
from retinalab.imaging.fov import field_of_view
from retinalab.imaging.reading import ImageFile
from retinalab.imaging.source import Point
from retinalab.imaging.source import Source as Source  # the manual imports it from here
from retinalab.imaging.window import Window

OUTLINE_SIDE = 256  # enough to place the field's edge to a pixel of a 224 px crop


@dataclass(frozen=True)
class View:
    """A square part of a photograph."""

    pixels: np.ndarray  # (size, size, channels) uint8
    inside: np.ndarray  # (size, size) bool: the field of view
    window: Window


class Photograph(ImageFile):
    """An image file of a retina."""

    @cached_property
    def inside(self) -> np.ndarray:
        """The field of view, at a reduced size."""
        return field_of_view(self.overview(OUTLINE_SIDE))

    @property
    def is_crop(self) -> bool:
        """Whether the retina fills a rectangle, within any border. A crop at the field's edge may lose two corners."""
        left, top, width, height = cv2.boundingRect(self.inside.view(np.uint8))
        box = self.inside[top : top + height, left : left + width]
        corners = box[np.ix_([height // 50, -1 - height // 50], [width // 50, -1 - width // 50])]
        return bool(corners.sum() >= 2)

    def disc(self, given: Point | None, *, widefield: bool = False, grey: bool = False) -> Point:
        """Return the given disc centre after checking it, or else locate the disc."""
        if given is not None:
            row, column = np.floor(np.multiply(given[::-1], self.inside.shape) / (self.height, self.width)).astype(int)
            within = 0 <= row < self.inside.shape[0] and 0 <= column < self.inside.shape[1]
            if not (within and self.inside[row, column]) or max(given) <= 1:
                raise InputError(
                    f"{self.path} is {self.width} x {self.height} pixels, and its disc centre ({given[0]:g}, "
                    f"{given[1]:g}) is not on the retina. Give it in this file's pixels, or leave it empty."
                )
            return given
        image = self.overview(SEARCH_SIDE)
        inside = self.inside if self.inside.shape == image.shape[:2] else field_of_view(image)
        found = locate_disc(image[..., 1] if grey else image, inside, widefield=widefield)
        return (found.x + 0.5) * self.width / image.shape[1], (found.y + 0.5) * self.height / image.shape[0]

    def view(self, window: Window, size: int) -> View:
        """Cut out a window, and resize it to `size` pixels a side."""
        return View(window.read(self, size), window.cut_mask(self.inside, size), window)


Opener = Callable[[Path], Photograph]  # lets a caller that has decoded a file share it
