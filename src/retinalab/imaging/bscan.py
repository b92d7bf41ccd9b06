"""Preprocessing of OCT B-scans, whose depth, noise floor and gain differ between devices and exports."""

from dataclasses import replace

import cv2
import numpy as np

from retinalab.imaging.capture import Photograph, View
from retinalab.imaging.window import Window

_OVERVIEW = 128
_LEAST_HEIGHT = 0.6  # of the frame: most scans get this window, so that a thick retina still looks thick
_MARGIN = 0.06  # of the frame, above and below the retina
_WHITE = 250
_LEAST_LAYERING = 1.2  # in the file's own proportions, where a fundus has about 1
_VIVID = 40  # grey levels between the channels of a colour
_PANEL_STEP = 20  # grey levels by which a picture of the fundus differs from the background of the scan
_LEAST_RANGE = 32  # grey levels, so that the noise of an empty scan is not amplified


def bscan_view(scan: Photograph, size: int, crop: bool) -> View:
    """Return a B-scan at (size, size), with its noise floor at black and its brightest layer at white.

    A scan in black on white is inverted first. One in false colours keeps those, and all its rows.

    Args:
        scan: The file.
        size: The side of the result in pixels.
        crop: Whether to keep only the rows round the retina, without any picture of the fundus beside the scan.
    """
    pane = scan_pane(scan) if crop else Window()
    colours = pane.read(scan, _OVERVIEW)
    if is_colour_coded(colours):  # the scale differs between devices, and scaling the channels would destroy it
        return View(pane.read(scan, size), np.ones((size, size), bool), pane)
    upright = np.arange(256, dtype=np.uint8)[:: -1 if _is_black_on_white(colours.min(axis=2)) else 1]
    overview = upright[colours].max(axis=2)
    inside = ~_white_padding(overview)
    floor, top = np.percentile(overview[inside], [25, 99.8])
    levels = (np.arange(256) - floor) * 255 / max(top - floor, _LEAST_RANGE)
    table = levels.round().clip(0, 255).astype(np.uint8)
    rows = _around_retina(cv2.LUT(overview, table) * inside) if crop else Window()
    window = replace(pane, top=rows.top, height=rows.height)
    pixels = cv2.LUT(window.read(scan, size), table[upright]) * rows.cut_mask(inside, size)[..., None]
    return View(pixels, np.ones((size, size), bool), window)


def is_colour_coded(pixels: np.ndarray) -> bool:
    """Return whether an RGB image is in a rainbow scale. That begins with blue, which no grey scan or fundus has."""
    is_blue = pixels[..., 2].astype(int) - pixels[..., 0] > _VIVID
    return bool(is_blue.mean() > 0.03 and (np.ptp(pixels, axis=2) > _VIVID).mean() > 0.1)


def scan_pane(scan: Photograph) -> Window:
    """Return the B-scan's columns. Many exports have a square infrared picture on one side of it."""
    overview = Window().read(scan, _OVERVIEW).mean(axis=2)[: int(0.8 * _OVERVIEW)]  # a caption may lie below
    # A picture's edge is a step in most rows and, unlike that of a shadow, in the vitreous at the top too.
    changes = np.abs(overview[:, 2:] - overview[:, :-2])
    steps = np.minimum(np.median(changes, axis=0), 2 * np.median(changes[: _OVERVIEW // 8], axis=0))
    places = np.arange(1, _OVERVIEW - 1)
    for side in (1, -1):
        widths = (places if side == 1 else _OVERVIEW - 1 - places) / _OVERVIEW
        is_square = (np.abs(widths * scan.width / scan.height - 1) < 0.3) & (widths < 0.7)
        if (strength := steps * is_square).max() > _PANEL_STEP:
            start = round(widths[strength.argmax()] * _OVERVIEW) + 2
            panel, rest = np.split(overview[:, ::side], [start], axis=1)
            if abs(np.median(panel) - np.median(rest)) > _PANEL_STEP and _layering(rest) > max(
                1.3 * _layering(panel), _LEAST_LAYERING * scan.height / scan.width
            ):
                return Window(left=start / _OVERVIEW * (side == 1), width=1 - start / _OVERVIEW)
    return Window()


def _layering(part: np.ndarray) -> float:
    """Return how much more a picture changes downwards than across."""
    smooth = cv2.GaussianBlur(part[:, 2:-4], (0, 0), 1)
    down, across = (np.abs(np.diff(smooth, axis=axis)).mean() + 0.1 for axis in (0, 1))
    return float(down / across)


def _is_black_on_white(overview: np.ndarray) -> bool:
    """Return whether the scan is a negative, in which most of the frame and the vitreous at its top are light."""
    return bool(min(np.median(overview[~_white_padding(overview)]), np.median(overview[: len(overview) // 10])) > 140)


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
