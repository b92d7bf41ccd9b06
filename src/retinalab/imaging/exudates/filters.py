"""Neighbourhood filters. Lengths are given for a 512 px image, and scale with the image's size."""

import cv2
import numpy as np

REFERENCE_SIZE = 512


def size_ratio(image: np.ndarray) -> float:
    return len(image) / REFERENCE_SIZE


def kernel_side(image: np.ndarray, radius: float) -> int:
    """Return the odd side length, in the image's own pixels, of a window of this radius."""
    return 2 * max(round(radius * size_ratio(image)), 1) + 1


def shrink(image: np.ndarray, step: int) -> np.ndarray:
    side = max(len(image) // step, 1)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    sigma *= size_ratio(image)
    step = int(sigma // 2)
    if step < 2:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    return cv2.resize(cv2.GaussianBlur(shrink(image, step), (0, 0), sigma / step), image.shape[:2])


def median(image: np.ndarray, radius: float) -> np.ndarray:
    """Return the local median of a float32 plane. A wide window is sampled coarsely."""
    side = kernel_side(image, radius)
    if side <= 5:
        return cv2.medianBlur(image, side)
    step = max(side // 10, 1)
    small = shrink(image, step)
    # OpenCV takes wide windows on bytes only. A monotone code keeps the median, and this one is finest near 0.
    unit = float(np.abs(small).mean()) + 1e-6
    coded = cv2.convertScaleAbs(np.arcsinh(small / unit).clip(-4, 4), alpha=31.75, beta=127)
    levels = unit * np.sinh((np.arange(256, dtype=np.float32) - 127) / 31.75)
    return cv2.resize(cv2.LUT(cv2.medianBlur(coded, side // step | 1), levels), image.shape)


def dilate(image: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(image, _structuring_element(kernel_side(image, radius)))


def erode(image: np.ndarray, radius: float) -> np.ndarray:
    return cv2.erode(image, _structuring_element(kernel_side(image, radius)))


def distance_to(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest true pixel, capped at the image's side."""
    return np.minimum(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3), len(mask)) / size_ratio(mask)


def _structuring_element(side: int) -> np.ndarray:
    # Wide squares are separable, and so several times faster than discs.
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE if side <= 7 else cv2.MORPH_RECT, (side, side))
