"""Pixel features for the exudate classifier: intensity, colour, edges, texture and location.

Contrasts are relative to the vessels' contrast or to the local roughness, so that they transfer between cameras.
An arcsinh compresses large values and keeps the resolution of small ones.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from retinalab.imaging.exudates.enhance import Enhanced
from retinalab.imaging.exudates.filters import blur, dilate, distance_to, erode, median, size_ratio
from retinalab.imaging.exudates.vessels import hessian_eigenvalues

NamedFeatures = Iterator[tuple[str, np.ndarray]]


def pixel_features(
    enhanced: Enhanced, vesselness: np.ndarray, disc_distance: np.ndarray, candidates: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each feature's float32 values, (candidates,), in row-major order."""
    pixels = _FeatureExtractor(enhanced, candidates)
    groups = (pixels.intensity(), pixels.colour(), pixels.edges(), pixels.texture())
    return dict(pair for group in (*groups, pixels.location(vesselness, disc_distance)) for pair in group)


class _FeatureExtractor:
    def __init__(self, enhanced: Enhanced, candidates: np.ndarray) -> None:
        self.enhanced, self.indices = enhanced, np.flatnonzero(candidates)
        self.green = blur(enhanced.green, 0.5)
        self.near, self.far = blur(self.green, 1), blur(self.green, 4)

    def intensity(self) -> NamedFeatures:
        """Yield brightness, also relative to local extremes: a lesion's border lies at half its peak."""
        indices, green = self.indices, self.green
        own, low, high = green.take(indices), erode(green, 2), dilate(green, 8).take(indices)
        yield "equalised", self.enhanced.cleaned.take(indices).astype(np.float32)
        yield "broad", np.arcsinh(blur(self.enhanced.broad, 1).take(indices))
        yield "near", np.arcsinh(self.near.take(indices))
        yield "far", np.arcsinh(self.far.take(indices))
        yield "over near", np.arcsinh(4 * (own - self.near.take(indices)))
        yield "lowest near", np.arcsinh(low.take(indices))
        yield "highest near", np.arcsinh(dilate(green, 2).take(indices))
        yield "highest far", np.arcsinh(high)
        yield "share of highest", own / (np.abs(high) + 0.3)
        yield "top hat", np.arcsinh(2 * (np.maximum(own, 0) - np.maximum(dilate(low, 2).take(indices), 0)))

    def colour(self) -> NamedFeatures:
        """Yield hue: exudates are yellow, reflections and cotton-wool spots white, and the choroid red."""
        indices, enhanced = self.indices, self.enhanced
        level, detail = np.abs(blur(enhanced.green, 1).take(indices)) + 0.3, self.near - self.far
        energy = blur(detail * detail, 2).take(indices) + 0.01
        for name, plane in (("red", enhanced.red), ("blue", enhanced.blue)):
            near = blur(plane, 1)
            yield f"{name} hue", np.arctan2(near.take(indices), level)
            yield f"{name} per green", (blur(detail * (near - blur(plane, 4)), 2).take(indices) / energy).clip(-1, 3)

    def edges(self) -> NamedFeatures:
        """Yield edge strength and coherence: exudates have sharp edges in all directions, reflections in one."""
        indices = self.indices
        x, y = _gradients(np.maximum(self.green, 0))
        edge = np.sqrt(x * x + y * y)
        yield "edge", np.arcsinh(5 * edge.take(indices))
        yield "steepest edge", np.arcsinh(5 * dilate(edge, 3).take(indices))
        yield "mean edge", np.arcsinh(10 * blur(edge, 4).take(indices))
        x, y = _gradients(self.green)
        tensor = (x * x - y * y, 2 * x * y, x * x + y * y)
        for sigma in (2, 6):
            cos, sin, energy = (blur(term, sigma).take(indices) for term in tensor)
            yield f"coherence {sigma}", np.hypot(cos, sin) / (energy + 1e-4)

    def texture(self) -> NamedFeatures:
        """Yield contrast relative to the local roughness, and the density of spots, since exudates cluster."""
        indices, green = self.indices, self.green
        rough = median(np.abs(self.near - median(green, 10)), 24) + 0.01
        noise = median(np.abs(green - self.near), 24).take(indices) + 0.003
        spot = np.maximum(green - np.maximum(median(green, 4), 0), 0)
        peak = dilate(spot, 2).take(indices)
        yield "over roughness", np.arcsinh(green.take(indices) / (3 * rough.take(indices)))
        yield "salience", np.arcsinh(peak / (3 * rough.take(indices)))
        yield "share of peak", spot.take(indices) / (peak + 0.1)
        clear = np.tanh(np.maximum(spot / rough - 5, 0) / 5)
        for sigma in (6, 20):
            yield f"spots {sigma}", np.arcsinh(100 * blur(clear, sigma).take(indices))

        # A dot curves down both ways, a ridge one way only.
        dot, ridge = (np.maximum(-bend, 0) for bend in hessian_eigenvalues(green, max(1.2 * size_ratio(green), 0.7)))
        yield "ridge", np.arcsinh(5 * ridge.take(indices))
        yield "dot", np.arcsinh(dilate(dot, 3).take(indices) / noise)
        dot, ridge = dot * dot, ridge * ridge
        for sigma in (4, 14):
            yield f"dots per ridge {sigma}", blur(dot, sigma).take(indices) / (blur(ridge, sigma).take(indices) + 1e-4)
        yield "dots", np.log(blur(dot, 20).take(indices) / (noise * noise) + 0.01)

    def location(self, vesselness: np.ndarray, disc_distance: np.ndarray) -> NamedFeatures:
        """Yield proximity to vessels (reflections), the disc (atrophy) and the rim (flare, laser scars)."""
        indices = self.indices
        for sigma in (2, 20):
            yield f"vessels {sigma}", np.sqrt(blur(vesselness, sigma).take(indices))
        for name, distance, limit in (("disc", disc_distance, 60), ("rim", distance_to(~self.enhanced.field), 25)):
            yield f"beside {name}", np.log(5 + np.minimum(distance.take(indices), limit))
            yield f"from {name}", np.minimum(distance.take(indices), 5 * limit)


def _gradients(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = size_ratio(plane) / 8
    return cv2.Sobel(plane, -1, 1, 0, scale=scale), cv2.Sobel(plane, -1, 0, 1, scale=scale)
