"""Summary statistics that tell kinds of image apart, and differ little between cameras of one kind."""

from typing import NamedTuple

import cv2
import numpy as np

from retinalab.imaging.bscan import is_colour_coded, scan_pane
from retinalab.imaging.capture import OUTLINE_SIDE, Photograph

_SIDE = 128


class Appearance(NamedTuple):
    """Measurements of a thumbnail. Each is clipped where ordinary photographs differ, so that cameras agree."""

    colour: float  # the fraction of the field that is not grey
    saturation: float  # log2 of the saturation of the field's mean colour
    pseudocolour: float  # the excess of green that red and green lasers give
    rounded: float  # 1 if the field's outline cuts off most of its corners
    coverage: float  # the field's fraction of the frame
    elongation: float  # log2 of the field's longer side over its shorter
    gaps: float  # the fraction of a coloured field that is as dark and grey as a surround
    clutter: float  # the fraction of the frame that has edges outside the field
    layering: float  # log2 of vertical over horizontal change
    brightness: float  # the frame's median grey level
    round_field: float  # 1 if the field has the outline that a fundus camera gives


def appearance(photograph: Photograph) -> Appearance:
    """Measure a photograph's appearance."""
    left, top, width, height = cv2.boundingRect(photograph.inside.view(np.uint8))
    box = photograph.inside[top : top + height, left : left + width]
    corners = 1 - box[np.ix_([height // 50, -1 - height // 50], [width // 50, -1 - width // 50])].mean()
    elongation, coverage = abs(np.log2(width / height)), photograph.inside.mean()

    image = cv2.resize(photograph.overview(OUTLINE_SIDE), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    inside = cv2.resize(photograph.inside.view(np.uint8), (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
    core = cv2.erode(inside, np.ones((7, 7), np.uint8)).view(bool)
    core = core if core.any() else np.ones_like(core)
    outside = ~cv2.dilate(inside, np.ones((9, 9), np.uint8)).view(bool)
    channels = cv2.split(image)
    brightest = np.maximum.reduce(channels)
    chroma = (brightest - np.minimum.reduce(channels))[core]
    red, green, blue = cv2.mean(image, core.view(np.uint8))[:3]
    edges = cv2.morphologyEx(brightest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 12
    # Only the middle counts, since the edge of a field and the borders of an export are lines too.
    middle = cv2.GaussianBlur(channels[1].astype(np.float32), (0, 0), 1.5)[8:-8, _SIDE // 4 : -_SIDE // 4]
    down, across = (np.abs(np.diff(middle, axis=axis)).mean() + 0.1 for axis in (0, 1))
    colour = (chroma > 2).mean()
    return Appearance(
        colour=colour,
        saturation=np.log2(np.ptp([red, green, blue]) / (max(red, green, blue) + 10) + 0.03),
        pseudocolour=max(min(green - 3 * blue, green - 0.7 * red) / (max(red, green, blue) + 10), -0.1),
        rounded=corners > 0.5,
        coverage=min(coverage, 0.6),
        elongation=max(elongation, 0.3),
        gaps=((chroma <= 3) & (brightest[core] < 60)).mean() * (colour > 0.1),
        clutter=(edges & outside).mean(),
        layering=min(float(np.log2(down / across)), 0.9),
        brightness=np.median(channels[1]),
        round_field=bool(corners == 1 and elongation < 0.4 and coverage > 0.5 and 0.76 < box.mean() < 0.9),
    )


def looks_like_oct(photograph: Photograph) -> bool:
    """Return whether an image shows a B-scan: layers in grey or false colours, perhaps beside an infrared picture."""
    found = appearance(photograph)
    is_plain = found.colour < 0.5 or is_colour_coded(photograph.overview(OUTLINE_SIDE))
    return bool(is_plain and not found.round_field and (found.layering > 0.8 or scan_pane(photograph).width < 1))
