"""Scene coordinates, and their conversion to pixels.

A scene point is a complex number in disc radii. The disc is at 0, the real axis points to the fovea and the
imaginary axis points down. Anatomy is laid out once in these terms, for either eye and any image size.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

Eye = Literal["left", "right"]
Slices = tuple[slice, slice]

FOVEA = 5.0  # 2.5 disc diameters from the disc
_FRACTION_BITS = 4  # OpenCV takes sub-pixel vertices in fixed point


def spawn_generators(seed: int, eye: Eye, count: int) -> list[np.random.Generator]:
    """Return independent generators: the patient's, which both eyes share, then `count` for this eye."""
    if eye not in ("left", "right"):
        raise ValueError(f"eye must be 'left' or 'right', not {eye!r}")
    patient, left, right = np.random.default_rng(seed).spawn(3)
    return [patient, *(left if eye == "left" else right).spawn(count)]


@dataclass(frozen=True)
class Canvas:
    """Maps scene points to image positions, which are x + iy from the top left corner."""

    shape: tuple[int, int]
    origin: complex  # the centre of the disc
    scale: float  # pixels per disc radius
    tilt: float  # radians by which the fovea lies below the disc
    mirrored: bool  # a right eye

    @classmethod
    def centred_on(cls, centre: complex, shape: tuple[int, int], scale: float, tilt: float, eye: Eye) -> Canvas:
        canvas = cls(shape, 0j, scale, tilt, eye == "right")
        middle = complex(shape[1], shape[0]) / 2
        return replace(canvas, origin=middle - complex(canvas.pixels(centre)))

    @property
    def disc(self) -> tuple[float, float, float]:
        """Return column, row and radius of the disc, with pixel centres at whole numbers."""
        return self.origin.real - 0.5, self.origin.imag - 0.5, self.scale

    def resized(self, height: int, width: int) -> Canvas:
        zoom = height / self.shape[0]
        return replace(self, shape=(height, width), origin=self.origin * zoom, scale=self.scale * zoom)

    def pixels(self, points: np.ndarray | complex) -> np.ndarray:
        rotated = np.asarray(points) * self.scale * np.exp(1j * self.tilt)
        return self.origin + (-rotated.conj() if self.mirrored else rotated)

    def grid(self, window: Slices = (slice(None), slice(None))) -> np.ndarray:
        """Return the scene point under each pixel."""
        y = (np.arange(self.shape[0])[window[0]] + 0.5 - self.origin.imag) * 1j
        x = (np.arange(self.shape[1])[window[1]] + 0.5 - self.origin.real) * (-1 if self.mirrored else 1)
        inverse = np.exp(-1j * self.tilt) / self.scale
        return (x * inverse).astype(np.complex64) + (y * inverse).astype(np.complex64)[:, None]

    def window(self, centre: complex, radius: float) -> Slices:
        """Return the slices around a point, so that a small feature is drawn without touching the whole image."""
        middle, reach = complex(self.pixels(centre)), radius * self.scale + 2
        rows, columns = (slice(max(0, int(m - reach)), int(m + reach)) for m in (middle.imag, middle.real))
        return rows, columns

    def rasterise(self, polygons: Iterable[np.ndarray], detail: float = 60) -> np.ndarray:
        """Return how much of each pixel the polygons cover, from 0 to 255, as uint8.

        They are filled at `detail` or more pixels per disc radius and averaged down, because OpenCV's own
        anti-aliasing draws nothing thinner than a pixel.
        """
        halvings = max(0, int(np.ceil(np.log2(detail / self.scale))))
        fine = self.resized(self.shape[0] << halvings, self.shape[1] << halvings)
        layer: np.ndarray = np.zeros(fine.shape, np.uint8)
        for polygon in polygons:
            cv2.fillPoly(layer, [fine.vertices(polygon)], (255,), cv2.LINE_8, _FRACTION_BITS)
        for _ in range(halvings):
            layer = cv2.resize(layer, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return layer

    def stroke(self, curves: np.ndarray, thickness: int = 1) -> np.ndarray:
        """Draw a polyline along each row of `curves`, and return the float32 mask."""
        layer = np.zeros(self.shape, np.uint8)
        cv2.polylines(layer, list(self.vertices(curves)), False, (1,), thickness, cv2.LINE_8, _FRACTION_BITS)
        return layer.astype(np.float32)

    def vertices(self, points: np.ndarray) -> np.ndarray:
        fixed = (self.pixels(points) - (0.5 + 0.5j)) * (1 << _FRACTION_BITS)
        return fixed.view(np.float64).reshape(*points.shape, 2).astype(np.int32)
