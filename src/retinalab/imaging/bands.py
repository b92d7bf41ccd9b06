"""The IMF filter, which keeps a range of an image's intrinsic mode functions (modes)."""

import re
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BeforeValidator, Field

from retinalab.imaging.emd import Engine, decompose, sift_modes
from retinalab.imaging.line_emd import line_modes
from retinalab.settings import settings

MAX_MODE = 10
STEPS_PER_LEVEL = 64  # a band is stored as int16, in this fraction of a grey level
_ENGINES: dict[str, Engine] = {"fast": sift_modes, "pyemd": line_modes}

Side = Annotated[int, Field(ge=16, le=4096)]


def _parse_band(band: object) -> object:
    if band is None or str(band).lower() == "none":
        return None
    text = "-".join(map(str, band)) if isinstance(band, list | tuple) else str(band)
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 1 <= first <= last <= MAX_MODE:
        raise ValueError(f"give the first and last mode to keep, from 1 to {MAX_MODE}, such as 3-5; or none")
    return first, last


@settings
class ImfFilter:
    """Keeps the modes from `band[0]` to `band[1]`, where 1 is the finest. A `band` of None disables it."""

    engine: Literal["fast", "pyemd"] = "fast"
    band: Annotated[tuple[int, int] | None, BeforeValidator(_parse_band)] = None
    working_size: Side | None = None

    def layers(self, channel: np.ndarray, inside: np.ndarray, modes: int) -> np.ndarray:
        return decompose(channel.astype(np.float32), modes, inside, _ENGINES[self.engine])

    def keep_band(self, image: np.ndarray, inside: np.ndarray, size: int) -> np.ndarray:
        """Return the band of a uint8 (height, width, channels) image, as int16 (size, size, channels).

        It is zero where the image has too few modes, as a blank one does.
        """
        assert self.band is not None
        first, last = self.band
        channels = [self.layers(channel, inside, last)[:-1] for channel in np.moveaxis(image, 2, 0)]
        bands = [
            cv2.resize(modes[first - 1 :].sum(axis=0), (size, size), interpolation=cv2.INTER_AREA) for modes in channels
        ]
        return np.rint(np.dstack(bands) * STEPS_PER_LEVEL).clip(-32767, 32767).astype(np.int16)
