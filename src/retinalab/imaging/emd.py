"""Two-dimensional empirical mode decomposition.

Envelopes are smoothed maximum and minimum filters (Bhuiyan, Adhami and Khan 2008), whose window follows the
spacing of the extrema. That takes milliseconds, where interpolating surfaces through the extrema takes minutes.
"""

from collections.abc import Callable

import cv2
import numpy as np

from retinalab.imaging.surround import fill_surround, inside_dark_surround, without_rim

# Takes a float32 image, the mask of its real pixels and the most modes wanted; returns them, finest first.
Engine = Callable[[np.ndarray, np.ndarray, int], list[np.ndarray]]

_MAX_SIFTS = 3
_SETTLED = 0.05  # sifting stops when the envelopes' mean is this share of the mode, in RMS
_LINES = 28  # rows and columns on which the spacing is measured
# The mean spacing more than doubles with each mode and leaves only illumination by the third.
# The least spacing grows slowly; a low quantile is the same without hanging on a single pair of extrema.
_SPACING_QUANTILE = 0.02
_RIPPLE = 0.1  # swings below this share of the RMS swing are left over from the last mode


def sift_modes(image: np.ndarray, inside: np.ndarray, most: int) -> list[np.ndarray]:
    modes: list[np.ndarray] = []
    residue, window = image, 1
    tolerance = 1e-6 * float(np.abs(image).max())
    while len(modes) < most:
        # Within a window of the frame, the last mode's envelopes leave extrema that the image does not have.
        core = np.s_[window:-window, window:-window]
        period = _short_period(residue[core], inside[core], tolerance) or _short_period(residue, inside, tolerance)
        if period is None:
            break
        window = max(period // 2 * 2 + 1, window + 2)
        modes.append(_sift(residue, window))
        residue = residue - modes[-1]
    return modes


def decompose(
    image: np.ndarray, modes: int = 5, inside: np.ndarray | None = None, engine: Engine = sift_modes
) -> np.ndarray:
    """Split a 2-D image into `modes` modes, finest first, and the residue, stacked on a first axis.

    The layers sum to the image. There are fewer modes if the image runs out of extrema. `inside` marks the
    field of view, beyond which the modes are zero; by default a dark surround is looked for.
    """
    image = np.asarray(image)
    if image.ndim != 2 or image.size == 0 or not np.isfinite(image).all():
        raise ValueError(f"decompose takes a 2-D array of finite numbers; this one has shape {image.shape}")
    image = image.astype(np.result_type(image, np.float32), copy=False)
    work = np.ascontiguousarray(image, np.float32)
    inside = without_rim(inside_dark_surround(work) if inside is None else inside)
    found = engine(fill_surround(work, inside), inside, modes)
    layers = np.empty((len(found) + 1, *image.shape), image.dtype)
    weight, layers[-1] = inside.astype(np.float32), image
    for index, mode in enumerate(found):
        layers[index] = mode * weight
        layers[-1] -= layers[index]
    return layers


def _sift(mode: np.ndarray, window: int) -> np.ndarray:
    square = np.ones((window, window), np.uint8)
    for _ in range(_MAX_SIFTS):
        envelopes = cv2.addWeighted(cv2.dilate(mode, square), 0.5, cv2.erode(mode, square), 0.5, 0)
        mean = cv2.blur(envelopes, (window, window))
        mode = mode - mean
        if cv2.norm(mean) <= _SETTLED * cv2.norm(mode):
            break
    return mode


def _short_period(image: np.ndarray, inside: np.ndarray, tolerance: float) -> int | None:
    """A short distance between like extrema along rows and columns, or None if nothing oscillates.

    Lines are used because a ridge, such as a vessel or a plane wave, has no isolated 2-D extremum.
    """
    along = (_oscillations(image, inside, tolerance), _oscillations(image.T, inside.T, tolerance))
    periods, swings = (np.concatenate(parts) for parts in zip(*along, strict=True))
    if not len(periods):
        return None
    periods = periods[swings >= _RIPPLE * cv2.norm(swings) / len(swings) ** 0.5]
    rank = round(_SPACING_QUANTILE * (len(periods) - 1))
    return int(np.partition(periods, rank)[rank])


def _oscillations(image: np.ndarray, inside: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The length and the smaller swing of each full oscillation on a sample of the rows."""
    step = max(len(image) // _LINES, 1)
    lines, real = (np.ascontiguousarray(each[step // 2 :: step]) for each in (image, inside))
    if lines.size == 0:
        return np.empty(0, np.int64), np.empty(0, np.float32)
    # The lines are laid end to end; oscillations that span two of them are dropped at the end.
    values, known = lines.ravel(), real.ravel()
    slopes = values[1:] - values[:-1]
    counted = (np.abs(slopes) > tolerance) & known[1:] & known[:-1]
    counted[lines.shape[1] - 1 :: lines.shape[1]] = False
    places = np.flatnonzero(counted)
    rising, row = slopes[places] > 0, places // lines.shape[1]
    turns = np.flatnonzero((rising[1:] != rising[:-1]) & (row[1:] == row[:-1])) + 1
    places, row = places[turns], row[turns]
    swings = np.abs(np.diff(values[places]))
    same_line = row[2:] == row[:-2]
    return (places[2:] - places[:-2])[same_line], np.minimum(swings[1:], swings[:-1])[same_line]
