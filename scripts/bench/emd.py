"""The decomposition on one core, beside EMD-signal along the rows."""

import math
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from common import Row, best_of
from skimage import data

from retinalab.imaging.emd import decompose
from retinalab.imaging.line_emd import row_modes


def rows() -> Iterator[Row]:
    cv2.setNumThreads(1)
    for size in (224, 448):
        grey = cv2.resize(cv2.cvtColor(data.retina(), cv2.COLOR_RGB2GRAY), (size, size), interpolation=cv2.INTER_AREA)
        image = cv2.createCLAHE(2.0, (8, 8)).apply(grey) / np.float32(255)
        theirs = best_of(partial(row_modes, image, 5), 2) if size == 224 else math.nan
        yield f"Five modes of a {size} px image", best_of(partial(decompose, image), 20), "EMD-signal by rows", theirs
