"""A compact description of an image, by which its copies are recognised.

It holds keypoints, which propose and align a pair of images, and a thumbnail of fine detail, which confirms it.
Saved runs hold signatures, so a change to how they are computed needs a new run format.
"""

import cv2
import numpy as np

from retinalab.imaging.capture import OUTLINE_SIDE, Photograph
from retinalab.imaging.keypoints import WORDS, keypoints

KEYPOINTS = 96
_SIDE = 128  # keypoints are found in an image with the area of a square of this side
_THUMBNAIL_SIDE = 96  # likewise
_LEVELS = (5, 5, 5)  # a byte holds three of the thumbnail's pixels, of five levels each
_UNPACKED = (np.column_stack(np.unravel_index(np.arange(125), _LEVELS)) - 2).astype(np.float32)
_BLACK = 2  # the grey level up to which a pixel may be padding
_NOISE = 0.3  # grey levels; detail weaker than this is not amplified
_STRETCH_TOLERANCE = 0.12  # the difference in log aspect ratio that descriptors tolerate
_MAX_GREY_CHROMA = 4  # the mean range of a pixel's channels, up to which an image has no colour
_B_SCAN_ASPECT = 2.2

SIGNATURE = np.dtype(
    [
        ("descriptors", "<u8", (KEYPOINTS, WORDS)),
        ("points", "<f2", (KEYPOINTS, 2)),  # x and y in the thumbnail
        ("count", "<u4"),  # of keypoints; the other rows are zero
        ("contrast", "<f4"),  # the median amplitude of the detail, as a fraction of the brightness
        ("shape", "<u4", 2),  # the thumbnail's height and width
        ("thumbnail", "u1", _THUMBNAIL_SIDE**2 // len(_LEVELS)),
    ]
)


def signature(photograph: Photograph) -> np.ndarray:
    """Return an image's `SIGNATURE` record. The image may be a fundus photograph, a crop of one or an OCT B-scan."""
    image = photograph.overview(OUTLINE_SIDE)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    to_circle = _stretch_to_circle(photograph.inside)
    content = _convex_hull(grey > _BLACK)
    if to_circle is not None:
        content &= photograph.inside
    record = np.zeros((), SIGNATURE)
    record["shape"] = 1
    left, top, width, height = cv2.boundingRect(content.view(np.uint8))
    if not width:
        return record
    aspects = [stretch * width / height for stretch in _stretches(image, to_circle)]
    box, size = np.s_[top : top + height, left : left + width], _size(_THUMBNAIL_SIDE, aspects[0])
    views = [_detail(grey[box], content[box], _size(_SIDE, aspect)) for aspect in aspects]

    for detail, valid, _ in views:
        allowed = cv2.erode(valid.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=(0,)).view(bool)
        points, descriptors = keypoints(detail, allowed, KEYPOINTS // len(views))
        rows = slice(int(record["count"]), int(record["count"]) + len(points))
        record["points"][rows] = (points + 0.5) * size / detail.shape[::-1] - 0.5
        record["descriptors"][rows], record["count"] = descriptors, rows.stop
    detail, _, record["contrast"] = views[0]
    record["shape"], record["thumbnail"] = size[::-1], _pack(cv2.resize(_blur(detail, 0.7), size))
    return record


def thumbnail(record: np.ndarray) -> np.ndarray:
    """Return a signature's thumbnail: (height, width) float32 from -2 to 2, and 0 where there is no detail."""
    height, width = record["shape"].tolist()
    return _UNPACKED.take(record["thumbnail"], axis=0).ravel()[: height * width].reshape(height, width)


def _pack(detail: np.ndarray) -> np.ndarray:
    levels = np.zeros(_THUMBNAIL_SIDE**2, int)
    levels[: detail.size] = np.clip(np.rint(3.6 * detail), -2, 2).ravel()
    return np.asarray(np.ravel_multi_index(tuple(levels.reshape(-1, len(_LEVELS)).T + 2), _LEVELS))


def _stretches(image: np.ndarray, to_circle: float | None) -> list[float]:
    """Return one or two horizontal stretches, such that an image and a squashed copy have one view in common.

    Descriptors do not survive squashing. So an image is described with its field round, or else as it is, and
    also as it would be in a square frame. A grey square without a round field may be a squashed B-scan, and is
    also described at a B-scan's usual proportions.
    """
    first = to_circle or 1.0
    wanted = [image.shape[0] / image.shape[1], 1.0]
    if to_circle is None and np.ptp(image[::16, ::16], axis=2).mean() < _MAX_GREY_CHROMA:
        wanted.append(_B_SCAN_ASPECT)
    others = [stretch for stretch in wanted if abs(np.log(stretch / first)) > _STRETCH_TOLERANCE]
    return [first, *others[:1]]


def _stretch_to_circle(inside: np.ndarray) -> float | None:
    """Return the horizontal stretch that makes a field round, or None if its outline is not an upright ellipse."""
    contours, _ = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(contours, key=len, default=np.zeros((0, 1, 2)))[::4, 0]
    outline = outline[((outline > 0) & (outline < np.subtract(inside.shape[::-1], 1))).all(axis=1)]  # off the frame
    if len(outline) < 20:
        return None
    points = (outline - outline.mean(axis=0)) / max(inside.shape)
    terms, kept = np.hstack([points**2, points]), np.ones(len(points), bool)  # a x^2 + b y^2 + c x + d y = 1
    for _ in range(4):  # straight cuts lie inside the ellipse, and are dropped
        conic = np.linalg.lstsq(terms[kept], np.ones(kept.sum()))[0]
        error = terms @ conic - 1
        kept = error >= min(-0.02, np.median(error))
    if (np.abs(error) < 0.04).mean() < 0.4 or not 0 < conic[0] / 4 < conic[1] < 4 * conic[0]:
        return None
    return float(np.sqrt(conic[0] / conic[1]))


def _convex_hull(mask: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask.any(axis=1))
    hull = np.zeros(mask.shape, np.uint8)
    if len(rows):
        ends = np.concatenate([mask.argmax(axis=1)[rows], mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)[rows]])
        cv2.fillConvexPoly(hull, cv2.convexHull(np.column_stack([ends, np.tile(rows, 2)]).astype(np.int32)), (1,))
    return hull.view(bool)


def _size(side: int, aspect: float) -> tuple[int, int]:
    """Return the width and height with this aspect ratio, and at most the area of a square of `side`."""
    root = np.sqrt(np.clip(aspect, 1 / 8, 8))
    return int(side * root), int(side / root)


def _detail(grey: np.ndarray, content: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the high-passed, contrast-normalised image, its valid mask, and its original contrast.

    Averages are taken over the content alone, so that the edge of the field or of padding leaves no trace.
    """
    small = cv2.resize(grey.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    covered = cv2.resize(content.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 230
    valid = cv2.erode(covered.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    weight = valid.astype(np.float32)
    detail = (small - _blur(small * weight, 3) / (_blur(weight, 3) + 1e-6)) * weight
    amplitude = _blur(np.abs(detail), 4) / (_blur(weight, 4) + 1e-6)
    contrast = float(np.median((amplitude / (small + 8))[valid][::5])) if valid.any() else 0.0
    return np.tanh(detail / (2 * (amplitude + _NOISE))), valid, contrast


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
