"""Two-dimensional empirical mode decomposition.

Envelopes are smoothed maximum and minimum filters (Bhuiyan, Adhami and Khan 2008), whose window follows the
spacing of the extrema. That takes milliseconds, where interpolating surfaces through the extrema takes minutes.
"""

from collections.abc import Callable

import cv2
import numpy as np

from retinalab.imaging.surround import erode_rim, fill_surround, inside_dark_surround

# Takes a float32 image, the mask of its real pixels and the maximum number of modes; returns them, finest first.
Engine = Callable[[np.ndarray, np.ndarray, int], list[np.ndarray]]

_MAX_SIFTS = 3
_SIFT_TOLERANCE = 0.05  # sifting stops when the envelopes' mean is this fraction of the mode, in RMS
_LINES = 28  # rows and columns on which the spacing is measured
# The mean spacing more than doubles with each mode and leaves only illumination by the third.
# The minimum grows slowly, and a low quantile is like it but does not depend on a single pair of extrema.
_SPACING_QUANTILE = 0.02
_LARGEST_BLOCK = 31 * 2**20  # glibc takes no note of blocks above 32 MiB
_RIPPLE = 0.1  # amplitudes below this fraction of their RMS are left over from the last mode


def sift_modes(image: np.ndarray, inside: np.ndarray, max_modes: int) -> list[np.ndarray]:
    """Extract up to `max_modes` modes by sifting, finest first. This is the default `Engine`."""
    modes: list[np.ndarray] = []
    residue, window = image, 1
    tolerance = 1e-6 * cv2.norm(image, cv2.NORM_INF)
    while len(modes) < max_modes:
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
    """Split an image into intrinsic mode functions (modes) and a residue, which sum to the image.

    Args:
        image: (height, width) finite values.
        modes: How many to extract. There are fewer if the image runs out of extrema.
        inside: The field-of-view mask, outside which modes are zero. By default it is detected.
        engine: The function that extracts the modes.

    Returns:
        (modes + 1, height, width): the modes, finest first, then the residue.
    """
    image = np.asarray(image)
    if image.ndim != 2 or image.size == 0 or not np.isfinite(image).all():
        raise ValueError(f"decompose takes a 2-D array of finite numbers; this one has shape {image.shape}")
    image = image.astype(np.result_type(image, np.float32), copy=False)
    work = np.ascontiguousarray(image, np.float32)
    # glibc keeps as much freed memory as twice the largest block that it has seen. Without this one, which is never
    # touched, each call would get its temporary arrays from the kernel anew, for a third of its time.
    np.empty(min(16 * work.nbytes, _LARGEST_BLOCK), np.uint8)
    inside = erode_rim(inside_dark_surround(work) if inside is None else inside)
    found = engine(fill_surround(work, inside), inside, modes)
    layers = np.empty((len(found) + 1, *image.shape), image.dtype)
    weight, layers[-1] = inside.astype(np.float32), image
    for index, mode in enumerate(found):
        layers[-1] -= np.multiply(mode, weight, out=layers[index])
    return layers


def _sift(residue: np.ndarray, window: int) -> np.ndarray:
    square = np.ones((window, window), np.uint8)
    mode, upper, lower = residue.copy(), np.empty_like(residue), np.empty_like(residue)
    for _ in range(_MAX_SIFTS):
        both = cv2.add(cv2.dilate(mode, square, upper), cv2.erode(mode, square, lower), upper)
        twice_mean = cv2.blur(both, (window, window), lower)
        cv2.scaleAdd(twice_mean, -0.5, mode, mode)
        if cv2.norm(twice_mean) / 2 <= _SIFT_TOLERANCE * cv2.norm(mode):
            break
    return mode


def _short_period(image: np.ndarray, inside: np.ndarray, tolerance: float) -> int | None:
    """Return a low quantile of the oscillation periods along rows and columns, or None if there are none.

    Lines are used because a ridge, such as a vessel or a plane wave, has no isolated 2-D extremum.
    """
    along = (_oscillations(image, inside, tolerance), _oscillations(image.T, inside.T, tolerance))
    periods, amplitudes = (np.concatenate(parts) for parts in zip(*along, strict=True))
    if not len(periods):
        return None
    periods = periods[amplitudes >= _RIPPLE * cv2.norm(amplitudes) / len(amplitudes) ** 0.5]
    rank = round(_SPACING_QUANTILE * (len(periods) - 1))
    return int(np.partition(periods, rank)[rank])


def _oscillations(image: np.ndarray, inside: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the period and the smaller amplitude of each full oscillation on a sample of the rows."""
    step = max(len(image) // _LINES, 1)
    lines, real = (np.ascontiguousarray(each[step // 2 :: step]) for each in (image, inside))
    if lines.size == 0:
        return np.empty(0, np.int64), np.empty(0, np.float32)
    # The lines are laid end to end; oscillations that span two of them are dropped at the end.
    values, known = lines.ravel(), real.ravel()
    slopes = values[1:] - values[:-1]
    counted = (np.abs(slopes) > tolerance) & known[1:] & known[:-1]
    counted[lines.shape[1] - 1 :: lines.shape[1]] = False
    positions = np.flatnonzero(counted)
    rising, row = slopes[positions] > 0, positions // lines.shape[1]
    turns = np.flatnonzero((rising[1:] != rising[:-1]) & (row[1:] == row[:-1])) + 1
    positions, row = positions[turns], row[turns]
    amplitudes = np.abs(np.diff(values[positions]))
    same_line = row[2:] == row[:-2]
    return (positions[2:] - positions[:-2])[same_line], np.minimum(amplitudes[1:], amplitudes[:-1])[same_line]
