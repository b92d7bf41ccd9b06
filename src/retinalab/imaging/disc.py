"""Optic disc localisation.

No single cue is safe: exudates and reflections are bright too, and vessels also meet at forks. The disc is
the one place that is bright, crossed by thick vessels, and pointed at by the vessels around it.
"""

from typing import NamedTuple

import cv2
import numpy as np

SEARCH_SIDE = 350
"""The least short side, in pixels, at which to decode an image for `locate_disc`."""

DISC_FRACTION = 0.55
"""The disc's diameter over the side of the view in which it is segmented."""

# A disc's radius as a fraction of the field's width: in a 45 degree photograph, and in an Optos frame.
_RADIUS_FRACTION = 0.075
_RADIUS_FRACTION_WIDEFIELD = 0.021
# That radius in pixels at the working scale, where the main vessels are two or three pixels wide.
_RADIUS = 18
_RADIUS_WIDEFIELD = 10
_RATIO_OFFSET = 20  # grey levels added before taking ratios, so that noise in shadows stays small


class Disc(NamedTuple):
    """A circle, in the pixels of the image it was found in."""

    x: float
    y: float
    radius: float


def locate_disc(image: np.ndarray, inside: np.ndarray, *, widefield: bool = False) -> Disc:
    """Locate the disc in a whole uint8 RGB (H, W, 3) or grey (H, W) frame whose field of view is `inside`.

    If no disc is visible, the result is the best candidate; for a blank image, it is the field's centre.
    """
    if not inside.any():
        inside = np.ones_like(inside)
    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    typical = max(width, height) * (_RADIUS_FRACTION_WIDEFIELD if widefield else _RADIUS_FRACTION)
    fallback = Disc(left + (width - 1) / 2, top + (height - 1) / 2, typical)
    radius = _RADIUS_WIDEFIELD if widefield else _RADIUS
    # Even sides let the search run at exactly half this size.
    size = (2 * round(width * radius / typical / 2), 2 * round(height * radius / typical / 2))
    if min(width, height, *size) < 32:
        return fallback

    box = (slice(top, top + height), slice(left, left + width))
    small = _resize(image[box], size)
    field = _resize(inside[box].astype(np.uint8) * 255, size) == 255
    # The aperture's edge is soft and often fringed, and would pass for a vessel.
    field = cv2.erode(field.view(np.uint8), _round_kernel(3), borderValue=(0,)).view(bool)
    red, green = (small, small) if small.ndim == 2 else cv2.split(small)[:2]
    if not field.any() or np.ptp(green[field]) == np.ptp(red[field]) == 0:
        return fallback
    grey = bool(cv2.absdiff(red, green).mean() < 1)
    red, green = _fill_surround(red, field), _fill_surround(green, field)
    vessels = _vessel_orientation(green, field, radius)
    if grey:
        # An angiogram's vessels are bright. Flecks and exudates are too, but they point nowhere.
        inverted = _vessel_orientation(255 - green, field, radius)
        if _convergence(inverted, radius).max() > _convergence(vessels, radius).max():
            red, green, vessels = 255 - red, 255 - green, inverted

    x, y, found = _fit_rim(red, green, _search(red, green, vessels, field, grey, widefield), radius, grey)
    x, y = (
        np.clip((x + 0.5) * width / size[0] - 0.5, 0, width - 1),
        np.clip((y + 0.5) * height / size[1] - 0.5, 0, height - 1),
    )
    return Disc(left + float(x), top + float(y), typical * found / radius)


def _resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize without aliasing; halving is several times faster than averaging by an arbitrary factor."""
    while image.shape[1] >= 4 * size[0]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return _halve(cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR))


def _halve(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _round_kernel(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32, copy=False), (0, 0), sigma)


def _fill_surround(channel: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Extrapolate the field's brightness over the surround, so that no filter responds to the border."""
    window = (15, 15)
    weight = field.astype(np.float32)
    shade = (cv2.blur(channel * weight, window) + 1e-3 * float(channel[field].mean())) / (
        cv2.blur(weight, window) + 1e-3
    )
    return np.where(field, channel, cv2.convertScaleAbs(shade))


