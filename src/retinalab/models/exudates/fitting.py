"""Fitting the exudate detector to images and their masks."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from retinalab.errors import InputError
from retinalab.imaging.exudates.variation import augment
from retinalab.models.exudates.detector import ExudateDetector, StageResults
from retinalab.models.exudates.disc import train_disc_net
from retinalab.models.exudates.sampling import PixelSample
from retinalab.models.exudates.tuning import tune

_HEALTHY_FRACTION = 0.25  # of `max_images`, where there are more images than that


def fit_detector(
    detector: ExudateDetector,
    images: Sequence[np.ndarray],
    masks: Sequence[np.ndarray],
    discs: Sequence[np.ndarray | None],
    patients: np.ndarray,
    seed: int,
    progress: Callable[[str], None],
) -> dict[str, float]:
    """Fit the disc U-Net and the pixel SVM in place. Images and masks are read one at a time.

    Args:
        images: (size, size, 3) uint8 each.
        masks: (size, size) each, non-zero on exudates.
        discs: Disc masks, or None for images without one.
        patients: (images,) identifiers, by which the grid search forms its folds.
        progress: Receives a message at each stage.

    Returns:
        Statistics for the report, which include the augmented copies. The F1 is the best of the grid search, so
        it does not estimate the test score.
    """
    config, rng = detector.settings, np.random.default_rng(seed)
    order = rng.permutation(len(images)).tolist()
    used = _choose_images(masks, order, config.max_images)

    outlined = ((n, disc) for n in order if (disc := discs[n]) is not None and disc.any())
    examples = [(images[n], disc > 0) for n, disc in islice(outlined, config.max_images if config.disc_epochs else 0)]
    detector.disc.trained.fill_(False)
    if examples:
        progress(f"Training the disc U-Net on {len(examples)} images")
        train_disc_net(detector.disc, examples, config.disc_epochs, seed)

    progress(f"Describing the candidate pixels of {len(used)} images")
    groups = np.unique(patients, return_inverse=True)[1]
    parts, exudates = [], 0.0
    for n in used:
        for results, truth, weight in _variants(detector, images[n], masks[n], rng):
            parts.append(PixelSample.from_image(results, truth, groups[n], weight, config.pixels_per_image, rng))
            exudates += weight * int(truth.sum())
    pool = PixelSample.concatenate(parts)
    _check_patients(pool)

    found = float(pool.counts @ pool.labels)
    svm, figures = tune(pool, exudates - found, config, rng, progress)
    detector.svm.load_state_dict(svm.state_dict())
    return figures | {
        "candidate_recall": found / exudates,
        "support_vectors": len(svm.support),
        "images": len(used),
        "disc_images": len(examples),
    }


def _choose_images(masks: Sequence[np.ndarray], order: list[int], limit: int) -> list[int]:
    """Choose at most `limit` images. Those with exudates may be rare, so they come first."""
    diseased: list[int] = []
    healthy: list[int] = []
    for n in order:
        (diseased if masks[n].any() else healthy).append(n)
        if len(diseased) >= limit:
            break
    if not diseased:
        raise InputError(
            "No training image has an exudate in its mask, so there is nothing to learn from. "
            "Check that the masks are of hard exudates, or train on more images."
        )
    healthy = healthy[: max(int(limit * _HEALTHY_FRACTION), limit - len(diseased))]
    return sorted(diseased[: limit - len(healthy)] + healthy)


def _variants(
    detector: ExudateDetector, pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[StageResults, np.ndarray, float]]:
    """Yield the stage results, exudate mask and weight of an image, then of its augmented copies."""
    truth = (mask > 0) & (pixels[..., 0] > 0)
    original = detector.examine(pixels)
    yield original, truth, 1.0
    for _ in range(detector.settings.variants):
        augmented, augmented_truth = augment(pixels, truth, original.vessels, rng)
        yield detector.examine(augmented, original.disc), augmented_truth, detector.settings.variant_weight


def _check_patients(pool: PixelSample) -> None:
    patients = np.intersect1d(pool.groups[pool.labels], pool.groups[~pool.labels])
    if len(patients) < 2:
        raise InputError(
            "The exudate detector needs two patients or more whose bright spots are partly marked as exudates, and "
            f"the training images have {len(patients)}. Train on more images, check that the masks belong to "
            "them, or raise transforms.size so that small exudates survive."
        )
