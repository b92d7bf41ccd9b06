"""Masks drawn over photographs."""

from collections.abc import Collection, Iterable, Mapping
from itertools import cycle

import cv2
import numpy as np

# Distinct under colour blindness, and from the retina's own reds and yellows.
HIT, FALSE_ALARM, MISS = (255, 255, 255), (0, 230, 255), (60, 60, 255)
_COLOURS = (FALSE_ALARM, MISS, HIT, (0, 200, 90), (255, 110, 255), (0, 0, 0))
_USUAL_COLOURS = {"artery": (255, 40, 40), "vein": MISS}


Colour = tuple[int, int, int]


def marked(picture: np.ndarray, found: np.ndarray, truth: np.ndarray, see_through: bool = False) -> np.ndarray:
    """Dim an RGB image, and draw true positives in white, false alarms in cyan and misses in blue.

    With `see_through` the true positives are only lightened, as a large structure would hide all that is of interest.
    """
    overlay = _dimmed(picture)
    overlay[found], overlay[truth] = FALSE_ALARM, MISS
    overlay[truth & found] = picture[truth & found] * 0.7 + 0.3 * np.array(HIT) if see_through else HIT
    return overlay


def colours_of(structures: Iterable[str]) -> dict[str, Colour]:
    """Return a colour for each structure."""
    names = list(structures)
    usual = {name: colour for name, colour in _USUAL_COLOURS.items() if name in names}
    others = cycle(colour for colour in _COLOURS if colour not in usual.values())
    return {name: usual.get(name) or next(others) for name in names}


def drawn(picture: np.ndarray, masks: Mapping[str, np.ndarray], outlined: Collection[str] = ()) -> np.ndarray:
    """Dim an RGB image, and draw each structure in its colour.

    Args:
        picture: (height, width, 3) uint8.
        masks: Each structure's pixels, (height, width) bool.
        outlined: The structures to draw as outlines, so that what lies within them can still be seen.
    """
    overlay = _dimmed(picture)
    for name, colour in colours_of(masks).items():
        if name in outlined:
            outlines, _ = cv2.findContours(masks[name].view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(overlay, outlines, -1, colour, max(round(max(picture.shape) / 600), 2))
        else:
            overlay[masks[name]] = colour
    return overlay


def with_key(picture: np.ndarray, colours: Mapping[str, Colour], remark: str = "") -> np.ndarray:
    """Name the colours in a picture's top left corner, with a `remark` below them. The picture is changed in place."""
    lines: list[tuple[str, Colour | None]] = [*colours.items(), *[(remark, None)] * bool(remark)]
    size, font = max(max(picture.shape) // 50, 11), cv2.FONT_HERSHEY_SIMPLEX
    scale, weight, gap = cv2.getFontScaleFromHeight(font, size), max(size // 14, 1), size // 2
    width = max(cv2.getTextSize(text, font, scale, weight)[0][0] + (size + gap) * bool(c) for text, c in lines)
    picture[: len(lines) * (size + gap) + gap, : width + 2 * gap] = 48
    for place, (text, colour) in enumerate(lines, 1):
        bottom = place * (size + gap)
        if colour:
            picture[bottom - size : bottom, gap : gap + size] = colour
        cv2.putText(
            picture, text, (gap + (size + gap) * bool(colour), bottom - 2), font, scale, HIT, weight, cv2.LINE_AA
        )
    return picture


def _dimmed(picture: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(picture, alpha=0.75)