def _vessel_orientation(green: np.ndarray, field: np.ndarray, radius: int) -> np.ndarray:
    """Return the strength of dark lines times the cosine and sine of twice their direction, at half size."""
    # A closing alone would also fill the gaps between exudates, which are no darker than the median.
    closed = cv2.morphologyEx(green, cv2.MORPH_CLOSE, _round_kernel(radius // 4))
    background = np.minimum(closed, cv2.medianBlur(green, radius | 1))
    depth = _blur(cv2.subtract(background, green) / (background + np.float32(_RATIO_OFFSET)), 0.8)
    dx, dy = cv2.Sobel(depth, -1, 1, 0), cv2.Sobel(depth, -1, 0, 1)
    # In the structure tensor, spots such as haemorrhages cancel out and lines add up.
    cos, sin = (_blur(_halve(term * field), radius / 14) for term in (dy * dy - dx * dx, -2 * dx * dy))
    energy = np.sqrt(cos * cos + sin * sin) + 1e-12
    # Saturation keeps one black lash or scar from outweighing many vessels.
    strength = np.sqrt(energy)
    gain = np.tanh(strength / (4 * strength.mean())) / energy
    return np.stack([cos, sin]) * gain


def _convergence(vessels: np.ndarray, radius: int) -> np.ndarray:
    """Return how strongly the vessels within a few disc radii of each pixel converge on it."""
    reach = 2 * radius  # four radii at half size
    y, x = np.mgrid[-2 * reach : 2 * reach + 1, -2 * reach : 2 * reach + 1]
    squared = x * x + y * y
    weight = np.exp(-squared / (2 * reach**2)) / (squared + 1) ** 1.25
    kernels = ((x * x - y * y) * weight, 2 * x * y * weight)
    along, across = (
        cv2.filter2D(term, -1, kernel.astype(np.float32), borderType=cv2.BORDER_CONSTANT)
        for term, kernel in zip(vessels, kernels, strict=True)
    )
    return _blur(along + across, radius / 8)


def _brightness(channel: np.ndarray, radius: float) -> np.ndarray:
    """Return how much brighter a disc-sized patch is than its surroundings, at half size."""
    # The median removes vessels and small exudates, and the logarithm uneven lighting.
    level = np.log(cv2.medianBlur(_halve(channel), int(radius) | 1) + np.float32(_RATIO_OFFSET))
    return _blur(level, radius / 2) - _blur(level, 1.5 * radius)


def _search(
    red: np.ndarray, green: np.ndarray, vessels: np.ndarray, field: np.ndarray, grey: bool, widefield: bool
) -> list[int]:
    """Return the (x, y) that maximises the sum of the cues' z-scores."""
    radius = _RADIUS_WIDEFIELD if widefield else _RADIUS
    half = radius / 2
    cues = [
        _convergence(vessels, radius),
        # The trunks leave the disc upwards and downwards.
        cv2.GaussianBlur(-vessels[0], (0, 0), 0.6 * half, sigmaY=1.8 * half, borderType=cv2.BORDER_CONSTANT),
    ]
    if not grey:
        cues.append(_brightness(red, half) + _brightness(green, half))
    elif not widefield:
        # A grey disc is bright in red-free light, but dark in autofluorescence.
        cues.append(np.abs(_brightness(green, half)))
    valid = _halve(field.view(np.uint8) * 255) > 0
    score = np.sum([(cue - cue[valid].mean()) / (cue[valid].std() + 1e-6) for cue in cues], axis=0)
    if widefield:
        # Lids and lashes fill the margins, which a disc does not reach even when the gaze is steered.
        depth = cv2.distanceTransform(np.pad(valid, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        score *= np.minimum(1.5 * depth / depth.max(), 1)
    y, x = np.unravel_index(np.where(valid, score, -np.inf).argmax(), score.shape)
    return [2 * int(x), 2 * int(y)]


def _fit_rim(red: np.ndarray, green: np.ndarray, guess: list[int], radius: int, grey: bool) -> Disc:
    """Return the circle near `guess` across which brightness falls most consistently."""
    shift, extent = round(0.9 * radius), round(1.6 * radius)
    side = 2 * (shift + extent) + 1
    patches = [cv2.getRectSubPix(channel, (side, side), guess) for channel in (red, green)]
    # A closing wipes out the vessels and leaves the rim where it is.
    closed = [cv2.morphologyEx(patch, cv2.MORPH_CLOSE, _round_kernel(radius // 4)) for patch in patches]
    level = _blur(cv2.addWeighted(closed[0], 0.5, closed[1], 0.5, 0, dtype=cv2.CV_32F), 1)
    slope = np.dstack([cv2.Sobel(level, -1, 1, 0), cv2.Sobel(level, -1, 0, 1)])
    # With steepness capped, a faint whole rim beats the steep edge of the cup or of one exudate.
    steepness = np.linalg.norm(slope, axis=2, keepdims=True)
    slope = slope / (steepness + 2 * steepness.mean() + 1e-6)

    offsets = np.mgrid[-extent : extent + 1, -extent : extent + 1].T.astype(np.float32)
    distance = np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-6
    radii = radius * np.linspace(0.65, 1.4, 11)
    rings = [np.exp(-((distance - float(r)) ** 2) / 2) for r in radii]
    fits = np.stack([cv2.matchTemplate(slope, -offsets / distance * r / r.sum(), cv2.TM_CCORR) for r in rings])
    if grey:
        fits = np.abs(fits)
    # Where the rim is faint, stay near the guess.
    fits *= np.exp(-np.add.outer(*[np.linspace(-1, 1, 2 * shift + 1) ** 2] * 2) / 4)
    ring, y, x = np.unravel_index(fits.argmax(), fits.shape)
    if fits.max() <= 0:
        return Disc(guess[0], guess[1], radius)
    return Disc(guess[0] + int(x) - shift, guess[1] + int(y) - shift, float(radii[ring]))
