"""The 32 x 32 signatures in runs of format 1. They find copies that were resized or saved again, and no others."""

import cv2
import numpy as np

from retinalab.imaging.capture import OUTLINE_SIDE, Photograph
from retinalab.imaging.window import Window

SIDE = 32
_MIN_CORRELATION = (
    0.8  # signatures of resized copies correlate by about 0.95, and those of different fundi by under 0.7
)
_LAYERED = 0.35  # the energy of horizontal over that of vertical differences, below which an image is a B-scan
_MIN_CORRELATION_ALONG_LAYERS = 0.75
_BLOCK = 2048


def format_1_signature(photograph: Photograph) -> np.ndarray:
    """Return (SIDE * SIDE,) int8: the band-passed green channel of the middle of the field."""
    field = Window.around(photograph, photograph.inside)
    middle = Window(field.left + field.width / 5, field.top + field.height / 5, 0.6 * field.width, 0.6 * field.height)
    small = middle.cut(photograph.overview(OUTLINE_SIDE)[..., 1], 4 * SIDE).astype(np.float32)
    detail = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2.4) - cv2.GaussianBlur(small, (0, 0), 6), (SIDE, SIDE))
    # Compressed, so that the bright disc does not outweigh the vessels.
    return np.rint(127 * np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-3))).astype(np.int8).ravel()


def format_1_copies_among(signatures: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return, for each row of `signatures`, whether it matches a row of `known`. Both are (images, SIDE * SIDE)."""
    found = np.zeros(len(signatures), bool)
    for known_start in range(0, len(known), _BLOCK):
        if not (block := known[known_start : known_start + _BLOCK]).any():
            continue
        theirs, theirs_along, theirs_layered = _features(block)
        for start in range(0, len(signatures), _BLOCK):
            ours, along, layered = _features(signatures[start : start + _BLOCK])
            alike = ours @ theirs.T > _MIN_CORRELATION
            # The layers of different B-scans lie alike, so these must also agree in what varies along the layers.
            alike[np.ix_(layered, theirs_layered)] &= (
                along[layered] @ theirs_along[theirs_layered].T > _MIN_CORRELATION_ALONG_LAYERS
            )
            found[start : start + _BLOCK] |= alike.any(axis=1)
    return found


def _features(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the signatures and their horizontal differences as unit vectors, and which of them show layers."""
    images = signatures.astype(np.float32).reshape(-1, SIDE, SIDE)
    along, across = np.diff(images, axis=2), np.diff(images, axis=1)
    return (
        _unit_vectors(images),
        _unit_vectors(along),
        (along**2).sum(axis=(1, 2)) < _LAYERED * (across**2).sum(axis=(1, 2)),
    )


def _unit_vectors(images: np.ndarray) -> np.ndarray:
    vectors = images.reshape(len(images), -1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
