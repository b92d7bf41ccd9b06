"""Hiding the black surround from filters, which would otherwise ring along its edge."""

import cv2
import numpy as np

from retinalab.imaging.fov import field_of_view

_DARK = 0.15  # of the image's range
_RIM = np.ones((5, 5), np.uint8)  # the outermost pixels are part surround


def inside_dark_surround(image: np.ndarray) -> np.ndarray:
    """The field of view of a 2-D float image whose four corners are dark; all of any other image."""
    low, high = float(image.min()), float(image.max())
    patch = max(min(image.shape) // 32, 2)
    ends = (slice(None, patch), slice(-patch, None))
    if max(image[rows, columns].max() for rows in ends for columns in ends) >= low + _DARK * (high - low):
        return np.ones(image.shape, bool)
    levels = cv2.convertScaleAbs(image - low, alpha=255 / (high - low))
    # An image and its transpose are outlined the same way round, so that their masks agree to the pixel.
    turned = cv2.transpose(levels)
    this, other = ((each.shape, each.tobytes()) for each in (levels, turned))
    inside = field_of_view(levels) if this <= other else np.ascontiguousarray(field_of_view(turned).T)
    return inside & inside.T if this == other else inside


def without_rim(inside: np.ndarray) -> np.ndarray:
    core = cv2.erode(inside.astype(np.uint8), _RIM).view(bool)
    return core if core.any() else inside


def fill_surround(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A float32 2-D image whose values outside `inside` go on smoothly from those within."""
    if inside.all() or not inside.any():
        return image
    weight = inside.astype(np.float32)
    return np.where(inside, image, _spread(image * weight, weight))


def _spread(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Pull-push: where a level of the pyramid knows too little, the next coarser one fills in."""
    if weight.min() > 1e-3 or weight.size == 1:
        return weighted / weight
    coarse = _spread(cv2.pyrDown(weighted), cv2.pyrDown(weight))
    guess = cv2.pyrUp(coarse, dstsize=weight.shape[::-1])
    doubt = 0.01 * (1 - weight)
    return (weighted + doubt * guess) / (weight + doubt)
