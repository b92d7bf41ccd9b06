"""Signs of inherited retinal diseases, painted in place on red, green and autofluorescence planes."""

from collections.abc import Callable

import numpy as np

from retinalab.datasets.synthetic.canvas import FOVEA, Canvas
from retinalab.datasets.synthetic.texture import (
    blobs,
    blur,
    gaussian,
    paint,
    random_walks,
    sample_annulus,
    smooth_noise,
    smoothstep,
)
from retinalab.datasets.synthetic.vessels import ribbon

# Each takes a generator, the canvas, the planes, the choroid's vessels and a severity from 0 to 1.
Painter = Callable[[np.random.Generator, Canvas, np.ndarray, np.ndarray, float], None]


def best(rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, choroid: np.ndarray, severity: float) -> None:
    """Paint Best disease: a yolk-like lesion under the fovea, which settles downwards with severity."""
    radius = 1.1 + 0.8 * severity
    window = canvas.window(FOVEA, 1.6 * radius)
    patch, z = planes[:, window[0], window[1]], (canvas.grid(window) - FOVEA) / radius
    lumps = smooth_noise(rng, z.shape, 7)
    distance = abs(z) + 0.025 * lumps
    settled = 1 - 0.6 * severity * smoothstep(z.imag + 0.08 * lumps, 0, -0.35)
    paint(patch, 0.3 * gaussian(distance - 1.1, 0.25), (0.25, 0.18, 0.2))
    paint(patch, smoothstep(distance, 1.12, 0.75) * settled * (0.88 + 0.04 * lumps), (0.88, 0.76, 0.98))


def choroideremia(
    rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, choroid: np.ndarray, severity: float
) -> None:
    """Paint choroideremia: loss of the pigment epithelium, except for an island with a scalloped edge."""
    radius = 3.8 - 1.6 * severity
    island = blobs(rng, np.array([FOVEA + 0j]), np.array([radius]), ragged=0.15)
    bites = blobs(rng, island[0, ::2] + sample_annulus(rng, 12, 0, 0.5), radius * rng.uniform(0.15, 0.36, 12))
    kept = np.minimum(_soft_mask(canvas, island), 1 - _soft_mask(canvas, bites))
    lost = (1 - kept) * np.clip(0.93 + 0.05 * smooth_noise(rng, canvas.shape, 16), 0, 1)
    planes[2] *= 1.25 + 0.08 * smooth_noise(rng, canvas.shape, 160)
    for plane, sclera, vessel in zip(planes, (0.6, 0.52, 0.13), (-0.02, -0.2, 0.09), strict=True):
        plane += lost * (sclera + vessel * choroid - plane)
    clumps = blobs(rng, FOVEA + sample_annulus(rng, 200, 6, 32), rng.uniform(0.06, 0.25, 200), ragged=0.5)
    paint(planes, 0.8 * _soft_mask(canvas, clumps), (0.14, 0.1, 0.04))


def rod_cone(
    rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, choroid: np.ndarray, severity: float
) -> None:
    """Paint rod-cone dystrophy: a bright ring around the fovea, and peripheral atrophy with bone spicules."""
    z = canvas.grid() - FOVEA
    distance = np.sqrt(z.real**2 + (1.2 * z.imag) ** 2)
    mottle = 0.6 * smooth_noise(rng, canvas.shape, 50) + 0.6 * smooth_noise(rng, canvas.shape, 220)
    planes[2] += 0.33 * gaussian(distance - (2.7 - 1.2 * severity) + 0.07 * mottle, 0.5)
    belt = smoothstep(distance, 4.5, 9) * smoothstep(distance, 34, 18)
    lost = belt * smoothstep(mottle + belt + severity, -1, 2.8)
    paint(planes, 0.75 * lost, (0.42, 0.42, 0.08))

    count = round(300 + 250 * severity)
    bodies = FOVEA + rng.uniform(6.5, 23, count) * np.exp(2j * np.pi * rng.random(count))
    arms = random_walks(rng, np.repeat(bodies, 3), rng.uniform(0, 2 * np.pi, 3 * count), 0.6, 0.3)[:, ::3]
    paint(planes, 0.85 * _soft_mask(canvas, ribbon(arms, np.linspace(0.07, 0, 4))), (0.07, 0.06, 0.03))


def stargardt(
    rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, choroid: np.ndarray, severity: float
) -> None:
    """Paint Stargardt disease: fish-shaped flecks around a patch of macular atrophy."""
    radius, count = 0.8 + 0.8 * severity, round(170 + 180 * severity)
    offsets = (1.2 * radius + rng.rayleigh(3 + severity, count)) * np.exp(2j * np.pi * rng.random(count))
    flecks = blobs(rng, FOVEA + offsets, rng.uniform(0.03, 0.1, count), ragged=0.45, stretch=2.2)
    faded = count // 4  # old flecks lose their fluorescence
    planes[2] *= 1.1 - 0.55 * _soft_mask(canvas, flecks[:faded])
    paint(planes, 0.6 * _soft_mask(canvas, flecks[faded:]), (0.74, 0.64, 0.95))
    lobes = FOVEA + sample_annulus(rng, 6, 0, 0.55 * radius)
    lost = _soft_mask(canvas, blobs(rng, lobes, radius * rng.uniform(0.5, 0.8, 6)))
    paint(planes, 0.9 * lost, (0.55, 0.4, 0.04))
    planes[1] -= 0.12 * lost * choroid


PAINTERS: dict[str, Painter] = {painter.__name__: painter for painter in (best, choroideremia, rod_cone, stargardt)}


def _soft_mask(canvas: Canvas, polygons: np.ndarray) -> np.ndarray:
    return blur(canvas.rasterise(polygons, detail=18), 0.06 * canvas.scale).astype(np.float32) / 255
