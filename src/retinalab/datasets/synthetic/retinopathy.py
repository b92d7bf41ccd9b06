"""The lesions of diabetic retinopathy, and the drusen and artefacts that mimic them."""

import cv2
import numpy as np

from retinalab.datasets.synthetic.canvas import FOVEA, Canvas
from retinalab.datasets.synthetic.texture import (
    blobs,
    blur,
    paint,
    random_walks,
    sample_annulus,
    smooth_noise,
    smoothstep,
)
from retinalab.datasets.synthetic.vessels import ribbon

# Per grade: microaneurysms, haemorrhages, exudate clusters, soft exudates, new-vessel tufts.
LESION_COUNTS = ((0, 0, 0, 0, 0), (6, 0, 0, 0, 0), (14, 12, 5, 0, 0), (30, 30, 8, 4, 0), (36, 36, 9, 5, 3))


def add_retinopathy(
    rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, grade: int, subtle: bool = False
) -> dict[str, np.ndarray]:
    """Paint lesions on RGB `planes` in place and return their masks; new vessels are under "vessels".

    With `subtle` the lesions are few and faint.
    """
    share, contrast = (0.2, rng.uniform(0.15, 0.45)) if subtle else (1.0, 1.0)
    dots, bleeds, clusters, spots, tufts = (round(share * n * rng.uniform(0.85, 1.25)) for n in LESION_COUNTS[grade])
    # Name, outlines, blur in disc radii, colour, opacity. Later layers lie nearer the camera.
    layers: list[tuple[str, np.ndarray, float, tuple[float, ...], float]] = [
        ("microaneurysms", _microaneurysms(rng, dots), 0.016, (0.5, 0.08, 0.04), 0.85),
        ("haemorrhages", _haemorrhages(rng, bleeds, large=grade == 4 and not subtle), 0.042, (0.47, 0.08, 0.04), 0.85),
        ("soft_exudates", _soft_exudates(rng, spots), 0.07, (1.0, 0.76, 0.5), 0.8),
        ("exudates", _exudates(rng, clusters), 0.02, (1.08, 0.86, 0.36), 1.0),
        ("vessels", _new_vessels(rng, tufts), 0.01, (0.58, 0.1, 0.06), 0.9),
    ]
    masks = {name: np.zeros(canvas.shape, bool) for name, *_ in layers}
    if grade == 0:
        return masks
    mottle = np.clip(0.84 + 0.12 * smooth_noise(rng, canvas.shape, 60), 0.55, 1)
    for name, polygons, softness, colour, opacity in layers:
        if len(polygons):
            alpha = blur(canvas.rasterise(polygons), softness * canvas.scale)
            x, y, width, height = cv2.boundingRect(alpha)
            box = np.s_[..., y : y + height, x : x + width]
            paint(planes[box], contrast * opacity / 255 * mottle[box] * alpha[box], colour)
            # In a small image a lesion may cover only a fraction of its pixel.
            masks[name] = alpha > int(0.3 * alpha.max())
    return masks


def add_drusen(rng: np.random.Generator, canvas: Canvas, planes: np.ndarray, subtle: bool = False) -> None:
    """Paint the soft yellow deposits of macular degeneration round the fovea, in place."""
    count = round((14 if subtle else 60) * rng.uniform(0.7, 1.3))
    sites = FOVEA + rng.uniform(0.2, 2.6, count) * np.exp(2j * np.pi * rng.random(count))
    outlines = blobs(rng, sites, rng.uniform(0.05, 0.15, count), ragged=0.12)
    paint(planes, blur(canvas.rasterise(outlines), 0.04 * canvas.scale) * np.float32(0.7 / 255), (1.0, 0.76, 0.32))


def add_artefacts(rng: np.random.Generator, canvas: Canvas, planes: np.ndarray) -> None:
    """Paint dust on the lens, which looks like haemorrhages, and reflections, which look like exudates, in place."""
    for colour in ((0.4, 0.16, 0.08), (1.0, 0.85, 0.6)):
        count = int(rng.integers(2, 8))
        outlines = blobs(rng, _lesion_sites(rng, count, 1, 5), rng.uniform(0.05, 0.16, count))
        paint(planes, blur(canvas.rasterise(outlines), 0.04 * canvas.scale) * np.float32(0.5 / 255), colour)


def _lesion_sites(rng: np.random.Generator, count: int, near: float, far: float) -> np.ndarray:
    """Sample points around the macula that avoid the disc."""
    sites = FOVEA - 0.5 + sample_annulus(rng, count, near, far)
    return sites + 2 * smoothstep(abs(sites), 2.0, 1.6)


def _microaneurysms(rng: np.random.Generator, count: int) -> np.ndarray:
    return blobs(rng, _lesion_sites(rng, count, 1, 4.5), rng.uniform(0.035, 0.06, count), ragged=0.05)


def _haemorrhages(rng: np.random.Generator, count: int, *, large: bool) -> np.ndarray:
    sites, radii = _lesion_sites(rng, count, 1, 5.2), 0.07 + 0.17 * rng.random(count) ** 2
    flames = count // 4  # these lie in the nerve fibre layer and follow it towards the disc
    shapes = [
        blobs(rng, sites[flames:], radii[flames:], ragged=0.25, stretch=1.2),
        blobs(rng, sites[:flames], 0.7 * radii[:flames], ragged=0.35, stretch=2.6, along=sites[:flames]),
    ]
    if large:
        pool = _lesion_sites(rng, 1, 2.5, 3.8) + sample_annulus(rng, 9, 0, 0.65)
        shapes.append(blobs(rng, pool, rng.uniform(0.3, 0.6, 9), ragged=0.15, stretch=1.3))
    return np.concatenate(shapes)


def _soft_exudates(rng: np.random.Generator, count: int) -> np.ndarray:
    sites = _lesion_sites(rng, count, 2.6, 4.4)
    return blobs(rng, sites, rng.uniform(0.17, 0.28, count), ragged=0.25, stretch=1.4, along=sites)


def _exudates(rng: np.random.Generator, clusters: int) -> np.ndarray:
    """Return outlines of hard exudates, along arcs around leaking points. Some merge into plaques."""
    shape = (clusters, 24)
    angles = rng.uniform(0, 2 * np.pi, (clusters, 1)) + rng.normal(0, 1.0, shape)
    arcs = rng.uniform(0.3, 0.85, (clusters, 1)) * rng.normal(1, 0.35, shape) * np.exp(1j * angles)
    grains = (_lesion_sites(rng, clusters, 1, 3.6)[:, None] + arcs).ravel()
    return blobs(rng, grains, 0.02 + 0.095 * rng.random(grains.size) ** 4, ragged=0.35, stretch=1.3)


def _new_vessels(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return fans of fine looping vessels: one on the disc's edge, the others near the arcades."""
    roots = rng.uniform(2, 6, count) + 1j * rng.choice([-1, 1], count) * rng.uniform(3, 4, count)
    roots[:1] = sample_annulus(rng, 1, 0.5, 0.9)
    headings = np.repeat(rng.uniform(0, 2 * np.pi, count), 12) + rng.normal(0, 0.9, 12 * count)
    return ribbon(random_walks(rng, np.repeat(roots, 12), headings, 1.0, 0.6), 0.012)
