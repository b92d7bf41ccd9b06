"""Detection of the field of view, the part of the frame that shows the eye.

A thumbnail gives the surround's colour and a rough outline. Rays across that outline then find the edge in
the full image, so the cost barely grows with its size.
"""

from itertools import combinations, product

import cv2
import numpy as np

_THUMBNAIL = 160  # long side, in pixels
_NOISE = 4  # grey levels by which sensor noise and JPEG move a flat surround
_BLACK = 12  # a surround up to this level cannot be mistaken for retina
_WHITE = 200
_ELLIPSE_TOLERANCE = 0.008  # how far an edge may lie from a fitted ellipse, as a fraction of its radius

_CORNERS = list(product((slice(0, 3), slice(-3, None)), repeat=2))
_ANGLES = np.linspace(0, 2 * np.pi, 240, endpoint=False)
_RAYS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
# Where a ray is sampled, in rough radii: mostly inwards, since glare and notches swell the rough outline.
_SAMPLE_RADII = np.linspace(0.84, 1.05, 64, dtype=np.float32)


def field_of_view(image: np.ndarray) -> np.ndarray:
    """Return a bool (H, W) mask of the field in a uint8 RGB (H, W, 3) or grey (H, W) image.

    The mask is convex, so dark lesions stay in it. It leaves out printed text and the orientation notch of
    a round field. An image in which no surround is found is True everywhere.
    """
    outline = _outline(np.ascontiguousarray(image)) if min(image.shape[:2]) >= 16 else None
    if outline is None:
        return np.ones(image.shape[:2], bool)
    mask = np.zeros(image.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(outline * 16).astype(np.int32)), (1,), shift=4)
    inner = _inside_black_ring(image, mask)
    return mask.view(bool) if inner is None else inner & mask.view(bool)


