"""Colour and contrast steps on uint8 (height, width, channels) images."""

import cv2
import numpy as np

from retinalab.imaging.surround import fill_surround

_LUMINANCE = np.array([[0.2989, 0.5870, 0.1140]])


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.transform(image, _LUMINANCE).reshape(*image.shape[:2], 1)


def stretch(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Min-max scale an image by the range within the mask `inside`, so that printed text has no effect."""
    low, high = cv2.minMaxLoc(image.max(axis=2), inside.view(np.uint8))[:2]
    levels = (np.arange(256) - low) * (255 / max(high - low, 1))
    return cv2.LUT(image, levels.round().clip(0, 255).astype(np.uint8)).reshape(image.shape)


def even_light(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return an RGB image's local contrast, centred on mid-grey, which removes exposure and colour cast."""
    side = 96
    small = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    core = cv2.resize(inside.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA) > 0.99
    filled = np.dstack([fill_surround(channel.astype(np.float32), core) for channel in cv2.split(small)])
    # A median, so that large lesions do not become their own background.
    background = cv2.GaussianBlur(cv2.medianBlur(filled.round().astype(np.uint8), 13).astype(np.float32), (0, 0), 2)
    gain = 160 / (np.maximum(background, grey(background)) + 10)
    background, gain = (cv2.resize(values, image.shape[1::-1]) for values in (background, gain))
    return (128.5 + (image - background) * gain).clip(0, 255).astype(np.uint8)


def clahe(image: np.ndarray, clip: float, tiles: int = 8) -> np.ndarray:
    """Apply contrast-limited adaptive histogram equalisation (CLAHE); in colour, to the lightness only."""
    equalise = cv2.createCLAHE(clip, (tiles, tiles)).apply
    if image.shape[2] == 1:
        return equalise(image[..., 0])[..., None]
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = equalise(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
