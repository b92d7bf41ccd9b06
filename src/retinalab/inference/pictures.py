"""Maps drawn over the photograph that they belong to."""

from pathlib import Path

import cv2
import numpy as np

from retinalab.imaging.overlay import FALSE_ALARM
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.outputs import Outputs

LONGEST = 1600  # the longest side, in pixels, of an image that is written to a file

# Blue through cyan to white: none is a colour of the retina, and lightness alone gives the order.
_STOPS = np.array([(40, 70, 255), FALSE_ALARM, (255, 255, 255)])
HEAT_COLOURS: np.ndarray = np.stack(
    [np.interp(np.arange(256), (60, 170, 255), part) for part in _STOPS.T], axis=1
).astype(np.uint8)


def heat_overlay(sight: PreprocessedImage, heat: np.ndarray, longest: int = LONGEST) -> np.ndarray:
    """Draw a (size, size) heat map of the model's input, from 0 to 1, over the photograph. Return uint8 RGB."""
    picture = cv2.convertScaleAbs(sight.picture(longest), alpha=0.75)
    heat = sight.placed(heat, picture.shape)
    opacity = np.minimum(heat * 1.3, 0.8)
    colours = HEAT_COLOURS[(heat * 255).astype(np.uint8)]
    return outlined(cv2.blendLinear(colours, picture, opacity, 1 - opacity), sight)


def model_input(sight: PreprocessedImage) -> np.ndarray:
    """Return the model's input as uint8 RGB. An IMF band is signed, so mid-grey stands for zero."""
    levels = sight.levels[..., :3]  # a fourth channel marks the disc
    if levels.dtype != np.uint8:
        reach = max(float(np.quantile(np.abs(levels), 0.995)), 1e-6)
        levels = (127.5 + 127.5 * levels / reach).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(levels, (*levels.shape[:2], 3)))


def write_png(path: Path, pixels: np.ndarray, outputs: Outputs) -> None:
    """Write uint8 grey or RGB pixels as one of a command's `outputs`."""
    with outputs.replacing(path) as scratch:
        scratch.write_bytes(cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes())


def outlined(picture: np.ndarray, sight: PreprocessedImage) -> np.ndarray:
    """Outline a tight crop, so that the unmarked area outside it is not mistaken for a negative result."""
    if window := sight.close_up:
        left, top, width, height = window.box(picture.shape)
        cv2.rectangle(picture, (left - 1, top - 1), (left + width, top + height), (170, 170, 170))
    return picture
