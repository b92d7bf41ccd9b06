"""The frequency tiling of the curvelet transform (Candes, Demanet, Donoho and Ying 2006)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tiles:
    """Windows of one scale, wrapped onto rectangles of one shape."""

    scale: int  # 1 is the coarsest
    angles: tuple[float, ...]  # one per wedge; empty where the scale has no direction
    index: np.ndarray  # (wedges, h, w): where each cell lies in the flattened spectrum
    window: np.ndarray  # (wedges, h, w): zero in the cells that no frequency wraps onto


def tiling(height: int, width: int, scales: int, angles: int) -> Iterator[Tiles]:
    """Yield the windows, coarsest first. Their squares, averaged over opposite frequencies, sum to one."""
    rows, columns = np.meshgrid(np.fft.fftfreq(height), np.fft.fftfreq(width), indexing="ij")
    around = _perimeter(rows, columns)
    inner = np.zeros((height, width))
    for scale in range(1, scales + 1):
        # Each low-pass is flat up to `edge` cycles per pixel and gone by twice that.
        edge = 2.0 ** (scale + 1 - scales) / 6
        outer = _meyer_step(abs(rows) / edge - 1) * _meyer_step(abs(columns) / edge - 1)
        if scale == scales:
            outer = np.ones_like(outer)
        ring = np.sqrt(np.maximum(outer**2 - inner**2, 0))
        inner = outer
        if scale in (1, scales):
            yield Tiles(scale, (), *_wrap([ring], radial_axis=0))
            continue
        # Parabolic scaling: the number of wedges doubles at every other scale.
        per_cone = angles // 4 * 2 ** ((scale - 1) // 2)
        step = 2 / per_cone
        for start, radial_axis in ((-1, 1), (1, 0)):
            centres = start + step * (np.arange(per_cone) + 0.5)
            # The factor sqrt(2) stands in for the opposite wedge, which is this one's conjugate.
            windows = [math.sqrt(2) * ring * _meyer_step(abs((around - c + 4) % 8 - 4) / step) for c in centres]
            yield Tiles(scale, tuple(_angle(c) for c in centres), *_wrap(windows, radial_axis))


def _meyer_step(x: np.ndarray) -> np.ndarray:
    """Meyer's smooth step from 1 at x <= 0 to 0 at x >= 1, with f(x)^2 + f(1 - x)^2 = 1."""
    x = np.clip(1 - x, 0, 1)
    return np.sin(np.pi / 2 * x**4 * (35 - 84 * x + 70 * x**2 - 20 * x**3))


def _perimeter(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return each direction as a distance around the square of side 2, so that equal steps are equal shears."""
    radius = np.maximum(np.maximum(abs(rows), abs(columns)), np.finfo(float).tiny)
    y, x = rows / radius, columns / radius
    return np.select([x == 1, y == 1, x == -1], [y, 2 - x, 4 - y], 6 + x)


def _angle(perimeter: float) -> float:
    """Return the direction, anticlockwise from horizontal, of the lines whose spectrum lies at `perimeter`."""
    y, x = (perimeter, 1.0) if perimeter <= 1 else (1.0, 2 - perimeter)
    return math.atan2(x, y) % math.pi


def _wrap(windows: list[np.ndarray], radial_axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Fold each window's support, modulo a rectangle, onto that rectangle.

    No two frequencies meet if the rectangle is as long as the support and as wide as its widest
    cross-section, however the support is sheared.
    """
    size = np.array(windows[0].shape)
    supports = [(np.argwhere(window) + size // 2) % size - size // 2 for window in windows]
    length = breadth = 1
    for support in filter(len, supports):  # on a tiny image a wedge may hold no frequency
        along, across = support[:, radial_axis], support[:, 1 - radial_axis]
        lowest = np.full(size[radial_axis], across.max())
        np.minimum.at(lowest, along, across)
        length = max(length, np.ptp(along) + 1)
        breadth = max(breadth, (across - lowest[along]).max() + 1)
    extent = (length, breadth) if radial_axis == 0 else (breadth, length)
    shape = np.minimum([_fast_length(n) for n in extent], size)

    index = np.zeros((len(windows), *shape), dtype=np.int64)
    wrapped = np.zeros(index.shape)
    for wedge, (window, support) in enumerate(zip(windows, supports, strict=True)):
        source, cell = tuple((support % size).T), tuple((support % shape).T)
        index[wedge][cell] = np.ravel_multi_index(source, window.shape)
        wrapped[wedge][cell] = window[source]
    return index, wrapped


def _fast_length(n: int) -> int:
    """Return the next length with no prime factor above 5, on which the FFT is quick."""
    n = int(n)
    while pow(30, n.bit_length(), n):
        n += 1
    return n
