"""A training picture as another camera, and another eye, might have given it.

A training set from one clinic lacks most of what misleads a detector elsewhere, so that is painted in.
"""

import cv2
import numpy as np

from retinalab.imaging.exudates.filters import blur, distance_to, highest, lowest, zoom
from retinalab.imaging.surround import fill_surround


def vary(
    pixels: np.ndarray, exudates: np.ndarray, vessels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An altered copy of a uint8 RGB view, with the same field and disc, and its mask of exudates."""
    inside = pixels[..., 0] > 0
    image = _filled(pixels / np.float32(255), inside)
    if rng.random() < 0.2:
        image, exudates = _merge(image, exudates, rng)
    elif rng.random() < 0.5:
        image = _fade(image, exudates, rng)
    if rng.random() < 0.3:
        image = image * (1 + _tinted(_choroid(inside, rng), (1, rng.uniform(0.2, 1), 0.3)))

    # Sensors differ in how much green light reaches their blue and red cells.
    mixing = np.diag(np.exp(rng.normal(0, 0.15, 3)))
    mixing[0, 1], mixing[2, 1] = rng.uniform(-0.4, 0.2), rng.uniform(0, 0.7)
    image = cv2.transform(image, mixing)
    level = blur(image[..., 1].copy(), 16)
    if rng.random() < 0.6:
        sheen = level * _sheen(vessels, rng) * (1 - blur(highest(exudates.astype(np.float32), 2), 1))
        image += _tinted(sheen, (rng.uniform(0.4, 1), 1, rng.uniform(0.7, 1.2)))
    if rng.random() < 0.3:
        image += _tinted(level * _flare(inside, rng), (rng.uniform(0.7, 2), 1, rng.uniform(0, 1.2)))
    if rng.random() < 0.4:
        image += _tinted(level * _glows(inside, rng), (rng.uniform(0.7, 1.5), 1, rng.uniform(0.4, 1.2)))
    altered = cv2.convertScaleAbs(np.maximum(_expose(image, rng), 0), alpha=255)
    return np.maximum(altered, 1) * inside[..., None], exudates & inside


def _merge(image: np.ndarray, exudates: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Let neighbouring exudates run together. Plaques are in few pictures, but hold many of the pixels."""
    radius = rng.uniform(2, 7)
    closed = lowest(highest(exudates.astype(np.float32), radius), radius)
    plaques = blur(closed, 3) > 0.6
    share = blur(plaques.astype(np.float32), 1.2)[..., None]
    colour = blur(highest(image, radius), 3)
    return image + share * (colour - image), exudates | plaques


def _fade(image: np.ndarray, exudates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blend the exudates with the retina round them, as in early disease."""
    near = highest(exudates.astype(np.float32), 2)
    share = blur(near, 1) * rng.uniform(0, 0.4)
    return image + share[..., None] * (_filled(image, near == 0) - image)


def _choroid(like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The winding bands that show through a thin retina."""
    bands = np.exp(-np.minimum(4 * _clouds(like, rng.uniform(4, 9), rng) ** 2, 20))
    return rng.uniform(0.05, 0.35) * (bands - 0.3) * _clouds(like, 50, rng).clip(0, 1)


def _sheen(vessels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A young retina's reflections: broken streaks beside the vessels, and arcs between them."""
    beside = (distance_to(vessels) - rng.uniform(2, 5) - _clouds(vessels, 6, rng)) / rng.uniform(1, 3)
    arcs = _clouds(vessels, 30, rng) * rng.uniform(8, 20)
    streaks = np.exp(-np.minimum(np.minimum(beside**2, arcs**2 + 0.5), 20)) * ~vessels
    patches = (_clouds(vessels, 10, rng) + _clouds(vessels, 50, rng) - 0.3).clip(0, 1.5)
    glitter = np.maximum(1 + rng.uniform(0.1, 0.5) * _clouds(vessels, rng.uniform(1, 2.5), rng), 0)
    return rng.uniform(0.08, 0.35) * streaks * patches * glitter


def _flare(inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stray light from the pupil's edge, along parts of the rim."""
    depth = distance_to(~inside) / rng.uniform(6, 30)
    return rng.uniform(0.3, 1.5) * np.exp(-np.minimum(depth**2, 20)) * _clouds(inside, 70, rng).clip(0, 1)


def _glows(like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dust on the lens and the lamp's ghost: round, and out of focus."""
    glows = np.zeros(like.shape, np.float32)
    for x, y in rng.integers(len(like), size=(5, 2)).tolist():
        cv2.circle(glows, (x, y), round(4 * 7 ** rng.random() * zoom(like)), rng.uniform(0.05, 0.3), cv2.FILLED)
    return blur(glows, rng.uniform(2, 6))


def _expose(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Haze, uneven light, exposure, gamma, focus and noise."""
    haze = 0.6 * rng.random() ** 3
    image = image + haze * (blur(image, 40) - image)
    light = np.exp(rng.uniform(0, 0.5) * np.minimum(_clouds(image, 60, rng), 0.7)) * rng.uniform(0.5, 1.2)
    image = cv2.pow(np.maximum(image * light[..., None], 1e-4), rng.uniform(0.8, 1.25))
    image += rng.uniform(-1, 0.7) * (blur(image, 1) - image)  # below 0 it sharpens
    grain = cv2.GaussianBlur(rng.standard_normal(image.shape, np.float32), (0, 0), rng.uniform(0.3, 0.7))
    grain += grain[..., 1:2].copy()  # cameras smooth colour noise more than luminance noise
    return image + (0.001 + 0.012 * rng.random() ** 3) * zoom(image) * grain


def _clouds(like: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of spread 1."""
    side = max(round(len(like) / max(sigma * zoom(like), 1)), 4)
    coarse = cv2.GaussianBlur(rng.standard_normal((side, side), np.float32), (0, 0), 1)
    return cv2.resize((coarse - coarse.mean()) / coarse.std(), like.shape[:2], interpolation=cv2.INTER_CUBIC)


def _tinted(plane: np.ndarray, colour: tuple[float, float, float]) -> np.ndarray:
    return cv2.merge([plane * share for share in colour])


def _filled(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    return cv2.merge([fill_surround(plane, known) for plane in cv2.split(image)])
