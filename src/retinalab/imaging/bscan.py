"""Preprocessing of OCT B-scans, whose depth, noise floor and gain differ between devices and exports."""

import cv2
import numpy as np

from retinalab.imaging.capture import Photograph, View
from retinalab.imaging.window import Window

_OVERVIEW = 128
_LEAST_HEIGHT = 0.6  # of the frame: most scans get this window, so that a thick retina still looks thick
_MARGIN = 0.06  # of the frame, above and below the retina
_WHITE = 250
_LEAST_RANGE = 32  # grey levels, so that the noise of an empty scan is not amplified


def bscan_view(scan: Photograph, size: int, crop: bool) -> View:
    """Return a B-scan at (size, size), with its noise floor at black and its brightest layer at white.

    Args:
        scan: The file.
        size: The side of the result in pixels.
        crop: Whether to keep only the rows round the retina, at the full width.
    """
    overview = Window().read(scan, _OVERVIEW).max(axis=2)
    inside = ~_white_padding(overview)
    floor, top = np.percentile(overview[inside], [25, 99.8])
    levels = (np.arange(256) - floor) * 255 / max(top - floor, _LEAST_RANGE)
    table = levels.round().clip(0, 255).astype(np.uint8)
    window = _around_retina(cv2.LUT(overview, table) * inside) if crop else Window()
    pixels = cv2.LUT(window.read(scan, size), table) * window.cut_mask(inside, size)[..., None]
    return View(pixels, np.ones((size, size), bool), window)


def _white_padding(overview: np.ndarray) -> np.ndarray:
    """Return the white wedges at the frame's edge, with which some devices fill a scan that they have straightened."""
    kernel = np.ones((3, 3), np.uint8)
    white = cv2.copyMakeBorder((overview >= _WHITE).view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    # A saturated layer reaches the sides too, so only what touches the top or the bottom counts.
    regions = cv2.connectedComponents(white[:, 1:-1])[1]
    padding = cv2.dilate(np.isin(regions[1:-1], regions[[0, -1], 0]).view(np.uint8), kernel).view(bool)
    return padding & (padding.mean() < 0.5)  # more than that is a scan shown in black on white


def _around_retina(overview: np.ndarray) -> Window:
    """Return the window of full width that holds the bright layers."""
    tissue = cv2.medianBlur(overview, 5) > 64
    if not tissue.any():
        return Window()
    first, last = np.percentile(np.nonzero(tissue)[0] + 0.5, [0.2, 99.8]) / len(overview)
    height = float(np.clip(last - first + 2 * _MARGIN, _LEAST_HEIGHT, 1))
    return Window(top=float(np.clip((first + last - height) / 2, 0, 1 - height)), height=height)
