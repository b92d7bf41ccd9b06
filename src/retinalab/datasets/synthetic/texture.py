"""Random textures and shapes. They use the same random numbers at any image size, so the scene stays the same."""

from collections.abc import Sequence

import cv2
import numpy as np

from retinalab.datasets.synthetic.canvas import FOVEA, Canvas


def blur(layer: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(layer, (0, 0), sigma)


def resize_to(layer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    method = cv2.INTER_AREA if shape[0] < layer.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(layer, (shape[1], shape[0]), interpolation=method)


def gaussian(distance: np.ndarray, width: float) -> np.ndarray:
    # The cap keeps the tails clear of denormal numbers, which are many times slower.
    return np.exp(-np.minimum(np.square(distance / width), 30))


def smoothstep(value: np.ndarray, start: float, end: float) -> np.ndarray:
    """Return a smooth step from 0 at `start` to 1 at `end`, in either direction."""
    t = np.clip((value - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def paint(planes: np.ndarray, alpha: np.ndarray, colour: Sequence[float] | np.ndarray) -> None:
    """Blend `colour` into channel-first `planes`, in place."""
    for plane, value in zip(planes, colour, strict=True):
        plane += alpha * (np.float32(value) - plane)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    """Return smooth noise with a standard deviation of about 1, and about `cells` patches across the image."""
    noise = blur(rng.standard_normal((3 * cells, 3 * cells), np.float32), 1.2)
    return resize_to((noise - noise.mean()) / noise.std(), shape)


def sample_annulus(rng: np.random.Generator, count: int, near: float, far: float) -> np.ndarray:
    """Sample `count` points uniformly from the annulus with radii `near` and `far` around 0."""
    return np.sqrt(rng.uniform(near**2, far**2, count)) * np.exp(2j * np.pi * rng.random(count))


def blobs(
    rng: np.random.Generator,
    centres: np.ndarray,
    radii: np.ndarray,
    *,
    ragged: float = 0.2,
    stretch: float = 1.0,
    along: np.ndarray | None = None,
) -> np.ndarray:
    """Return an irregular outline per centre, (centres, 24), stretched in the direction `along` or a random one."""
    count, waves = len(centres), np.arange(2, 8)
    circle = np.exp(2j * np.pi * np.arange(24) / 24)
    weights = (rng.normal(size=(count, 6)) + 1j * rng.normal(size=(count, 6))) / waves
    outline = circle * np.exp(ragged * (weights @ circle ** waves[:, None]).real)
    outline = outline.real * stretch + 1j * outline.imag
    heading = rng.uniform(0, 2 * np.pi, count) if along is None else np.angle(along)
    return centres[:, None] + outline * (radii * np.exp(1j * heading))[:, None]


def random_walks(
    rng: np.random.Generator, starts: np.ndarray, headings: np.ndarray, length: float, curl: float
) -> np.ndarray:
    """Return random walks, (starts, 12). `curl` is the standard deviation of each turn, in radians."""
    turns = rng.normal(0, curl, (len(starts), 12)).cumsum(axis=1)
    steps = np.exp(1j * (headings[:, None] + turns)) * rng.uniform(0.5, 1.5, (len(starts), 1)) * length / 12
    return starts[:, None] + steps.cumsum(axis=1) - steps


def draw_choroid(rng: np.random.Generator, canvas: Canvas, reach: float, count: int, length: float) -> np.ndarray:
    """Return a map, from 0 to 1, of choroidal vessels that fan out from behind the macula."""
    offsets = sample_annulus(rng, count, 0, reach)
    headings = np.angle(offsets) + rng.normal(0, 0.15 + 1.2 * gaussian(abs(offsets), 6))
    curves = random_walks(rng, FOVEA - 1 + offsets, headings, length, 0.22)
    wide = count // 5
    return blur(np.maximum(0.8 * canvas.stroke(curves[wide:]), canvas.stroke(curves[:wide], 2)), 0.9)
