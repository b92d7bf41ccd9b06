"""Verification of near duplicates: two signatures are aligned by keypoints, and their detail is correlated."""

import cv2
import numpy as np

from retinalab.imaging.keypoints import hamming
from retinalab.imaging.signature import thumbnail

_MATCH_DISTANCE = 36  # bits
_MAX_MATCHES = 24  # only the closest are used, as they are the likeliest to be right
_MIN_INLIERS = 5
_MAX_SCALING = 3.0  # the largest factor by which an alignment may stretch or shrink any direction
_TILE = 12  # pixels of the thumbnail
_MIN_TILES = 6
_MIN_OVERLAP = (0.5, 0.25)  # as fractions of the smaller and of the larger area of detail


# Minimum correlations for a copy. Fine detail that agrees less closely may be a noisy copy, or the camera's dust on
# different eyes, and the shading tells which. A dense cataract shows little but dust, so it needs more.
_MIN_FINE_ALONE = 0.75
_FINE_AND_SHADING = (0.55, 0.7)
_FINE_AND_SHADING_AT_LOW_CONTRAST = (0.45, 0.88)
_LOW_CONTRAST = 0.013

_ANGLES = np.linspace(0, np.pi, 12, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES) ** 2, np.cos(_ANGLES) * np.sin(_ANGLES), np.sin(_ANGLES) ** 2])


def same_image(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two `SIGNATURE` records show the same detail, up to an affine map and a change of colour."""
    affine = _alignment(first, second)
    if affine is None:
        return False
    fine, shading = _agreement(thumbnail(first), thumbnail(second), affine)
    faint = min(first["contrast"], second["contrast"]) < _LOW_CONTRAST
    min_fine, min_shading = _FINE_AND_SHADING_AT_LOW_CONTRAST if faint else _FINE_AND_SHADING
    return fine >= _MIN_FINE_ALONE or (fine >= min_fine and shading >= min_shading)


def _alignment(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """Return the (2, 3) affine map from the first thumbnail to the second, if RANSAC finds a plausible one."""
    if min(first["count"], second["count"]) < _MIN_INLIERS:
        return None
    distances = hamming(first["descriptors"][: first["count"], None], second["descriptors"][: second["count"]])
    nearest, distance = distances.argmin(axis=1), distances.min(axis=1)
    mutual = distances.argmin(axis=0)[nearest] == np.arange(len(nearest))
    matched = np.flatnonzero(mutual & (distance <= _MATCH_DISTANCE))
    matched = matched[np.argsort(distance[matched], kind="stable")[:_MAX_MATCHES]]
    if len(matched) < _MIN_INLIERS:
        return None
    source, target = first["points"][matched].astype(np.float32), second["points"][nearest[matched]].astype(np.float32)
    # OpenCV seeds this RANSAC afresh on each call, so the result is repeatable.
    affine, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=1.5, maxIters=150)
    if affine is None or inliers.sum() < _MIN_INLIERS or not np.isfinite(affine).all():
        return None
    largest, smallest = np.linalg.svd(affine[:, :2], compute_uv=False)
    return affine if largest <= _MAX_SCALING and smallest >= 1 / _MAX_SCALING else None


def _agreement(first: np.ndarray, second: np.ndarray, affine: np.ndarray) -> tuple[float, float]:
    """Return the correlations of the fine detail and of the shading, where both aligned thumbnails have detail.

    The first is a median over tiles, of which shared text or a scale bar fills too few to move it. If the images
    have little else in the same places, both results are 0.
    """
    magnification = abs(np.linalg.det(affine[:, :2]))
    if magnification < 1:  # compare at the coarser resolution
        first, second, affine, magnification = second, first, cv2.invertAffineTransform(affine), 1 / magnification
    aligned = cv2.warpAffine(second, affine, first.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    detailed = _has_detail(first)
    both = (detailed & _has_detail(aligned)).astype(np.float32)
    areas = sorted([float(detailed.sum()), float(_has_detail(second).sum() / magnification)])
    usable = _tile_means(both) > 0.4
    if usable.sum() < _MIN_TILES or (both.sum() < np.multiply(_MIN_OVERLAP, areas)).any():
        return 0.0, 0.0
    fine = np.median(_tile_correlations(_gradient(first) * both, _gradient(aligned) * both)[usable])
    return float(fine), _shading_correlation(first, aligned, both)


def _shading_correlation(first: np.ndarray, second: np.ndarray, both: np.ndarray) -> float:
    inner = cv2.erode(both, np.ones((7, 7), np.uint8)) > 0  # a bright rim comes from the camera, not the eye
    if not inner.any():
        return 0.0
    a, b = (cv2.GaussianBlur(image, (11, 11), 2)[inner] for image in (first, second))
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-6))


def _tile_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each tile's correlation of two (2, height, width) gradients, in the direction where it is lowest.

    The layers of any two OCT scans, or the outlines of any two fields, agree across their edges. Only copies also
    agree along them.
    """

    def covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        products = (a[0] * b[0], a[0] * b[1] + a[1] * b[0], a[1] * b[1])
        return _DIRECTIONS @ np.stack([_tile_means(product) for product in products])

    variances = covariance(first, first) * covariance(second, second)
    return (covariance(first, second) / np.sqrt(np.maximum(variances, 0) + 1e-6)).min(axis=0)


def _has_detail(image: np.ndarray) -> np.ndarray:
    """Return a uint8 mask of the non-zero parts, with small gaps closed and the rim taken off."""
    return cv2.erode(cv2.dilate((image != 0).view(np.uint8), np.ones((5, 5), np.uint8)), np.ones((7, 7), np.uint8))


def _gradient(image: np.ndarray) -> np.ndarray:
    return np.stack([cv2.Sobel(image, -1, dx, 1 - dx, ksize=5) for dx in (1, 0)])


def _tile_means(image: np.ndarray) -> np.ndarray:
    rows, columns = (max(side // _TILE, 1) for side in image.shape)
    return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA).ravel()
