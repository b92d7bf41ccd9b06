"""Fitting the exudate detector to pictures and their masks."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from retinalab.errors import InputError
from retinalab.imaging.exudates.variation import vary
from retinalab.models.exudates.detector import ExudateDetector, Findings
from retinalab.models.exudates.disc import train_disc_net
from retinalab.models.exudates.sampling import Pool
from retinalab.models.exudates.tuning import tune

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
    """Fit in place to uint8 RGB views and their masks, which are read one at a time.

    Returns figures for the report. They count the altered copies too, and the F1 is the best of the search:
    it is no estimate of the test score.
    """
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
    parts, exudates = [], 0.0
    for n in used:
        for findings, truth, weight in _variants(detector, images[n], masks[n], rng):
            parts.append(Pool.of(findings, truth, groups[n], weight, chosen.pixels_per_image, rng))
            exudates += weight * int(truth.sum())
    pool = Pool.joined(parts)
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


def _variants(
    detector: ExudateDetector, pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[Findings, np.ndarray, float]]:
    """The findings, truth and weight of a picture, then of its altered copies."""
    truth = (mask > 0) & (pixels[..., 0] > 0)
    original = detector.examine(pixels)
    yield original, truth, 1.0
    for _ in range(detector.settings.variants):
        altered, altered_truth = vary(pixels, truth, original.vessels, rng)
        yield detector.examine(altered, original.disc), altered_truth, detector.settings.variant_weight


def _check(pool: Pool) -> None:
    patients = np.intersect1d(pool.groups[pool.labels], pool.groups[~pool.labels])
    if len(patients) < 2:
        raise InputError(
            "The exudate detector needs two patients or more whose bright spots are partly marked as exudates, and "
            f"the training images have {len(patients)}. Train on more images, check that the masks belong to "
            "them, or raise transforms.size so that small exudates survive."
        )
