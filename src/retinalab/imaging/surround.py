"""Inpainting of the black surround, along whose edge filters would otherwise ring."""

import cv2
import numpy as np

from retinalab.imaging.fov import field_of_view

_DARK = 0.15  # of the image's range
_RIM = np.ones((5, 5), np.uint8)  # the outermost pixels are part surround


def inside_dark_surround(image: np.ndarray) -> np.ndarray:
    """Return the field-of-view mask of a 2-D float image. It is all true unless the four corners are dark."""
    low, high = float(image.min()), float(image.max())
    patch = max(min(image.shape) // 32, 2)
    ends = (slice(None, patch), slice(-patch, None))
    if max(image[rows, columns].max() for rows in ends for columns in ends) >= low + _DARK * (high - low):
        return np.ones(image.shape, bool)
    levels = cv2.convertScaleAbs(image - low, alpha=255 / (high - low))
    # An image and its transpose are processed in one orientation, so that their masks agree to the pixel.
    turned = cv2.transpose(levels)
    this, other = ((each.shape, each.tobytes()) for each in (levels, turned))
    inside = field_of_view(levels) if this <= other else np.ascontiguousarray(field_of_view(turned).T)
    return inside & inside.T if this == other else inside


def erode_rim(inside: np.ndarray) -> np.ndarray:
    core = cv2.erode(inside.astype(np.uint8), _RIM).view(bool)
    return core if core.any() else inside


def fill_surround(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return a float32 2-D image with the values outside the mask `inside` extrapolated smoothly from within."""
    if inside.all() or not inside.any():
        return image
    weight = inside.astype(np.float32)
    return np.where(inside, image, _pull_push(image * weight, weight))


def _pull_push(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Interpolate by pull-push: where a pyramid level has too little weight, the next coarser one fills in."""
    if weight.min() > 1e-3 or weight.size == 1:
        return weighted / weight
    coarse = _pull_push(cv2.pyrDown(weighted), cv2.pyrDown(weight))
    guess = cv2.pyrUp(coarse, dstsize=weight.shape[::-1])
    coarse_weight = 0.01 * (1 - weight)
    return (weighted + coarse_weight * guess) / (weight + coarse_weight)
