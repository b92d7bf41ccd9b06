"""Synthetic OCT B-scans through the fovea: healthy, or with macular oedema, drusen or both."""

from dataclasses import dataclass

import numpy as np

from retinalab.datasets.synthetic.canvas import Eye, spawn_generators
from retinalab.datasets.synthetic.texture import blur, gaussian, smooth_noise, smoothstep

_WIDTH = 1.5  # lengths are in image heights
# From the pigment epithelium inwards: thickness, reflectivity, and the fraction that the foveal pit takes away.
_LAYERS = (
    (0.016, 0.95, 0.0),  # pigment epithelium
    (0.012, 0.4, 0.0),  # outer segments
    (0.008, 0.85, 0.0),  # ellipsoid zone
    (0.055, 0.17, -0.35),  # outer nuclear layer
    (0.018, 0.5, 0.95),  # outer plexiform layer
    (0.022, 0.25, 0.95),  # inner nuclear layer
    (0.048, 0.48, 0.95),  # inner plexiform and ganglion cell layers
    (0.016, 0.85, 0.9),  # nerve fibre layer
)
_OUTER_NUCLEAR = 3


@dataclass(frozen=True)
class Scan:
    image: np.ndarray  # uint8 grey, (size, round(1.5 * size))
    fluid: np.ndarray  # the cysts, as a boolean mask


def draw_scan(
    seed: int, eye: Eye, *, edema: bool = False, drusen: bool = False, subtle: bool = False, size: int = 512
) -> Scan:
    """Draw a B-scan of one eye of patient `seed`, `size` pixels high. `subtle` makes its signs small."""
    patient, anatomy, disease, scanner = spawn_generators(seed, eye, 3)
    shape, extent = (size, round(size * _WIDTH)), 0.3 if subtle else 1.0
    y = (np.arange(shape[0], dtype=np.float32)[:, None] + 0.5) / size
    x = ((np.arange(shape[1], dtype=np.float32) + 0.5) / size - _WIDTH / 2) * (1 if eye == "left" else -1)
    x += scanner.uniform(-0.12, 0.12)
    floor = scanner.uniform(0.56, 0.7) + scanner.uniform(-0.12, 0.12) * x - patient.uniform(0, 0.16) * x**2

    thickness = _thicknesses(patient, anatomy, x)
    centre = disease.uniform(-0.12, 0.12)
    thickness[_OUTER_NUCLEAR] += edema * extent * disease.uniform(0.08, 0.16) * gaussian(x - centre, 0.24)
    mounds = disease.uniform(0.015, 0.04, (6, 1)) * gaussian(x - disease.uniform(-0.45, 0.45, (6, 1)), 0.03)
    lift = drusen * extent * mounds.max(axis=0)
    thickness[_OUTER_NUCLEAR] -= 0.8 * lift
    edges = floor - lift - np.vstack([np.zeros_like(x), thickness.cumsum(axis=0)])

    choroid = 0.42 + 0.1 * smooth_noise(anatomy, shape, 36)
    image = np.where(y > floor, 0.05 + choroid * gaussian(y - floor, patient.uniform(0.08, 0.13)), 0.45)
    for edge, reflectivity in zip(edges, [*(layer[1] for layer in _LAYERS), 0.05], strict=True):
        image[y < edge] = reflectivity
    fluid = _cysts(disease, x - centre, y, edges[_OUTER_NUCLEAR : _OUTER_NUCLEAR + 2], round(7 * extent) * edema)
    image[fluid] = 0.04
    shadows = gaussian(x - anatomy.uniform(0.2, 0.8, (5, 1)) * anatomy.choice([-1, 1], (5, 1)), 0.008).max(axis=0)
    image *= 1 - 0.45 * shadows * (y > edges[-3])
    speckle = 1 + 0.12 * smooth_noise(scanner, shape, 90) + 0.1 * scanner.standard_normal(shape, np.float32)
    image = blur(image.astype(np.float32), size / 400) * speckle * scanner.uniform(0.8, 1.05)
    return Scan(np.clip(255 * image, 0, 255).astype(np.uint8), fluid)


def _thicknesses(patient: np.random.Generator, rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Return each layer's thickness along the scan, (layers, width)."""
    usual, _, lost = np.array(_LAYERS).T[..., None]
    waves = np.sin(rng.uniform(4, 14, usual.shape) * x + rng.uniform(0, 2 * np.pi, usual.shape))
    pit = gaussian(x, patient.uniform(0.1, 0.15))
    thickness = usual * patient.uniform(0.95, 1.25) * (1 + 0.06 * waves) * (1 - lost * pit)
    thickness[-1] *= 0.6 + 1.6 * smoothstep(x, 0, -0.8)  # the fibres gather towards the disc
    return thickness


def _cysts(rng: np.random.Generator, x: np.ndarray, y: np.ndarray, layer: np.ndarray, count: int) -> np.ndarray:
    """Return the mask of `count` ovals side by side, between the lower and the upper edge of `layer`."""
    depth = (y - layer.mean(axis=0)) / (layer[0] - layer[1])
    fluid = np.zeros(depth.shape, bool)
    for place in 0.065 * (np.arange(count) - count / 2):
        width, height, shift = rng.uniform([0.016, 0.2, -0.1], [0.03, 0.4, 0.1])
        fluid |= np.square((x - place) / width) + np.square((depth - shift) / height) < 1
    return fluid
