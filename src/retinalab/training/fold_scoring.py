"""What the runner does with a fitted model: calibrate it on the validation samples, then score the test samples."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.manifest import TrainingManifest
from retinalab.data.plan import Fold
from retinalab.data.prepared import PreparedData
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.operating_point import OperatingPoint
from retinalab.inference.ensemble import fold_numbers
from retinalab.inference.saved import SavedThreshold, save_threshold
from retinalab.inference.scoring import apply, lesion_logits, probabilities
from retinalab.methods.base import Fit, Method
from retinalab.models.calibration import MIN_SAMPLES, fit_calibration
from retinalab.models.fitted import Decision
from retinalab.models.network import Model
from retinalab.run_files import read_run_table
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks, counts_of
from retinalab.targets.pixel_metrics import best_threshold, histograms

_LEAST_RANGE = 1e-5  # probabilities that differ less between images are constant but for rounding
_AREA_IMAGES = 60  # enough for one threshold; each costs a whole prediction
Segmented = Iterable[tuple[int, np.ndarray, np.ndarray]]  # as `lesion_logits` yields


@dataclass(frozen=True)
class FoldResult:
    """A fold's calibrated model, with its test and validation predictions.

    Attributes:
        also_learned: Images from outside the sample table that the model learned from.
    """

    fit: Fit
    test: pd.DataFrame
    val: pd.DataFrame
    also_learned: TrainingManifest | None = None


def calibrate_and_score(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
    """Finish a fold. `data` is the whole table, whose rows `fold` refers to."""
    return {Classes: _of_classes, Masks: _of_masks}[type(data.samples.target)](method, fit, data, fold, dataset)


def save_operating_point(run: Path, point: OperatingPoint) -> None:
    """Save a run's thresholds with its models."""
    for folder in (run / f"fold_{number}" for number in fold_numbers(run)):
        first = read_run_table(folder / "predictions.csv").iloc[0]
        alone = point.thresholds.get((first["repeat"], first.fold), point.threshold)
        save_threshold(folder, SavedThreshold(point.rule, point.wanted, alone, point.threshold))


def pixel_counts(found: Segmented, data: PreparedData) -> np.ndarray:
    """Return each image's histograms of logits, (images, 2, BINS)."""
    return np.stack([histograms(logits, data.targets[row], inside) for row, logits, inside in found])


def marked_areas(found: Segmented) -> np.ndarray:
    """Return the fraction of each image's field of view that is marked."""
    return np.array([(logits[inside] > 0).mean() for _, logits, inside in found])


def _of_classes(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
    rows = fold.val if fit.out_of_fold is None or fold.fixed_validation else fold.learned
    val = method.logits(fit, data, rows) if fit.out_of_fold is None else fit.out_of_fold
    test = method.logits(fit, data, fold.test)
    if not (np.isfinite(val).all() and np.isfinite(test).all()):
        raise InputError(f"Training diverged in fold {fold.index}: the outputs are not finite. Lower model.lr.")
    samples, steps, notes = data.samples, list(fit.model.steps), list(fit.notes)
    if method.calibrate and (calibration := fit_calibration(val, samples.labels[rows])) is not None:
        steps, val, test = [*steps, calibration], apply(calibration, val), apply(calibration, test)
    elif method.calibrate:
        notes.append(
            f"Probabilities are not calibrated: that takes {MIN_SAMPLES} validation images of two or more classes "
            "in a fold."
        )
    if np.ptp(probabilities(np.vstack([val, test])), axis=0).max() < _LEAST_RANGE:
        notes.append(
            "In at least one fold the model gives every image the same probabilities, so it has learned nothing. "
            "For a network, lower model.lr or train for longer; for a head, check its features and its penalty."
        )
    test_table, val_table = (
        samples.target.prediction_table(samples.identify(part, fold.repeat, fold.index), probabilities(logits))
        for part, logits in ((fold.test, test), (rows, val))
    )
    return FoldResult(replace(fit, model=Model(fit.model.network, steps).cpu(), notes=notes), test_table, val_table)


def _of_masks(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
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
