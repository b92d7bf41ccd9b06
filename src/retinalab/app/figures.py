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
from retinalab.targets.structures import CUP, DISC

_LONGEST = 1200  # pixels, enough for an enlarged picture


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


def input_figures(sight: PreprocessedImage) -> list[Figure]:
    """Return the photograph and the model's input."""
    seen = Figure("What the model saw", model_input(sight), "Mirrored." * sight.view.window.mirrored)
    return [Figure("Photograph", sight.picture(_LONGEST)), seen]


def segment_figure(found: segments.Segmentation) -> Figure:
    """Return what a segmenter marked. A disc and its cup are shown at their own scale."""
    photograph, window = found.sight.photograph, found.sight.close_up
    if set(found.colours) <= {DISC, CUP} and (marked := found.mask).any():
        around = Window.around(photograph, marked, margin=int(marked.any(axis=1).sum()) // 2)
        window = around if max(around.width, around.height) < 1 else window  # a disc crop is close enough already
    pixels, remark = _framed(partial(segments.overlay, found, key=False), window)
    return Figure("What the model marked", pixels, remark, {name: _css(rgb) for name, rgb in found.colours.items()})


def map_figure(found: SaliencyMap) -> Figure:
    """Return a saliency map, at the scale of the part of the photograph that the model saw."""
    pixels, remark = _framed(found.overlay, found.sight.close_up)
    scale = [_css(colour) for colour in HEAT_COLOURS[::15].tolist()]
    return Figure(f"{METHODS[found.method]} for {found.label}", pixels, f"{remark} {found.note}", scale=scale)


def _framed(draw: Callable[[int], np.ndarray], window: Window | None) -> tuple[np.ndarray, str]:
    """Draw over the photograph, given its longest side. With a window, return only that part, and a remark."""
    if window is None:
        return draw(_LONGEST), ""
    return window.mirror(False).crop(draw(round(_LONGEST / 2 / min(window.width, window.height)))), "Close-up."


def _css(colour: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
