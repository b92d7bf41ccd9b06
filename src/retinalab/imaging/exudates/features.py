"""What the classifier knows of a pixel: intensity, colour, edges, texture and place.

Contrasts are in vessel depths, or over the retina's own roughness, so that they carry from camera to camera.
They pass through arcsinh, which is fine among faint spots and coarse among glaring ones.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from retinalab.imaging.exudates.enhance import Enhanced
from retinalab.imaging.exudates.filters import blur, distance_to, highest, lowest, median, zoom
from retinalab.imaging.exudates.vessels import curvatures

Named = Iterator[tuple[str, np.ndarray]]


def describe(
    picture: Enhanced, vesselness: np.ndarray, disc_distance: np.ndarray, candidates: np.ndarray
) -> dict[str, np.ndarray]:
    """Each feature's float32 values at the candidates, in row-major order."""
    pixels = _Pixels(picture, candidates)
    groups = (pixels.intensity(), pixels.colour(), pixels.edges(), pixels.texture())
    return dict(pair for group in (*groups, pixels.place(vesselness, disc_distance)) for pair in group)


class _Pixels:
    def __init__(self, picture: Enhanced, candidates: np.ndarray) -> None:
        self.picture, self.at = picture, np.flatnonzero(candidates)
        self.green = blur(picture.green, 0.5)
        self.near, self.far = blur(self.green, 1), blur(self.green, 4)

    def intensity(self) -> Named:
        """How bright the pixel is, and where it stands between its neighbours: a lesion ends half way down."""
        at, green = self.at, self.green
        own, low, high = green.take(at), lowest(green, 2), highest(green, 8).take(at)
        yield "equalised", self.picture.cleaned.take(at).astype(np.float32)
        yield "broad", np.arcsinh(blur(self.picture.broad, 1).take(at))
        yield "near", np.arcsinh(self.near.take(at))
        yield "far", np.arcsinh(self.far.take(at))
        yield "over near", np.arcsinh(4 * (own - self.near.take(at)))
        yield "lowest near", np.arcsinh(low.take(at))
        yield "highest near", np.arcsinh(highest(green, 2).take(at))
        yield "highest far", np.arcsinh(high)
        yield "share of highest", own / (np.abs(high) + 0.3)
        yield "top hat", np.arcsinh(2 * (np.maximum(own, 0) - np.maximum(highest(low, 2).take(at), 0)))

    def colour(self) -> Named:
        """Exudates are yellow, reflections and cotton-wool spots white, and the choroid red."""
        at, picture = self.at, self.picture
        level, detail = np.abs(blur(picture.green, 1).take(at)) + 0.3, self.near - self.far
        energy = blur(detail * detail, 2).take(at) + 0.01
        for name, plane in (("red", picture.red), ("blue", picture.blue)):
            near = blur(plane, 1)
            yield f"{name} hue", np.arctan2(near.take(at), level)
            yield f"{name} per green", (blur(detail * (near - blur(plane, 4)), 2).take(at) / energy).clip(-1, 3)

    def edges(self) -> Named:
        """Exudates have sharp edges, which run every way; reflections lie along a line."""
        at = self.at
        x, y = _slopes(np.maximum(self.green, 0))
        edge = np.sqrt(x * x + y * y)
        yield "edge", np.arcsinh(5 * edge.take(at))
        yield "steepest edge", np.arcsinh(5 * highest(edge, 3).take(at))
        yield "mean edge", np.arcsinh(10 * blur(edge, 4).take(at))
        x, y = _slopes(self.green)
        tensor = (x * x - y * y, 2 * x * y, x * x + y * y)
        for sigma in (2, 6):
            cos, sin, energy = (blur(term, sigma).take(at) for term in tensor)
            yield f"coherence {sigma}", np.hypot(cos, sin) / (energy + 1e-4)

    def texture(self) -> Named:
        """Whether the spot stands out from the retina's grain, and has others round it, as exudates do."""
        at, green = self.at, self.green
        rough = median(np.abs(self.near - median(green, 10)), 24) + 0.01
        noise = median(np.abs(green - self.near), 24).take(at) + 0.003
        spot = np.maximum(green - np.maximum(median(green, 4), 0), 0)
        peak = highest(spot, 2).take(at)
        yield "over roughness", np.arcsinh(green.take(at) / (3 * rough.take(at)))
        yield "salience", np.arcsinh(peak / (3 * rough.take(at)))
        yield "share of peak", spot.take(at) / (peak + 0.1)
        clear = np.tanh(np.maximum(spot / rough - 5, 0) / 5)
        for sigma in (6, 20):
            yield f"spots {sigma}", np.arcsinh(100 * blur(clear, sigma).take(at))

        # A dot curves down both ways, a ridge one way only.
        dot, ridge = (np.maximum(-bend, 0) for bend in curvatures(green, max(1.2 * zoom(green), 0.7)))
        yield "ridge", np.arcsinh(5 * ridge.take(at))
        yield "dot", np.arcsinh(highest(dot, 3).take(at) / noise)
        dot, ridge = dot * dot, ridge * ridge
        for sigma in (4, 14):
            yield f"dots per ridge {sigma}", blur(dot, sigma).take(at) / (blur(ridge, sigma).take(at) + 1e-4)
        yield "dots", np.log(blur(dot, 20).take(at) / (noise * noise) + 0.01)

    def place(self, vesselness: np.ndarray, disc_distance: np.ndarray) -> Named:
        """Reflections follow vessels, atrophy rings the disc, and flares and laser scars lie toward the rim."""
        at = self.at
        for sigma in (2, 20):
            yield f"vessels {sigma}", np.sqrt(blur(vesselness, sigma).take(at))
        for name, distance, reach in (("disc", disc_distance, 60), ("rim", distance_to(~self.picture.field), 25)):
            yield f"beside {name}", np.log(5 + np.minimum(distance.take(at), reach))
            yield f"from {name}", np.minimum(distance.take(at), 5 * reach)


def _slopes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = zoom(plane) / 8
    return cv2.Sobel(plane, -1, 1, 0, scale=scale), cv2.Sobel(plane, -1, 0, 1, scale=scale)
