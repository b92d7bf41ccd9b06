"""Fitting the exudate detector to pictures and their masks."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from retinalab.errors import InputError
from retinalab.imaging.exudates.variation import vary
from retinalab.models.exudates.detector import ExudateDetector
from retinalab.models.exudates.disc import train_disc_net
from retinalab.models.exudates.tuning import Pool, tune

_HEALTHY_SHARE = 0.25  # of `max_images`, where there are more pictures than that


def fit_detector(
    detector: ExudateDetector,
    images: Sequence[np.ndarray],
    masks: Sequence[np.ndarray],
    discs: Sequence[np.ndarray | None],
    patients: np.ndarray,
    seed: int,
    progress: Callable[[str], None],
) -> dict[str, float]:
    """Fit in place to uint8 RGB views and their masks, which are read one at a time. Returns figures for the report."""
    chosen, rng = detector.settings, np.random.default_rng(seed)
    order = rng.permutation(len(images)).tolist()
    used = _choose_images(masks, order, chosen.max_images)

    outlined = ((n, disc) for n in order if (disc := discs[n]) is not None and disc.any())
    examples = [(images[n], disc > 0) for n, disc in islice(outlined, chosen.max_images if chosen.disc_epochs else 0)]
    detector.disc.trained.fill_(False)
    if examples:
        progress(f"Training the disc U-Net on {len(examples)} images")
        train_disc_net(detector.disc, examples, chosen.disc_epochs, seed)

    progress(f"Describing the candidate pixels of {len(used)} images")
    groups = np.unique(patients, return_inverse=True)[1]
    parts, exudates = [], 0
    for n in used:
        pixels = images[n]
        truth = (masks[n] > 0) & (pixels[..., 0] > 0)
        parts += _sample(detector, pixels, truth, groups[n], rng)
        exudates += int(truth.sum()) * (1 + chosen.variants)
    pool = Pool(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    _check(pool)

    found = float(pool.counts @ pool.labels)
    svm, figures = tune(pool, exudates - found, chosen, rng, progress)
    detector.svm.load_state_dict(svm.state_dict())
    return figures | {
        "candidate_recall": found / exudates,
        "support_vectors": len(svm.support),
        "images": len(used),
        "disc_images": len(examples),
    }


def _choose_images(masks: Sequence[np.ndarray], order: list[int], most: int) -> list[int]:
    """At most `most` pictures. Those with exudates may be rare, so they come first."""
    diseased: list[int] = []
    healthy: list[int] = []
    for n in order:
        (diseased if masks[n].any() else healthy).append(n)
        if len(diseased) >= most:
            break
    if not diseased:
        raise InputError(
            "No training image has an exudate in its mask, so there is nothing to learn from. "
            "Check that the masks are of hard exudates, or train on more images."
        )
    healthy = healthy[: max(int(most * _HEALTHY_SHARE), most - len(diseased))]
    return sorted(diseased[: most - len(healthy)] + healthy)


def _sample(
    detector: ExudateDetector, pixels: np.ndarray, truth: np.ndarray, group: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, ...]]:
    """The columns of a pool, for each class of the picture and of its altered copies."""
    chosen, parts = detector.settings, []
    disc = detector.disc.outline(pixels)
    for variant in range(1 + chosen.variants):
        found = detector.examine(vary(pixels, truth, rng) if variant else pixels, disc)
        labels = truth[found.candidates]
        for members, most in ((labels, chosen.pixels_per_image // 3), (~labels, 2 * chosen.pixels_per_image // 3)):
            rows = rng.permutation(np.flatnonzero(members))[:most]
            counts = np.full(len(rows), members.sum() / max(len(rows), 1))
            parts.append((found.features[rows], labels[rows], counts, np.full(len(rows), group)))
    return parts


def _check(pool: Pool) -> None:
    patients = np.intersect1d(pool.groups[pool.labels], pool.groups[~pool.labels])
    if len(patients) < 2:
        raise InputError(
            "The exudate detector needs two patients or more whose bright spots are partly marked as exudates, and "
            f"the training images have {len(patients)}. Train on more images, check that the masks belong to "
            "them, or raise transforms.size so that small exudates survive."
        )
