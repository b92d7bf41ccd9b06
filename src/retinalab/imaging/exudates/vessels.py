"""Vessel segmentation with the filter of Frangi et al. (1998)."""

from collections.abc import Iterable

import cv2
import numpy as np

from retinalab.imaging.exudates.filters import size_ratio
from retinalab.imaging.exudates.regions import keep_regions

_SIGMAS = (1.2, 2.0, 3.0)
_BETA = 0.5


def hessian_eigenvalues(image: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the Hessian's larger and smaller eigenvalue times sigma squared. `sigma` is in the image's pixels."""
    radius = int(4 * sigma + 1)
    x = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(-x * x / 2)
    bell /= bell.sum()
    slope, bend = x * bell, (x * x - (x * x) @ bell) * bell  # both sum to 0, however coarse the sampling
    xx, yy, xy = (
        cv2.sepFilter2D(image, -1, across, down, borderType=cv2.BORDER_REFLECT)
        for across, down in ((bend, bell), (bell, bend), (slope, slope))
    )
    mean, half = (xx + yy) / 2, (xx - yy) / 2
    spread = np.sqrt(half * half + xy * xy)
    return mean + spread, mean - spread


def frangi(image: np.ndarray, sigmas: Iterable[float], gamma: float) -> np.ndarray:
    """Return a float32 plane's vesselness for dark lines, from 0 to 1. Curvature below `gamma` counts little."""
    best = np.zeros_like(image)
    for sigma in sigmas:
        across, along = hessian_eigenvalues(image, sigma)
        dark = across > np.abs(along)
        across, along = across * across, along * along
        # The cap keeps exp away from denormal numbers, which are slow.
        line = np.exp(np.minimum(along / (across + 1e-12), 1) * (-0.5 / _BETA**2))
        strength = 1 - np.exp(np.minimum((across + along) * (0.5 / gamma**2), 30) * -1)
        np.maximum(best, line * strength * dark, out=best)
    return best


def find_vessels(green: np.ndarray, threshold: float, min_area: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the vesselness and the vessel mask, given the green channel's contrast."""
    # Positive contrast is clipped, or the gaps between exudates would look like vessels.
    vesselness = frangi(np.minimum(green, 0), [max(sigma * size_ratio(green), 0.7) for sigma in _SIGMAS], gamma=0.2)
    return vesselness, keep_regions(vesselness > threshold, min_area * size_ratio(green) ** 2)
