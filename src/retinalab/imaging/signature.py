"""A photograph's pattern of vessels, by which it is known again after resizing or saving in another form."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from retinalab.imaging.capture import OUTLINE_SIDE, Photograph
from retinalab.imaging.window import Window

SIDE = 32
SAME = 0.8  # signatures of resized copies correlate by about 0.95, and those of different eyes by under 0.7
_ALL_PAIRS = 2048  # up to this many are compared each with each
_BUCKET = 128


def signature(photograph: Photograph) -> np.ndarray:
    """SIDE * SIDE int8 from the middle of the field, without the light and outline that all images share."""
    field = Window.around(photograph, photograph.inside)
    middle = Window(field.left + field.width / 5, field.top + field.height / 5, 0.6 * field.width, 0.6 * field.height)
    small = middle.cut(photograph.overview(OUTLINE_SIDE)[..., 1], 4 * SIDE).astype(np.float32)
    detail = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2.4) - cv2.GaussianBlur(small, (0, 0), 6), (SIDE, SIDE))
    # Squashed, so that the bright disc does not outweigh the vessels.
    return np.rint(127 * np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-3))).astype(np.int8).ravel()


def lookalikes(signatures: np.ndarray) -> np.ndarray:
    """(pairs, 2): each row that shows an eye again, after the first row that shows it."""
    first = np.arange(len(signatures))
    for bucket in _buckets(signatures):
        rows = bucket[signatures[bucket].any(axis=1)]  # blank images match nothing, but all share a bucket
        unit = signatures[rows].astype(np.float32)
        unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-6)
        for start in range(0, len(rows), _ALL_PAIRS):
            alike = unit[start : start + _ALL_PAIRS] @ unit.T > SAME
            for matches in alike[alike.sum(axis=1) > 1]:
                if len(groups := np.unique(first[rows[matches]])) > 1:
                    first[np.isin(first, groups)] = groups[0]
    again = np.flatnonzero(first != np.arange(len(first)))
    return np.column_stack([first[again], again])


def _buckets(signatures: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of rows, such that two lookalikes share one with a chance of over 99% (Charikar 2002)."""
    if len(signatures) <= _ALL_PAIRS:
        yield np.arange(len(signatures))
        return
    bits = math.ceil(math.log2(len(signatures) / _BUCKET))
    tables = math.ceil(math.log(0.01) / math.log(1 - (1 - math.acos(SAME) / math.pi) ** bits))
    # The legacy generator's stream is frozen, so the folds cannot change with NumPy's version.
    planes = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), (SIDE**2, tables * bits))
    blocks = np.array_split(signatures, len(signatures) // _ALL_PAIRS)
    sides = np.concatenate([block @ planes > 0 for block in blocks]).reshape(-1, tables, bits)
    for table in range(tables):
        codes = sides[:, table] @ 2 ** np.arange(bits)
        order = np.argsort(codes, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
