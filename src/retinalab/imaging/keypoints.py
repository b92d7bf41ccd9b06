"""Keypoints with binary descriptors that do not change with rotation, scale, mirroring or contrast."""

import cv2
import numpy as np

WORDS = 2  # a descriptor's length, in 64-bit words

_SCALES = 1.3 * 1.3 ** np.arange(7)  # standard deviations of the scale space, in pixels
_RADII = np.array([1.2, 2.4, 3.6, 4.9, 6.3, 7.8, 9.5], np.float32)  # of a descriptor's rings, in keypoint scales
_HARMONICS = (4, 6, 8, 10, 11, 12, 13)  # how many of each ring; two bits each
_SAMPLES = 32  # on each ring
_CIRCLE = np.exp(2j * np.pi * np.arange(_SAMPLES) / _SAMPLES)
_RINGS = (_RADII[:, None] * _CIRCLE).ravel().astype(np.complex64)
# Low orders first: they are the least disturbed by an error in a keypoint's pose.
_ORDER, _RING = np.array(sorted((n + 1, ring) for ring, count in enumerate(_HARMONICS) for n in range(count))).T
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def keypoints(detail: np.ndarray, allowed: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Detect the strongest blobs and saddles of an image, and describe their surroundings.

    Args:
        detail: (height, width) float32, a band-passed image.
        allowed: (height, width) bool, where keypoints may lie.
        count: The maximum number of keypoints.

    Returns:
        Positions, (keypoints, 2) float32 as x and y, and descriptors, (keypoints, WORDS) uint64, strongest first.
        A descriptor's first word holds its most repeatable bits.
    """
    levels = [cv2.GaussianBlur(detail, (2 * int(3 * scale) + 1,) * 2, scale) for scale in _SCALES]
    x, y, level = _maxima(np.stack([*map(_hessian_determinant, levels, _SCALES, strict=True)]), allowed, count)
    scale = _SCALES[0] * (_SCALES[1] / _SCALES[0]) ** level
    at = ((x + 1j * y)[:, None] + scale[:, None] * _RINGS).astype(np.complex64)
    rings = np.zeros(at.shape, np.float32)
    for index in np.unique(finer := np.rint(level).astype(int) - 1):
        grid = at[finer == index].view(np.float32).reshape(-1, len(_RINGS), 2)
        rings[finer == index] = cv2.remap(levels[index], grid, None, cv2.INTER_LINEAR)
    return np.column_stack([x, y]).astype(np.float32), _descriptors(rings.reshape(-1, len(_RADII), _SAMPLES))


def _hessian_determinant(image: np.ndarray, scale: float) -> np.ndarray:
    """Return the magnitude of the scale-normalised determinant, which is zero along straight edges."""
    xx, yy, xy = (cv2.Sobel(image, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    # A power of 4 would treat all scales alike. Larger features are favoured, as they survive resizing.
    return cv2.absdiff(xx * yy, xy * xy) * np.float32(scale**5.5)


def _maxima(response: np.ndarray, allowed: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Return x, y and level of the highest local maxima of a (levels, height, width) response, interpolated."""
    widened = np.stack([cv2.dilate(each, _NEIGHBOURS) for each in response])
    inner = response[1:-1]
    peaks = (inner == widened[1:-1]) & (inner > widened[:-2]) & (inner > widened[2:]) & allowed
    peaks[:, [0, -1]] = peaks[:, :, [0, -1]] = False
    flat, (_, height, width) = response.ravel(), response.shape
    found = np.flatnonzero(peaks) + height * width
    found = found[np.argsort(-flat[found], kind="stable")[:count]]
    coordinates = []
    for whole, step in zip(np.unravel_index(found, response.shape)[::-1], (1, width, height * width), strict=True):
        before, after = flat[found] - flat[found - step], flat[found] - flat[found + step]
        coordinates.append(whole + 0.5 * (before - after) / (before + after + 1e-12))
    return tuple(coordinates)


def _descriptors(rings: np.ndarray) -> np.ndarray:
    """Return the signs of the circular harmonics of (keypoints, rings, samples), in a canonical pose."""
    spectrum = np.fft.rfft(rings)
    # The orientation is the darkest direction of the inner rings.
    profile = np.fft.irfft(spectrum[:, :3, :5].sum(axis=1), 256)
    angle = np.argmin(profile, axis=1) * (2 * np.pi / 256)
    rotated = spectrum[:, _RING, _ORDER] * np.exp(1j * angle[:, None] * _ORDER)
    # Mirroring conjugates the harmonics, so fixing the sign of one sum of imaginary parts undoes it.
    handedness = rotated.imag[:, _ORDER <= 3].sum(axis=1, keepdims=True)
    bits = np.stack([rotated.real > 0, rotated.imag * handedness > 0], axis=2).reshape(-1, 64 * WORDS)
    return np.ascontiguousarray(np.packbits(bits, axis=1)).view("<u8")


def hamming(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the number of bits in which descriptors differ. The arrays are (..., WORDS), and broadcast."""
    return np.bitwise_count(first[..., 0] ^ second[..., 0]) + np.bitwise_count(first[..., 1] ^ second[..., 1])
