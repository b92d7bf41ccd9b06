"""What the runner does with a fitted segmenter: choose its thresholds, then score the test images."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from retinalab.data.manifest import TrainingManifest
from retinalab.data.plan import Fold
from retinalab.data.prepared import PreparedData
from retinalab.datasets.base import RetinaData
from retinalab.inference.scoring import lesion_logits
from retinalab.methods.base import Fit, Method
from retinalab.models.fitted import Decision
from retinalab.models.network import Model
from retinalab.targets.masks import counts_of
from retinalab.targets.pixel_metrics import best_threshold, histograms
from retinalab.training.fold_result import FoldResult

_AREA_IMAGES = 60  # enough for one threshold; each costs a whole prediction
Segmented = Iterable[tuple[int, np.ndarray, np.ndarray]]  # as `lesion_logits` yields


def pixel_counts(found: Segmented, data: PreparedData) -> np.ndarray:
    """Return each image's histograms of logits, (images, 2, BINS)."""
    return np.stack([histograms(logits, data.targets[row], inside) for row, logits, inside in found])


def marked_areas(found: Segmented) -> np.ndarray:
    """Return the fraction of each image's field of view that is marked."""
    return np.array([(logits[inside] > 0).mean() for _, logits, inside in found])


def score_masks(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
    """Finish a segmenter's fold. `data` is the whole table, whose rows `fold` refers to."""
    decision, notes, details = Decision(threshold=0.0, least_area=0.0), list(fit.notes), dict(fit.details)
    model = Model(fit.model.network, [*fit.model.steps, decision])

    def counts(rows: np.ndarray) -> np.ndarray:
        return pixel_counts(lesion_logits(model, data.images, rows, fit.backend), data)

    if method.calibrate:  # the pixel threshold with the best F1
        threshold = best_threshold(counts(fold.val).sum(axis=0))
        decision.threshold.fill_(threshold or 0.0)
        notes += ["A fold's validation images have no lesion, so its threshold is 0.5."] * (threshold is None)
        details["threshold"] = float(decision.threshold.sigmoid())
    graded = dataset.images_for_area_threshold(data, fold, _AREA_IMAGES)
    if count := len(graded.samples):
        areas = marked_areas(lesion_logits(model, graded.images, range(count), fit.backend))
        decision.least_area.fill_(_youden_cut(areas, graded.samples.labels > 0))
    else:
        notes.append("No training image is free of the lesion, so any mark at all makes an image positive.")
    details["least_area"] = float(decision.least_area)
    test, val = (
        data.samples.target.prediction_table(data.samples.identify(part, fold.repeat, fold.index), counts(part))
        for part in (fold.test, fold.val)
    )
    if np.count_nonzero(counts_of(test).sum(axis=(0, 1))) == 1:
        notes.append(
            "In at least one fold the model gives every pixel about the same score, so it has learned nothing. "
            "For a network, lower model.lr or train for longer."
        )
    fit = replace(fit, model=model.cpu(), details=details, notes=notes)
    return FoldResult(fit, test, val, TrainingManifest.of(graded) if count else None)


def _youden_cut(areas: np.ndarray, positive: np.ndarray) -> float:
    """Return the area above which images are called positive, with the best Youden's index."""
    levels = np.unique(np.r_[0, areas])
    cuts = np.r_[(levels[:-1] + levels[1:]) / 2, levels[-1]]
    called = areas > cuts[:, None]
    return float(cuts[np.argmax(called[:, positive].mean(axis=1) - called[:, ~positive].mean(axis=1))])
