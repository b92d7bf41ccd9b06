"""Thresholds from fuzzy c-means. Pixels of one grey level share their memberships, so histograms are clustered."""

import cv2
import numpy as np

_ITERATIONS = 30
_TOLERANCE = 0.05  # grey levels


def fuzzy_centroids(histograms: np.ndarray, clusters: int, iterations: int = _ITERATIONS) -> np.ndarray:
    """Return the (n, clusters) centroids of (n, levels) non-empty histograms, with fuzziness 2."""
    levels = np.arange(histograms.shape[1], dtype=np.float32)
    fractions = (histograms / histograms.sum(axis=1, keepdims=True)).astype(np.float32)
    mean = fractions @ levels
    std = np.sqrt((fractions * np.square(levels - mean[:, None])).sum(axis=1))
    centroids = mean + std * np.linspace(-1, 1, clusters, dtype=np.float32)[:, None]
    for _ in range(iterations):
        inverse_distance = 1 / (np.square(levels - centroids[..., None]) + 1e-4)
        weights = np.square(inverse_distance / inverse_distance.sum(axis=0)) * fractions
        previous, centroids = centroids, weights @ levels / weights.sum(axis=2)
        if np.abs(centroids - previous).max() < _TOLERANCE:
            break
    return centroids.T


def mixed_threshold(image: np.ndarray, valid: np.ndarray, window: int, clusters: int, alpha: float) -> np.ndarray:
    """Return alpha T_local + (1 - alpha) T_global at each pixel of a square uint8 image, from its `valid` pixels.

    Each T is the mean of the centroids. Windows overlap by half, and T_local is interpolated between their centres.
    """
    if not valid.any():
        return np.full(image.shape, np.inf, np.float32)
    size, levels = len(image), int(image.max()) + 1
    cells = max(round(2 * size / window), 2)
    cell = np.arange(size) * cells // size
    bins = ((cell[:, None] * cells + cell) * levels + image)[valid]
    counts = np.bincount(bins, minlength=cells * cells * levels).reshape(cells, cells, levels)
    overall = float(fuzzy_centroids(counts.sum(axis=(0, 1))[None], clusters).mean())

    windows = counts[:-1, :-1] + counts[1:, :-1] + counts[:-1, 1:] + counts[1:, 1:]
    local = np.full(windows.shape[:2], overall, np.float32)
    filled = windows.any(axis=2)
    local[filled] = fuzzy_centroids(windows[filled], clusters).mean(axis=1)
    at = (np.arange(size, dtype=np.float32) + 0.5) * (cells / size) - 1
    x, y = np.meshgrid(at, at)
    return alpha * cv2.remap(local, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) + (1 - alpha) * overall
