"""Filtering of connected components by area and elongation."""

import cv2
import numpy as np


def keep_regions(mask: np.ndarray, min_area: float, max_elongation: float | None = None) -> np.ndarray:
    """Return `mask` without small or elongated components. Elongation is length over width, at any angle."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    rows, columns = np.nonzero(mask)
    region = labels[rows, columns].astype(np.intp)
    area = np.bincount(region, minlength=count)
    keep = area >= min_area
    if max_elongation is not None:

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(region, values, count) / np.maximum(area, 1)

        y, x = rows - mean(rows)[region], columns - mean(columns)[region]
        xx, yy, xy = mean(x * x), mean(y * y), mean(x * y)
        middle = (xx + yy) / 2 + 1 / 12  # a pixel's own variance, so that a line is one pixel wide
        spread = np.hypot((xx - yy) / 2, xy)
        keep &= middle + spread <= max_elongation**2 * (middle - spread)
    kept = np.zeros_like(mask)
    kept[rows, columns] = keep[region]
    return kept
