"""A training picture as another camera, and another eye, might have given it."""

import cv2
import numpy as np

from retinalab.imaging.exudates.filters import blur, highest, zoom
from retinalab.imaging.surround import fill_surround


def vary(pixels: np.ndarray, exudates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy of a uint8 RGB view to which the mask `exudates` still applies."""
    inside = pixels[..., 0] > 0
    image = cv2.merge([fill_surround(plane / np.float32(255), inside) for plane in cv2.split(pixels)])
    image = _fade(image, exudates, rng)
    image = _rephotograph(image, rng)
    return np.maximum(cv2.convertScaleAbs(np.maximum(image, 0), alpha=255), 1) * inside[..., None]


def _fade(image: np.ndarray, exudates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blend the exudates with the retina round them: early disease is fainter than most training sets show."""
    near = highest(exudates.view(np.uint8), 2)
    retina = cv2.merge([fill_surround(plane, near == 0) for plane in cv2.split(image)])
    share = blur(near.astype(np.float32), 1) * rng.uniform(0, 0.5)
    return image + share[..., None] * (retina - image)


def _rephotograph(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Sensors differ in how much green light reaches their blue and red cells.
    mixing = np.diag(np.exp(rng.normal(0, 0.15, 3)))
    mixing[0, 1], mixing[2, 1] = rng.uniform(-0.2, 0.2), rng.uniform(0, 0.6)
    image = cv2.transform(image, mixing * rng.uniform(0.5, 1.2))
    image += rng.uniform(0, 0.3) * blur(image, 40)  # haze
    image = cv2.pow(np.maximum(image, 1e-4), rng.uniform(0.8, 1.25))
    image += rng.uniform(-0.7, 1) * (blur(image, 1) - image)  # below 0 it sharpens
    grain = rng.standard_normal(image.shape, np.float32)
    return image + rng.uniform(0, 0.012) * zoom(image) * cv2.GaussianBlur(grain, (0, 0), 0.5)
