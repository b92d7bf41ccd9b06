"""Preprocessing: the field mask, illumination correction, CLAHE and camera-independent contrast."""

from dataclasses import dataclass

import cv2
import numpy as np

from retinalab.imaging.exudates.filters import blur, dilate, erode, kernel_side, median
from retinalab.imaging.surround import fill_surround

RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.212, -0.523, 0.311]])
_LUMINANCE = 110  # the grey level to which the retina is brought
_RIM = 3  # the aperture's edge is soft and often fringed
_MIN_DEPTH = 0.04  # keeps the noise of an image without vessels from being amplified


@dataclass(frozen=True)
class Enhanced:
    field: np.ndarray  # bool: the field of view without its rim
    adjusted: np.ndarray  # uint8 RGB with even luminance
    equalised: np.ndarray  # uint8: that luminance after CLAHE
    cleaned: np.ndarray  # uint8: `equalised` after the morphological clean-up
    # float32: each colour's excess over the retina around it, where -1 is about a vessel's depth in green.
    red: np.ndarray
    green: np.ndarray
    blue: np.ndarray
    broad: np.ndarray  # green's excess over a far wider surround, which keeps the inside of large plaques

    def brightness(self) -> np.ndarray:
        """Return local contrast in 64 levels. It saturates, so that plaques do not lift thresholds over faint spots."""
        green = blur(self.green, 0.7)
        excess = np.maximum(green - 0.3, 2 * (green - median(green, 6)) - 0.15)  # as a patch, or as a spot
        return cv2.convertScaleAbs(np.tanh(2 * np.maximum(excess, 0)), alpha=63)


def enhance(pixels: np.ndarray, clahe_clip: float) -> Enhanced:
    """Preprocess a square uint8 RGB image that is 0 outside the field of view."""
    field = field_mask(pixels)
    valid = field if field.any() else np.ones_like(field)
    planes = [fill_surround(plane.astype(np.float32), valid) for plane in cv2.split(pixels)]
    adjusted, luminance = adjust_luminance(cv2.merge(planes))
    equalised = cv2.createCLAHE(clahe_clip, (8, 8)).apply(luminance)
    # A closing fills dark specks. An opening would take the smallest exudates with the noise.
    cleaned = erode(dilate(equalised, 1), 1)

    wide = [_background(plane, 64) for plane in planes]
    level = float(np.median(wide[1][valid][::7])) + 1
    floor = wide[1] + 0.2 * level  # the offset stabilises the ratio in shadows
    # Haze, gamma and pigment scale the contrast of vessels and of lesions alike.
    dips = blur(planes[1] - median(planes[1], 12), 1) / floor
    depth = max(-float(np.quantile(dips[valid][::3], 0.02)), _MIN_DEPTH)
    broad = (planes[1] - wide[1]) / (floor * depth)

    # Where exudates crowd they would lift even a median, so what is bright is painted out first.
    bright = np.clip(blur(broad, 1) - 0.5, 0, 1)
    backgrounds = [
        _background(plane + bright * (background - plane), 20) for plane, background in zip(planes, wide, strict=True)
    ]
    floor = backgrounds[1] + 0.2 * level
    # Blue is nearly black in many cameras, so its base borrows from green's.
    bases = (backgrounds[0] + 0.2 * level, floor, 0.5 * (backgrounds[2] + floor))
    red, green, blue = (
        (plane - background) / (base * depth)
        for plane, background, base in zip(planes, backgrounds, bases, strict=True)
    )
    return Enhanced(field, adjusted, equalised, cleaned, red, green, blue, broad)


def field_mask(pixels: np.ndarray) -> np.ndarray:
    inside = (pixels[..., 0] > 0).view(np.uint8)
    side = kernel_side(inside, _RIM)
    return cv2.erode(inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))).view(bool)


def adjust_luminance(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divide Y by the illumination and keep I and Q. Returns the RGB image and its Y, as uint8."""
    y, i, q = cv2.split(cv2.transform(image, RGB_TO_YIQ))
    y = _LUMINANCE * y / (blur(y, 32) + 1)
    adjusted = cv2.transform(cv2.merge([y, i, q]), np.linalg.inv(RGB_TO_YIQ))
    return cv2.convertScaleAbs(np.maximum(adjusted, 0)), cv2.convertScaleAbs(y)


def _background(plane: np.ndarray, radius: float) -> np.ndarray:
    """Estimate the background by a local median, which is robust to lesions, after removing the light's gradient."""
    slope = blur(plane, 2 * radius)
    return np.maximum(slope + median(plane - slope, radius), 0)
