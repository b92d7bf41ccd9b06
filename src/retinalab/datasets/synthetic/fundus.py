"""Synthetic colour fundus photographs, with masks of their anatomy and lesions."""

from dataclasses import dataclass

import cv2
import numpy as np

from retinalab.datasets.synthetic.canvas import FOVEA, Canvas, Eye, spawn_generators
from retinalab.datasets.synthetic.retinopathy import LESION_COUNTS, add_artefacts, add_drusen, add_retinopathy
from retinalab.datasets.synthetic.texture import (
    blur,
    draw_choroid,
    gaussian,
    paint,
    resize_to,
    smooth_noise,
    smoothstep,
)
from retinalab.datasets.synthetic.vessels import grow_tree, vessel_outlines

MIN_SIZE = 96
_MIDDLE_AGE, _AGE_RANGE = 60, 35
_COARSE_SHAPE = (128, 160)  # enough pixels for smooth fields
# The lowest cup-to-disc ratio, by glaucoma and subtlety. Each range is 0.25 wide, so those of hard cases overlap.
_SMALLEST_CUP = {(False, False): 0.25, (False, True): 0.38, (True, True): 0.48, (True, False): 0.6}


@dataclass(frozen=True)
class Fundus:
    image: np.ndarray  # uint8 RGB, (size, round(1.25 * size), 3)
    # Boolean: fov, disc, cup, vessels, artery, vein, exudates, soft_exudates, haemorrhages, microaneurysms.
    masks: dict[str, np.ndarray]
    disc: tuple[float, float, float]  # x, y and radius in pixels


def draw_fundus(
    seed: int,
    eye: Eye,
    *,
    grade: int = 0,
    glaucoma: bool = False,
    drusen: bool = False,
    age: float = _MIDDLE_AGE,
    subtle: bool = False,
    size: int = 512,
) -> Fundus:
    """Draw one eye of patient `seed`. A disease changes only its own signs, so a model can find no shortcut to it.

    Args:
        seed: The patient.
        eye: `left` or `right`.
        grade: Diabetic retinopathy, from 0 to 4.
        glaucoma: Whether the cup is large.
        drusen: Whether there is macular degeneration.
        age: In years. With age the sheen of the nerve fibres fades, the choroid shows through and the vessels narrow.
        subtle: Whether it is a hard case, with few and faint lesions, artefacts and a cup of doubtful size.
        size: The height in pixels.
    """
    if grade not in range(len(LESION_COUNTS)):
        raise ValueError(f"grade must be from 0 to {len(LESION_COUNTS) - 1}, not {grade!r}")
    if size < MIN_SIZE:
        raise ValueError(f"size must be at least {MIN_SIZE}, not {size}")
    patient, anatomy, disease, camera = spawn_generators(seed, eye, 3)
    canvas = Canvas.centred_on(
        complex(camera.uniform(3.3, 4.4), camera.uniform(-0.5, 0.3)),
        (size, round(size * 1.25)),
        scale=size * patient.uniform(0.069, 0.077),
        tilt=anatomy.uniform(0.03, 0.17),
        eye=eye,
    )
    youth = float(np.clip((_MIDDLE_AGE - age) / _AGE_RANGE, -1, 1))
    planes = _background(patient, anatomy, canvas, youth)
    if drusen:
        add_drusen(disease.spawn(1)[0], canvas, planes, subtle)
    masks = _add_disc(patient, anatomy, canvas, planes, _SMALLEST_CUP[glaucoma, subtle])
    masks |= _add_vessels(patient, anatomy, canvas, planes, youth)
    masks |= add_retinopathy(disease, canvas, planes, grade, subtle)
    masks["vessels"] |= masks["artery"] | masks["vein"]
    if subtle:
        add_artefacts(camera.spawn(1)[0], canvas, planes)
    image, fov = _simulate_camera(camera, planes)
    return Fundus(image, {"fov": fov} | {name: mask & fov for name, mask in masks.items()}, canvas.disc)


