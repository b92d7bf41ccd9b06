"""Colour and contrast steps on uint8 (height, width, channels) images."""

import cv2
import numpy as np

_LUMINANCE = np.array([[0.2989, 0.5870, 0.1140]])


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.transform(image, _LUMINANCE).reshape(*image.shape[:2], 1)


def stretch(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Min-max scaling by the field of view's own range, so that printed text does not set it."""
    low, high = cv2.minMaxLoc(image.max(axis=2), inside.view(np.uint8))[:2]
    levels = (np.arange(256) - low) * (255 / max(high - low, 1))
    return cv2.LUT(image, levels.round().clip(0, 255).astype(np.uint8)).reshape(image.shape)


def clahe(image: np.ndarray, clip: float, tiles: int = 8) -> np.ndarray:
    """Contrast-limited adaptive histogram equalisation; of the lightness alone in a colour image."""
    equalise = cv2.createCLAHE(clip, (tiles, tiles)).apply
    if image.shape[2] == 1:
        return equalise(image[..., 0])[..., None]
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = equalise(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
