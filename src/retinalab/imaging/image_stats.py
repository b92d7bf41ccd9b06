"""Image statistics that reflect the camera and the export rather than the eye."""

import cv2
import numpy as np
from PIL import Image

from retinalab.imaging.appearance import Appearance, appearance
from retinalab.imaging.capture import OUTLINE_SIDE, Photograph
from retinalab.imaging.retina_check import why_no_retina

IMAGE_STATS = np.dtype(
    [
        ("size", "f4", 2),  # width and height
        ("format", "S5"),
        ("quality", "f4"),  # of a JPEG; 0 for other formats
        ("border", "f4", 4),  # its area fraction and brightness; the field's relative width and height
        ("colour", "f4", 3),  # the field's median, which lesions hardly move
        ("objection", "S80"),  # the result of `why_no_retina`, or empty
        ("appearance", "f4", len(Appearance._fields)),
    ]
)
_STANDARD_TABLE_MEAN = 57.625  # the mean of the JPEG standard's luminance table, which encoders call quality 50


def image_stats(photograph: Photograph) -> np.ndarray:
    """Return a photograph's `IMAGE_STATS` record."""
    image, inside = photograph.overview(OUTLINE_SIDE), photograph.inside
    width, height = cv2.boundingRect(inside.view(np.uint8))[2:]
    field, surround = (image[::6, ::6][part[::6, ::6]] for part in (inside, ~inside))
    brightness = np.median(surround) if surround.size else 0
    return np.array(
        (
            (photograph.width, photograph.height),
            photograph.format,
            _jpeg_quality(photograph),
            (1 - inside.mean(), brightness, width / inside.shape[1], height / inside.shape[0]),
            np.median(field, axis=0) if field.size else 0,
            why_no_retina(photograph) or "",
            appearance(photograph),
        ),
        IMAGE_STATS,
    )


def _jpeg_quality(photograph: Photograph) -> float:
    """Estimate the libjpeg quality setting from the luminance quantisation table."""
    if photograph.format != "JPEG":
        return 0
    with Image.open(photograph.path) as image:
        scale = 100 * float(np.mean(next(iter(getattr(image, "quantization", {}).values()), 1))) / _STANDARD_TABLE_MEAN
    return round(100 - scale / 2 if scale <= 100 else 5000 / scale)