def _background(patient: np.random.Generator, rng: np.random.Generator, canvas: Canvas, youth: float) -> np.ndarray:
    """Return the pigment, macula and choroid as (3, height, width) RGB from 0 to 1. `youth` is from -1 to 1."""
    red = patient.uniform(0.7, 0.88)
    green = red * patient.uniform(0.42, 0.52)
    colour = (red, green, green * patient.uniform(0.2, 0.6))
    tessellation = patient.uniform(0.08, 0.24) * (1 - 0.6 * youth)

    z = canvas.resized(*_COARSE_SHAPE).grid()
    to_fovea = abs(z - FOVEA)
    macula = 0.2 * gaussian(to_fovea, 1.9) + patient.uniform(0.14, 0.26) * gaussian(to_fovea, 0.6)
    # The nerve fibre layer is thickest, and palest, along the arcades near the disc.
    fibres = gaussian(to_fovea - 4.3, 1.5) * gaussian(abs(z), 5) * smoothstep(abs(z.imag), -1, 2) + 0.5 * gaussian(
        abs(z), 2.2
    )
    fibres *= 1 + 1.5 * youth
    patches = 0.02 * smooth_noise(rng, _COARSE_SHAPE, 6) + 0.012 * smooth_noise(rng, _COARSE_SHAPE, 22)
    choroid = resize_to(draw_choroid(rng, canvas.resized(192, 240), 9.5, 800, 2.2), canvas.shape)
    choroid = (choroid - 0.4) * resize_to(tessellation * smoothstep(to_fovea, 0.5, 6.5), canvas.shape)
    grain = 1 + 0.011 * smooth_noise(rng, canvas.shape, 120)

    planes = []
    for level, absorbed, sheen, transmitted in zip(
        colour, (0.8, 1.1, 1.1), (0.07, 0.09, 0.09), (1.0, 0.8, 0.4), strict=True
    ):
        smooth = (
            level * (1 - absorbed * macula + patches + 0.015 * smooth_noise(rng, _COARSE_SHAPE, 4)) + sheen * fibres
        )
        planes.append(resize_to(smooth, canvas.shape) * (grain + transmitted * choroid))
    return np.stack(planes)


def _add_disc(
    patient: np.random.Generator, rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, smallest_cup: float
) -> dict[str, np.ndarray]:
    rank = 0.8 * patient.random() + 0.2 * rng.random()
    ratio = smallest_cup + 0.25 * rank
    oval, crescent = patient.uniform(1.0, 1.06), patient.uniform(0, 0.5)

    window = canvas.window(0, 1.7)
    patch, z = planes[:, window[0], window[1]], canvas.grid(window)
    z = z.real * oval + 1j * z.imag / oval
    z *= 1 + 0.015 * np.sin(3 * np.angle(z) + rng.uniform(0, 2 * np.pi))
    disc, cup = abs(z), abs(z - 0.15 * (1 - ratio)) / ratio
    paint(patch, crescent * gaussian(abs(z - 0.12) - 1.05, 0.12) * smoothstep(z.real, -0.3, 1), (0.45, 0.24, 0.12))
    paint(patch, smoothstep(disc, 1.12, 0.88) * (0.88 + 0.1 * np.clip(z.real, -1, 1)), (1.0, 0.62, 0.33))
    paint(patch, 0.9 * smoothstep(cup, 1 + 0.13 / ratio, 1 - 0.15 / ratio), (1.05, 0.88, 0.6))

    masks = {name: np.zeros(canvas.shape, bool) for name in ("disc", "cup")}
    masks["disc"][window], masks["cup"][window] = disc < 1, cup < 1
    return masks


def _add_vessels(
    patient: np.random.Generator, rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, youth: float
) -> dict[str, np.ndarray]:
    masks = {}
    calibre = patient.uniform(0.16, 0.19) * (1 + 0.15 * youth)
    for artery, width, absorbed in ((False, 1.0, (0.22, 0.54, 0.46)), (True, 0.76, (0.12, 0.44, 0.42))):
        tree = grow_tree(patient, rng, artery=artery, reach=9, branches=54)
        coverage = canvas.rasterise(vessel_outlines(tree, calibre * width)).astype(np.float32) / 255
        masks["artery" if artery else "vein"] = coverage > 0.45
        # The blur leaves thin vessels fainter than thick ones, as their shorter light path does.
        depth = blur(coverage, 0.024 * canvas.scale)
        depth -= (0.35 if artery else 0.12) * smoothstep(depth, 0.85, 1)  # the light reflex along the crest
        for plane, fraction in zip(planes, absorbed, strict=True):
            plane *= 1 - fraction * depth
    return masks


def _simulate_camera(rng: np.random.Generator, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add vignetting, haze, defocus and noise. Return the uint8 image and its field-of-view mask."""
    height, width = shape = planes.shape[1:]
    y, x = ((np.arange(n, dtype=np.float32) + 0.5 - n / 2) / (0.49 * height) for n in shape)
    radius = np.sqrt(x**2 + y[:, None] ** 2)
    slope_x, slope_y, haze_x, haze_y = rng.normal(0, 0.06, 4).tolist()
    light = rng.uniform(0.92, 1.06) + slope_x * x + slope_y * y[:, None] - rng.uniform(0.2, 0.36) * radius**2
    # Stray light from the pupil's edge greys one side of the field.
    haze = np.maximum(0.02 + haze_x * x + haze_y * y[:, None], 0) * np.square(radius * radius) * 0.6
    aperture = 255 * np.clip((1 - radius) * 0.3 * height, 0, 1)
    focus = rng.uniform(0.45, 0.8) * height / 512
    noise = 0.026 * (rng.random((height, width), np.float32) - 0.5)
    channels = [
        np.clip((blur(plane, focus) * light + tint * haze + noise) * aperture, 0, 255).astype(np.uint8)
        for plane, tint in zip(planes, (0.7, 1.0, 0.9), strict=True)
    ]
    return cv2.merge(channels), radius < 1
