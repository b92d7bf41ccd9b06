"""Conversion of images with any bit depth to 8-bit grey levels.

Cameras store 8, 10, 12 or 14 bits in 16, often without saying so. The depth is taken from the file if it declares
one, and otherwise from the values. Where two depths are plausible, the image is refused.
"""

import math

import cv2
import numpy as np

_DEPTHS = (8, 10, 12, 14, 16)
_OVERSHOOT = 0.1  # the fraction of their range by which resampling and noise take values past black or white
_OUTLIERS = 0.005  # the largest fraction of the values that hot pixels may be
_ADVICE = "Save it with 8 bits per channel, or scaled to the full range of 16 bits"


def to_uint8(values: np.ndarray, white: int | None = None, *, inverted: bool = False) -> np.ndarray:
    """Scale an image to the grey levels 0 to 255.

    Args:
        values: (height, width) or (height, width, 3), of bool, integers or floats.
        white: The largest possible value, if the file declares it. For signed integers, the width of their range.
        inverted: Whether the lowest value stands for white.

    Returns:
        A uint8 array of the same shape.

    Raises:
        ValueError: If the values that stand for black and white are ambiguous.
    """
    if values.dtype.kind == "b":
        values, white = values.astype(np.uint8), 1
    if values.dtype == np.uint8 and white in (None, 255):
        levels = values
    elif white is not None and white < 255 and values.dtype.kind == "u":
        levels = np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    elif values.dtype.kind == "f":
        levels = _from_floats(np.nan_to_num(values.astype(np.float32), posinf=2**16 - 1, neginf=0))
    else:
        if values.dtype.kind == "i":
            values, white = _to_unsigned(values, white)
        if values.itemsize > 2 and (peak := _robust_max(values)) >= 2**16:
            raise ValueError(f"its values reach {peak:.0f}, which is beyond 16 bits. {_ADVICE}")
        values = values.clip(0, 2**16 - 1).astype(np.uint16) if values.itemsize > 2 else values.astype(np.uint16)
        if inverted and _robust_max(values) >= 2**15:
            values, inverted = ~values, False  # the bits in use may be counted down from the top
        white = _infer_white(values, white)
        levels = (np.arange(2**16) * 256 // (white + 1)).clip(0, 255).astype(np.uint8)[values]
    return 255 - levels if inverted else levels


def _from_floats(values: np.ndarray) -> np.ndarray:
    """Convert floats that run from 0 to 1, or that hold the levels of an integer image."""
    low, peak = -_robust_max(-values), _robust_max(values)
    if low < -_OVERSHOOT * max(peak, 1) or 1 + _OVERSHOOT < peak < 16:
        raise ValueError(f"its floating-point values run from {low:.3g} to {peak:.3g}, not from 0 to 1. {_ADVICE}")
    if peak <= 255 * (1 + _OVERSHOOT):
        return np.rint(values.clip(0, 255) * (255 if peak < 16 else 1)).clip(0, 255).astype(np.uint8)
    return to_uint8(np.rint(values.clip(0, 2**31)).astype(np.uint32))


def _to_unsigned(values: np.ndarray, white: int | None) -> tuple[np.ndarray, int | None]:
    """Shift signed values so that black (zero, or their depth's minimum) is 0. Return them and the white level."""
    span = white + 1 if white else 2 ** min(8 * values.itemsize, 16)
    values = values.astype(np.int64)
    if np.unique(values[values < 0]).size == 1 and values.max() > 0:
        values = values.clip(0)  # a lone negative value pads the field of view
    low, peak = -_robust_max(-values), _robust_max(values)
    if low >= -_OVERSHOOT * max(peak, 0):
        # The sign takes one bit, so an image that needs all the others has their range.
        return values.clip(0), span // 2 - 1 if span // 4 <= peak < span // 2 or span < 2**16 else None
    black = 2 ** math.ceil(math.log2(-low))
    if span < 2**16 or black == span // 2:
        return (values + span // 2).clip(0), span - 1
    if -low < (1 - _OVERSHOOT) * black or peak >= black:
        raise ValueError(
            f"its signed values run from {low:.0f} to {peak:.0f}, and it is unclear which is black. {_ADVICE}"
        )
    return (values + black).clip(0), 2 * black - 1


def _infer_white(values: np.ndarray, declared: int | None) -> int:
    """Return the value that stands for white in a uint16 image."""
    peak = _robust_max(values)
    if declared is not None and peak <= declared < 2**16 - 1:
        return declared
    depth = next(depth for depth in _DEPTHS if peak < 2**depth)
    used = np.flatnonzero(np.bincount(values.ravel()))
    empty = _padding_bits(used[used <= peak])
    if 8 + empty in (*_DEPTHS, 15) and 8 + empty >= depth and (declared is None or depth < 14):
        depth = 8 + empty  # an 8-bit image that was scaled up, to 15 bits if the type is signed
    elif depth == 14 and (empty >= 2 or declared is not None):
        depth = 16
    elif depth in (10, 14) and not _saturates(used, depth):
        # These depths are rare enough that an underexposed image of the next depth is as likely.
        raise ValueError(
            f"its values reach {peak:.0f} and it declares no bit depth, so it may be a {depth}-bit picture or a dark "
            f"{depth + 2}-bit one. Save it with 8 bits per channel, or declare its depth (MaxSampleValue in TIFF, "
            "sBIT in PNG, Bits Stored in DICOM)"
        )
    return 2**depth - 1


def _padding_bits(used: np.ndarray) -> int:
    """Return by how many bits the sorted levels in `used` were shifted left, judging by the gaps between them."""
    gaps = np.diff(used)
    if len(gaps) < 8:
        return 0
    step = gaps[gaps < 1.5 * np.quantile(gaps, 0.25)].mean()  # wider gaps are levels that the image lacks
    bits = round(math.log2(step))
    return bits if math.isclose(step, 2**bits, rel_tol=0.02) else 0


def _saturates(used: np.ndarray, depth: int) -> bool:
    """Return whether the levels in `used` end in the last grey level of this depth, apart from far outliers."""
    return 255 * 2 ** (depth - 8) <= used[used < 2**depth * (1 + _OVERSHOOT)].max() < 2**depth


def _robust_max(values: np.ndarray) -> float:
    """Return the maximum, ignoring hot pixels and text that is far brighter than the image."""
    values = np.ascontiguousarray(values, np.uint16 if values.dtype == np.uint16 else np.float32)
    top = values.max()
    rest = values[values < top]
    if rest.size > values.size / 2 and 0 < rest.max() < top / 2 and rest.min() < rest.max():
        values = np.minimum(values, rest.max())
    # The quantile keeps thin structures, such as the vessels of an angiogram, which the median filter removes.
    smooth = float(cv2.medianBlur(values, 5).max())
    if np.count_nonzero(values > smooth) <= _OUTLIERS * values.size:
        return smooth
    return float(np.quantile(values, 1 - _OUTLIERS))
