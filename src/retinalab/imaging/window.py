"""The rectangle of a photograph that is cropped for a model."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from retinalab.imaging.reading import ImageFile


@dataclass(frozen=True)
class Window:
    """A rectangle, in fractions of the photograph's width and height, so that it holds at any decoded size.

    It may reach beyond the photograph; what lies there is black.
    """

    left: float = 0.0
    top: float = 0.0
    width: float = 1.0
    height: float = 1.0
    mirrored: bool = False

    @classmethod
    def square(cls, file: ImageFile, centre: tuple[float, float], side: float) -> Window:
        """Return the square with this `centre` (x, y) and `side`, both in the file's pixels."""
        x, y = centre
        return cls((x - side / 2) / file.width, (y - side / 2) / file.height, side / file.width, side / file.height)

    @classmethod
    def around(cls, file: ImageFile, inside: np.ndarray, margin: int = 0) -> Window:
        """Return the smallest square that holds the mask `inside`, plus a `margin` in the file's pixels."""
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        across, down = file.width / inside.shape[1], file.height / inside.shape[0]
        centre = ((x + width / 2) * across, (y + height / 2) * down)
        return cls.square(file, centre, max(width * across, height * down) + 2 * margin)

    def mirror(self, mirrored: bool) -> Window:
        return replace(self, mirrored=mirrored)

    def box(self, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        """Return the left, top, width and height in pixels, for a copy of the photograph with this shape."""
        rows, columns = shape[:2]
        width, height = max(round(self.width * columns), 1), max(round(self.height * rows), 1)
        return round(self.left * columns), round(self.top * rows), width, height

    def crop(self, image: np.ndarray) -> np.ndarray:
        """Crop `image` to the window, without resizing."""
        left, top, width, height = self.box(image.shape)
        part = _padded_crop(image, left, top, width, height)
        return part[:, ::-1] if self.mirrored else part

    def cut(self, image: np.ndarray, size: int) -> np.ndarray:
        """Crop `image` to the window, and resize it to (size, size)."""
        return resize(self.crop(image), size)

    def cut_mask(self, mask: np.ndarray, size: int) -> np.ndarray:
        return self.cut(mask.view(np.uint8) * np.uint8(255), size) > 127

    def read(self, file: ImageFile, size: int) -> np.ndarray:
        """Read the window at (size, size), decoding the file at the lowest resolution that is enough."""
        # A 10% loss of resolution is invisible, and often lets the decoder halve the image once more.
        return self.cut(file.pixels(0.9 * size / min(self.width * file.width, self.height * file.height)), size)


def resize(image: np.ndarray, size: int) -> np.ndarray:
    shrinks = min(image.shape[:2]) >= size
    resized = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
    return resized.reshape(size, size, *image.shape[2:])


def _padded_crop(image: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    part = np.zeros((height, width, *image.shape[2:]), image.dtype)
    x, y = max(left, 0), max(top, 0)
    shown = image[y : max(top + height, 0), x : max(left + width, 0)]
    part[y - top : y - top + shown.shape[0], x - left : x - left + shown.shape[1]] = shown
    return part
