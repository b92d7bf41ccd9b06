"""Rules that reject images that are clearly not retinal, since a model is confident on any input.

A retina is smooth apart from its vessels, and is never blue. Within a camera's round field that is enough, since a
cataract can hide all else. Other images must also have a retina's colour and show vessels.
This is not a quality check: a doubtful image passes.
"""

import cv2
import numpy as np

from retinalab.imaging.capture import Photograph

_SIDE = 128  # at this size a median over five pixels erases the vessels and keeps the outlines of objects
_MIN_SIDE = 32
_RATIO_OFFSET = 30  # grey levels added before taking ratios, so that noise in shadows stays small
# The rim of a real field has glare, lashes and eyelids.
_MIDDLE = np.hypot(*(np.mgrid[:_SIDE, :_SIDE] - (_SIDE - 1) / 2)) < 0.35 * _SIDE


def why_no_retina(photograph: Photograph) -> str | None:
    """Return a reason such as "it is blank", or None if the image may show a retina."""
    if min(photograph.width, photograph.height) < _MIN_SIDE:
        return f"it has only {photograph.width} x {photograph.height} pixels"
    image, inside = photograph.overview(256), photograph.inside
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    field = cv2.resize(image[top : top + height, left : left + width], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    surround = image[::4, ::4][~inside[::4, ::4]]
    dark = bool(surround.size) and np.median(surround) < 2 * _RATIO_OFFSET
    # Some exports have a white surround. So do documents, but their content is neither round nor so saturated.
    rounded = inside.sum() < 0.93 * width * height and _chroma(field) > 15
    return _failed_rule(field, framed=bool(dark or rounded))


def is_empty(objection: str) -> bool:
    """Return whether a result of `why_no_retina` means that the image is blank or tiny, whatever its modality."""
    return objection.startswith(("it is blank", "it has only"))


def is_grey(photograph: Photograph) -> bool:
    return bool(np.ptp(photograph.overview(256)[::8, ::8], axis=2).mean() < 2)


def _failed_rule(field: np.ndarray, framed: bool) -> str | None:
    grey = cv2.cvtColor(field, cv2.COLOR_RGB2GRAY)
    red, green, blue = field[_MIDDLE].astype(int).T
    if field[_MIDDLE].std(axis=0).max() < 1.2:
        return "it is blank"
    if (blue > np.maximum(red, green) + 25).mean() > 0.1:
        return "it is blue"

    smooth = cv2.medianBlur(grey, 5)
    level = smooth[_MIDDLE] + float(_RATIO_OFFSET)
    outlines = np.quantile(_local_range(smooth)[_MIDDLE] / level, 0.97)
    grain = (cv2.absdiff(grey, smooth)[_MIDDLE] / level).mean()
    # A dense cataract can be as flat as a drawing, but has no outlines.
    if cv2.inRange(_local_range(field), (0, 0, 0), (0, 0, 0))[_MIDDLE].astype(bool).mean() > 0.3 and (
        outlines > 0.15 or not framed
    ):
        return "it has the flat areas of a document, drawing or screenshot"
    # Ultra-widefield cameras have no blue laser, and their small scale makes vessels look like grain.
    lasers = blue.mean() < 0.1 * green.mean() and 0.6 < red.mean() / green.mean() < 1.6
    if outlines > (0.7 if framed else 0.45):
        return "it has the hard outlines of objects or print"
    if grain > (0.15 if framed or lasers else 0.05):
        return "it has the grain of noise, print or a rough surface"
    if framed:
        return None

    if (np.minimum(red, blue) > 200).mean() > 0.6:
        return "it is as pale as paper"
    warm = not lasers and ((red > green) & (red > blue + 15)).mean() > 0.6
    if not (warm or lasers or _chroma(field) < 4):
        return "it lacks a retina's colours"
    return None if _shows_vessels(field, warm) else "it shows neither vessels nor a camera's round field"


def _chroma(field: np.ndarray) -> float:
    """Return the mean difference between the highest and the lowest channel in the middle of the field."""
    return float(np.ptp(cv2.split(field), axis=0)[_MIDDLE].mean())


def _local_range(image: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def _shows_vessels(field: np.ndarray, in_colour: bool) -> bool:
    """Return whether the darkest thin lines form a long component, and absorb green as blood does."""
    smooth = cv2.GaussianBlur(field[..., :2].astype(np.float32), (0, 0), 1)
    filled = cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (13, 13)))
    inner = np.s_[7:-7, 7:-7]  # at the frame, any slope looks like a valley
    depth, filled = (filled - smooth)[inner], filled[inner]
    valleys = depth[..., 1] > max(float(np.quantile(depth[..., 1], 0.85)), 1.0)
    boxes = cv2.connectedComponentsWithStats(valleys.view(np.uint8))[2][1:]
    if np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]).max(initial=0) < 0.3 * _SIDE:
        return False
    red, green = (depth / (filled + 1))[valleys].mean(axis=0)
    return not in_colour or green > 1.15 * red  # a shadow darkens both alike
