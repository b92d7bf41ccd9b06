"""Synthetic ultra-widefield pairs: a red and green pseudocolour image and fundus autofluorescence (FAF)."""

from dataclasses import dataclass

import cv2
import numpy as np

from retinalab.datasets.synthetic.canvas import FOVEA, Canvas, Eye, spawn_generators
from retinalab.datasets.synthetic.dystrophies import PAINTERS
from retinalab.datasets.synthetic.texture import (
    blur,
    draw_choroid,
    gaussian,
    paint,
    random_walks,
    resize_to,
    smooth_noise,
    smoothstep,
)
from retinalab.datasets.synthetic.vessels import grow_tree, ribbon, vessel_outlines

DISEASES = ("normal", "best", "choroideremia", "rod_cone", "stargardt")
MIN_SIZE = 256
_COARSE_SHAPE = (256, 256)  # enough pixels for smooth fields
_TISSUE_SIDE = 900  # enough for everything but vessels and noise


@dataclass(frozen=True)
class WidefieldPair:
    colour: np.ndarray  # uint8 RGB, (size, size, 3); the camera has no blue laser
    faf: np.ndarray  # uint8, (size, size), registered with `colour`
    disc: tuple[float, float, float]  # x, y and radius in pixels


def draw_widefield(seed: int, eye: Eye, *, disease: str = "normal", size: int = 2000) -> WidefieldPair:
    """Draw one eye of patient `seed` over 200 degrees. Framing, light and lashes do not depend on `disease`."""
    if disease not in DISEASES:
        raise ValueError(f"disease must be one of {', '.join(DISEASES)}, not {disease!r}")
    if size < MIN_SIZE:
        raise ValueError(f"size must be at least {MIN_SIZE}, not {size}")
    patient, anatomy, signs, camera = spawn_generators(seed, eye, 3)
    canvas = Canvas.centred_on(
        FOVEA + complex(*camera.uniform(-1, 1, 2)),
        (size, size),
        scale=size * patient.uniform(0.0124, 0.0136),
        tilt=anatomy.uniform(0.03, 0.17),
        eye=eye,
    )
    coarse = canvas.resized(min(size, _TISSUE_SIDE), min(size, _TISSUE_SIDE))
    planes, choroid = _background(patient, anatomy, coarse)
    severity = 0.8 * patient.random() + 0.2 * signs.random()
    if disease != "normal":
        PAINTERS[disease](signs, coarse, planes, choroid, severity)
    _add_disc(patient, coarse, planes)
    planes *= _illumination(camera, coarse.shape)

    veins, arteries = _vessels(patient, anatomy, canvas, 0.55 if disease == "rod_cone" else 1.0)
    channels = []
    for plane, vein, artery, grain in zip(
        planes, (0.36, 0.58, 0.68), (0.18, 0.44, 0.58), (0.08, 0.08, 0.16), strict=True
    ):
        # The full-size steps stay in uint8, which is several times faster.
        level = resize_to(cv2.convertScaleAbs(plane, alpha=255), canvas.shape)
        noise = camera.bit_generator.random_raw(size * size // 8 + 1).view(np.uint8)[: size * size]
        for shade, fraction in ((veins, vein), (arteries, artery), (noise.reshape(size, size), grain)):
            level = cv2.multiply(level, cv2.convertScaleAbs(shade, alpha=-fraction, beta=255), scale=1 / 255)
        channels.append(level)
    red, green, faf = channels
    return WidefieldPair(cv2.merge([red, green, green // 32]), faf, canvas.disc)


def _background(
    patient: np.random.Generator, rng: np.random.Generator, canvas: Canvas
) -> tuple[np.ndarray, np.ndarray]:
    """Return healthy red, green and FAF planes from 0 to 1, and the choroid's vessels."""
    levels = patient.uniform((0.42, 0.33, 0.44), (0.56, 0.41, 0.54)).tolist()
    tessellation = patient.uniform(0.25, 0.6)
    to_fovea = abs(canvas.resized(*_COARSE_SHAPE).grid() - FOVEA)
    macula = 0.25 * gaussian(to_fovea, 2.2) + 0.35 * gaussian(to_fovea, 0.75)
    choroid = resize_to(draw_choroid(rng, canvas.resized(640, 640), 38, 3000, 6), canvas.shape)
    showing = tessellation * smoothstep(to_fovea + 3 * smooth_noise(rng, _COARSE_SHAPE, 5), -4, 22)
    texture = (choroid - 0.35) * resize_to(showing, canvas.shape)
    grain = 1 + 0.02 * smooth_noise(rng, canvas.shape, 180)

    planes = []
    for level, absorbed, uneven, transmitted in zip(
        levels, (0.6, 0.9, 1.15), (0.12, 0.08, 0.04), (1.0, 0.25, -0.06), strict=True
    ):
        patches = smooth_noise(rng, _COARSE_SHAPE, 4) + 0.3 * smooth_noise(rng, _COARSE_SHAPE, 18)
        smooth = level * (1 - absorbed * macula) * (1 + uneven * patches)
        planes.append(resize_to(smooth, canvas.shape) * (grain + transmitted * texture))
    return np.stack(planes), choroid


def _add_disc(patient: np.random.Generator, canvas: Canvas, planes: np.ndarray) -> None:
    window = canvas.window(0, 1.4)
    patch, z = planes[:, window[0], window[1]], canvas.grid(window)
    paint(patch, smoothstep(abs(z), 1.2, 0.8), (0.85, 0.66, 0.14))
    paint(patch, smoothstep(abs(z - 0.1) - patient.uniform(0.25, 0.5), 0.2, -0.2), (0.96, 0.88, 0.1))


def _vessels(
    patient: np.random.Generator, rng: np.random.Generator, canvas: Canvas, narrowing: float
) -> list[np.ndarray]:
    """Return the uint8 coverage of the veins and of the arteries."""
    calibre = patient.uniform(0.19, 0.23) * narrowing
    layers = []
    for artery, width in ((False, 1.0), (True, 0.78)):
        tree = grow_tree(patient, rng, artery=artery, reach=36, branches=190)
        coverage = canvas.rasterise(vessel_outlines(tree, calibre * width, trim=0.02), detail=45)
        layers.append(blur(coverage, 0.03 * canvas.scale))
    return layers


def _illumination(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return each pixel's relative illumination: an oval, shadowed by the eyelids and lashes."""
    # Lids belong to the camera's frame, not the retina's: here the image spans -1 to 1.
    frame = Canvas((512, 512), 256 + 256j, 256, 0, False)
    z = frame.grid()
    x, y = z.real, z.imag
    oval = np.sqrt((x / 0.96) ** 2 + (y / 0.86) ** 2)
    light = smoothstep(oval + 0.012 * smooth_noise(rng, frame.shape, 5), 1, 0.9) * (1 - 0.42 * oval**2)
    light *= rng.uniform(0.98, 1.12) + rng.normal(0, 0.07) * x + rng.normal(0, 0.07) * y
    for side in (-1, 1):
        opening, lean = rng.uniform(0.7, 0.88), rng.normal(0, 0.06)
        light *= smoothstep(side * y - (opening - 0.25 * x * x + lean * x), 0.02, -0.1)
        along = rng.normal(rng.uniform(-0.3, 0.3), 0.4, rng.integers(10, 30))
        roots = along + 1j * side * (opening + 0.04 - 0.25 * along**2 + lean * along)
        headings = -side * (np.pi / 2 + 0.5 * along + rng.normal(0, 0.2, len(along)))
        lashes = ribbon(random_walks(rng, roots, headings, 0.25, 0.08), np.linspace(0.014, 0, 12))
        light *= 1 - blur(frame.rasterise(lashes), 2.0).astype(np.float32) * (0.85 / 255)
    return resize_to(light, shape)