def _inside_black_ring(image: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Return the field within the camera's black surround, if a white surround encloses that; otherwise None."""
    if image[[0, 0, -1, -1], [0, -1, 0, -1]].reshape(4, -1).min(axis=1).sum() < 3 * _WHITE:
        return None
    step = np.ones((max(mask.shape) // 200 * 2 + 3,) * 2, np.uint8)
    core = cv2.erode(mask, step)
    rim = image[core > cv2.erode(core, step)]
    if not len(rim) or (rim.reshape(len(rim), -1).max(axis=1) <= _BLACK).mean() < 0.2:
        return None
    return field_of_view(cv2.bitwise_and(image, image, mask=core))


def _outline(image: np.ndarray) -> np.ndarray | None:
    """Return (x, y) points around the field, some perhaps beyond the frame, or None without a surround."""
    size = np.array(image.shape[1::-1])
    small_size = np.maximum(np.rint(size * _THUMBNAIL / size.max()), 16).astype(int)
    small = cv2.resize(image, small_size.tolist(), interpolation=cv2.INTER_LINEAR)
    surround = _surround_colour(small)
    if surround is None:
        return None
    hull = _rough_hull(cv2.medianBlur(_contrast(small, surround), 3))
    if hull is None:
        return None
    cell = size / small_size
    hull = (hull + 0.5) * cell - 0.5
    moments = cv2.moments(hull.astype(np.float32))
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    rough = _ray_lengths(hull - centre) + cell.max() / 2
    at_frame = (np.abs(centre + rough[:, None] * _RAYS - (size - 1) / 2) > (size - cell) / 2).any(axis=1)

    edge, sharp = _edges(image, surround, centre, rough)
    # Smooth grey retina can pass for a grey surround, but only an aperture has a sharp edge.
    if surround.max() > _BLACK and sharp[~at_frame].sum() <= 0.6 * (~at_frame).sum():
        return None
    ellipse = _fit_ellipse(edge, sharp)
    if ellipse is None:
        radii = np.where(sharp, edge, rough + at_frame * 2 * cell.max())
    else:
        # A sharp edge well inside the ellipse is a real cut, such as a black bar across the top.
        radii = np.where(sharp & (edge < ellipse * (1 - _ELLIPSE_TOLERANCE)), edge, ellipse)
    # Filling a polygon includes the pixels that its outline passes through.
    return centre + (radii[:, None] - 0.5) * _RAYS


def _surround_colour(small: np.ndarray) -> np.ndarray | None:
    """Return the neutral colour that two corners share, or None. The others may hold text or the field itself."""
    patches = np.stack([small[corner].reshape(9, -1) for corner in _CORNERS])
    corners = np.sort(patches, axis=1)[:, 4].tolist()
    neutral = sorted((colour for colour in corners if max(colour) - min(colour) <= 2 * _NOISE), key=sum)
    for first, second in combinations(neutral, 2):
        if abs(max(first) - max(second)) <= _NOISE or max(second) <= _BLACK:
            return (np.array(first) + second) // 2
    return None


def _contrast(pixels: np.ndarray, surround: np.ndarray) -> np.ndarray:
    """Return each pixel's largest difference from the surround in any channel."""
    largest = np.zeros(pixels.shape[:2], np.uint8)
    for channel, level in zip(cv2.split(pixels), surround, strict=True):
        np.maximum(largest, cv2.absdiff(channel, np.full_like(channel, level)), out=largest)
    return largest


def _rough_hull(contrast: np.ndarray) -> np.ndarray | None:
    """Return the convex hull of the large regions that differ from the surround."""
    # At least two corners are surround, so the second lowest contrast is the noise floor.
    floor = sorted(int(contrast[corner].max()) for corner in _CORNERS)[1] + _NOISE // 2
    lit = contrast[contrast > floor]
    if not lit.size:
        return None
    # Glare in the surround grows with the exposure, so the threshold does too.
    regions = (contrast > max(floor, 0.08 * lit.mean())).view(np.uint8)
    # The opening erases lettering, and cuts loose any that touches the field.
    opened = cv2.morphologyEx(regions, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    if max(areas, default=0) < 0.02 * contrast.size:
        return None
    # Atrophy or a lash may split the field into several parts.
    parts = [contour for contour, area in zip(contours, areas, strict=True) if area > 0.1 * max(areas)]
    return cv2.convexHull(np.concatenate(parts))[:, 0]


def _ray_lengths(polygon: np.ndarray) -> np.ndarray:
    """Return how far each ray runs from the origin before it leaves a convex polygon."""
    normals = (np.roll(polygon, -1, axis=0) - polygon)[:, ::-1] * (1, -1)
    normals /= (normals * polygon).sum(axis=1, keepdims=True)
    return 1 / (normals @ _RAYS.T).max(axis=0)


def _edges(
    image: np.ndarray, surround: np.ndarray, centre: np.ndarray, rough: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the radius of the strongest step on each ray, and whether it is a step down to the surround."""
    ends = (rough[:, None] * _RAYS).astype(np.float32)
    x, y = (ends[:, axis, None] * _SAMPLE_RADII + float(centre[axis]) for axis in (0, 1))
    samples = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    profiles = cv2.blur(_contrast(samples, surround).astype(np.float32), (3, 1))
    span = 8
    inner, outer = profiles[:, :-span], profiles[:, span:]
    # Dividing by what remains outside favours the aperture's edge over that of a bright rim within it.
    start = ((inner - outer) / (outer + 4 * _NOISE)).argmax(axis=1)
    start = np.maximum(start - 1, 0)
    window = np.minimum(start[:, None] + np.arange(span + 1), len(_SAMPLE_RADII) - 1)
    step = profiles[np.arange(len(_RAYS))[:, None], window]
    # The middle of the fall is the one place that blur and rescaling do not move.
    fall = np.maximum(step[:, :-1] - step[:, 1:], 0) ** 2 + 1e-6
    middle = start + fall @ (np.arange(span) + 0.5) / fall.sum(axis=1)
    sharp = step.max(axis=1) > 2 * step[:, -1] + 1.5 * _NOISE
    return rough * (_SAMPLE_RADII[0] + middle * (_SAMPLE_RADII[1] - _SAMPLE_RADII[0])), sharp


def _fit_ellipse(edge: np.ndarray, sharp: np.ndarray) -> np.ndarray | None:
    """Return each ray's radius on the upright ellipse through the sharp edges, or None if there is none.

    Apertures are round, and become upright ellipses when a dataset is resized to squares. The fit carries
    the outline across sectors too dim to show an edge.
    """
    count = int(sharp.sum())
    if count < len(_RAYS) // 4:
        return None
    unit = edge.mean()
    points = (edge[:, None] * _RAYS)[sharp] / unit
    terms = np.hstack([points**2, points])  # a x^2 + b y^2 + c x + d y = 1

    # RANSAC over evenly spread quadruples instead of random ones, so that the answer is repeatable.
    spreads = np.array([[0, 0.25, 0.5, 0.75], [0, 0.1, 0.5, 0.6], [0, 0.15, 0.3, 0.45]])
    picks = ((np.arange(17)[:, None, None] / 17 + spreads).reshape(-1, 4) * count).astype(int) % count
    candidates = _solve(terms[picks])
    # The left side of the equation changes twice as fast as the radius.
    tolerance = 2 * _ELLIPSE_TOLERANCE
    conic = candidates[np.minimum(np.abs(candidates @ terms.T - 1), tolerance).sum(axis=1).argmin()]
    for _ in range(2):
        conic = _solve(terms[np.abs(terms @ conic - 1) < tolerance])
    error = terms @ conic - 1
    fits = (np.abs(error) < tolerance).sum() >= max(count / 2, len(_RAYS) / 4)
    spills = (error > 2 * tolerance).mean() > 0.1
    if not fits or spills or not 0 < conic[0] / 4 < conic[1] < 4 * conic[0]:
        return None
    square, linear = _RAYS**2 @ conic[:2], _RAYS @ conic[2:]
    return unit * 2 / (linear + np.sqrt(linear**2 + 4 * square))


def _solve(terms: np.ndarray) -> np.ndarray:
    """Solve `terms @ conic = 1` by least squares; the ridge keeps points on a straight side solvable."""
    normal = terms.swapaxes(-1, -2) @ terms + 1e-9 * np.eye(4)
    return np.linalg.solve(normal, terms.sum(axis=-2)[..., None])[..., 0]
