"""The pictures of a result, with their keys."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from retinalab.imaging.window import Window
from retinalab.inference import segments
from retinalab.inference.pictures import HEAT_COLOURS, model_input
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.saliency.maps import SaliencyMap
from retinalab.inference.saliency.names import METHODS

_LONGEST = 1200  # pixels, enough for an enlarged picture
_CLOSE_UP = 0.8  # a window that spans less of the photograph is shown alone


@dataclass(frozen=True)
class Figure:
    """A picture on the page.

    Attributes:
        pixels: uint8 RGB, or None if there is only a note.
        key: The CSS colour of each thing that is marked.
        scale: The CSS colours of a heat map, from least to most.
    """

    title: str
    pixels: np.ndarray | None = None
    note: str = ""
    key: dict[str, str] = field(default_factory=dict)
    scale: list[str] = field(default_factory=list)


def input_figures(sight: PreprocessedImage, caption: str) -> list[Figure]:
    """Return the photograph and the model's input."""
    seen = _sentences(caption, "Mirrored." * sight.view.window.mirrored)
    return [
        Figure("Photograph", sight.picture(_LONGEST), caption),
        Figure("What the model saw", model_input(sight), seen),
    ]


def segment_figures(found: segments.Segmentation) -> list[Figure]:
    """Return what a segmenter marked, at the scale of the part of the photograph that it saw."""
    pixels, remark = _framed(partial(segments.overlay, found, key=False), found.sight.view.window)
    key = {name: _css(colour) for name, colour in found.colours.items()}
    return [Figure("What the model marked", pixels, remark, key)]


def map_figure(found: SaliencyMap, caption: str) -> Figure:
    """Return a saliency map, at the scale of the part of the photograph that the model saw."""
    pixels, remark = _framed(found.overlay, found.sight.view.window)
    title, note = f"{METHODS[found.method]} for {found.label}", _sentences(caption, remark, found.note)
    return Figure(title, pixels, note, scale=[_css(colour) for colour in HEAT_COLOURS[::15].tolist()])


def _framed(draw: Callable[[int], np.ndarray], window: Window) -> tuple[np.ndarray, str]:
    """Draw over the photograph, given its longest side. If the window is small, return only that, and a remark."""
    if max(window.width, window.height) >= _CLOSE_UP:
        return draw(_LONGEST), ""
    return window.mirror(False).crop(draw(round(_LONGEST / 2 / min(window.width, window.height)))), "Close-up."


def _sentences(caption: str, *remarks: str) -> str:
    return " ".join(filter(None, [caption and f"{caption}.", *remarks]))


def _css(colour: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
