"""Data augmentation for the exudate detector, which simulates other cameras and eyes.

A training set from one clinic lacks most of the artefacts that cause false positives elsewhere.
"""

import cv2
import numpy as np

from retinalab.imaging.exudates.filters import blur, dilate, distance_to, erode, size_ratio
from retinalab.imaging.surround import fill_surround


def augment(
    pixels: np.ndarray, exudates: np.ndarray, vessels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return an augmented copy of a uint8 RGB image, with the same field and disc, and its exudate mask."""
    inside = pixels[..., 0] > 0
    image = _inpaint(pixels / np.float32(255), inside)
    if rng.random() < 0.2:
        image, exudates = _merge_exudates(image, exudates, rng)
    elif rng.random() < 0.5:
        image = _fade_exudates(image, exudates, rng)
    if rng.random() < 0.3:
        image = image * (1 + _tint(_choroid(inside, rng), (1, rng.uniform(0.2, 1), 0.3)))

    # Sensors differ in how much green light reaches their blue and red cells.
    mixing = np.diag(np.exp(rng.normal(0, 0.15, 3)))
    mixing[0, 1], mixing[2, 1] = rng.uniform(-0.4, 0.2), rng.uniform(0, 0.7)
    image = cv2.transform(image, mixing)
    level = blur(image[..., 1].copy(), 16)
    if rng.random() < 0.6:
        sheen = level * _reflections(vessels, rng) * (1 - blur(dilate(exudates.astype(np.float32), 2), 1))
        image += _tint(sheen, (rng.uniform(0.4, 1), 1, rng.uniform(0.7, 1.2)))
    if rng.random() < 0.3:
        image += _tint(level * _flare(inside, rng), (rng.uniform(0.7, 2), 1, rng.uniform(0, 1.2)))
    if rng.random() < 0.4:
        image += _tint(level * _lens_artefacts(inside, rng), (rng.uniform(0.7, 1.5), 1, rng.uniform(0.4, 1.2)))
    altered = cv2.convertScaleAbs(np.maximum(_simulate_camera(image, rng), 0), alpha=255)
    return np.maximum(altered, 1) * inside[..., None], exudates & inside


def _merge_exudates(image: np.ndarray, exudates: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Merge neighbouring exudates into plaques, which are rare but hold many of the exudate pixels."""
    radius = rng.uniform(2, 7)
    closed = erode(dilate(exudates.astype(np.float32), radius), radius)
    plaques = blur(closed, 3) > 0.6
    fraction = blur(plaques.astype(np.float32), 1.2)[..., None]
    colour = blur(dilate(image, radius), 3)
    return image + fraction * (colour - image), exudates | plaques


def _fade_exudates(image: np.ndarray, exudates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blend the exudates with the retina around them, as in early disease."""
    near = dilate(exudates.astype(np.float32), 2)
    fraction = blur(near, 1) * rng.uniform(0, 0.4)
    return image + fraction[..., None] * (_inpaint(image, near == 0) - image)


def _choroid(like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate the choroidal vessels that show through a thin retina."""
    bands = np.exp(-np.minimum(4 * _smooth_noise(like, rng.uniform(4, 9), rng) ** 2, 20))
    return rng.uniform(0.05, 0.35) * (bands - 0.3) * _smooth_noise(like, 50, rng).clip(0, 1)


def _reflections(vessels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate a young retina's reflections: broken streaks beside the vessels, and arcs between them."""
    beside = (distance_to(vessels) - rng.uniform(2, 5) - _smooth_noise(vessels, 6, rng)) / rng.uniform(1, 3)
    arcs = _smooth_noise(vessels, 30, rng) * rng.uniform(8, 20)
    streaks = np.exp(-np.minimum(np.minimum(beside**2, arcs**2 + 0.5), 20)) * ~vessels
    patches = (_smooth_noise(vessels, 10, rng) + _smooth_noise(vessels, 50, rng) - 0.3).clip(0, 1.5)
    glitter = np.maximum(1 + rng.uniform(0.1, 0.5) * _smooth_noise(vessels, rng.uniform(1, 2.5), rng), 0)
    return rng.uniform(0.08, 0.35) * streaks * patches * glitter


def _flare(inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate stray light from the pupil's edge, along parts of the rim."""
    depth = distance_to(~inside) / rng.uniform(6, 30)
    return rng.uniform(0.3, 1.5) * np.exp(-np.minimum(depth**2, 20)) * _smooth_noise(inside, 70, rng).clip(0, 1)


def _lens_artefacts(like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate lens dust and lamp reflections, as blurred circles."""
    glows = np.zeros(like.shape, np.float32)
    for x, y in rng.integers(len(like), size=(5, 2)).tolist():
        cv2.circle(glows, (x, y), round(4 * 7 ** rng.random() * size_ratio(like)), rng.uniform(0.05, 0.3), cv2.FILLED)
    return blur(glows, rng.uniform(2, 6))


def _simulate_camera(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomise haze, illumination, exposure, gamma, focus and noise."""
    haze = 0.6 * rng.random() ** 3
    image = image + haze * (blur(image, 40) - image)
    light = np.exp(rng.uniform(0, 0.5) * np.minimum(_smooth_noise(image, 60, rng), 0.7)) * rng.uniform(0.5, 1.2)
    image = cv2.pow(np.maximum(image * light[..., None], 1e-4), rng.uniform(0.8, 1.25))
    image += rng.uniform(-1, 0.7) * (blur(image, 1) - image)  # below 0 it sharpens
    grain = cv2.GaussianBlur(rng.standard_normal(image.shape, np.float32), (0, 0), rng.uniform(0.3, 0.7))
    grain += grain[..., 1:2].copy()  # cameras smooth colour noise more than luminance noise
    return image + (0.001 + 0.012 * rng.random() ** 3) * size_ratio(image) * grain


def _smooth_noise(like: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Return smooth noise with a standard deviation of about 1."""
    side = max(round(len(like) / max(sigma * size_ratio(like), 1)), 4)
    coarse = cv2.GaussianBlur(rng.standard_normal((side, side), np.float32), (0, 0), 1)
    return cv2.resize((coarse - coarse.mean()) / coarse.std(), like.shape[:2], interpolation=cv2.INTER_CUBIC)


def _tint(plane: np.ndarray, colour: tuple[float, float, float]) -> np.ndarray:
    return cv2.merge([plane * fraction for fraction in colour])


def _inpaint(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    return cv2.merge([fill_surround(plane, known) for plane in cv2.split(image)])
