"""What the runner does with a fitted model: calibrate it on the validation samples, then score the test samples."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from retinalab.data.plan import Fold
from retinalab.data.prepared import PreparedData
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.operating_point import OperatingPoint
from retinalab.inference.ensemble import fold_numbers
from retinalab.inference.saved import SavedThreshold, save_threshold
from retinalab.inference.scoring import apply, probabilities
from retinalab.methods.base import Fit, Method
from retinalab.models.calibration import MIN_SAMPLES, fit_calibration
from retinalab.models.network import Model
from retinalab.run_files import read_run_table
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks
from retinalab.training.fold_result import FoldResult
from retinalab.training.mask_scoring import score_masks

_LEAST_RANGE = 1e-5  # probabilities that differ less between images are constant but for rounding


def calibrate_and_score(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
    """Finish a fold. `data` is the whole table, whose rows `fold` refers to."""
    return {Classes: _of_classes, Masks: score_masks}[type(data.samples.target)](method, fit, data, fold, dataset)


def save_operating_point(run: Path, point: OperatingPoint) -> None:
    """Save a run's thresholds with its models."""
    for folder in (run / f"fold_{number}" for number in fold_numbers(run)):
        first = read_run_table(folder / "predictions.csv").iloc[0]
        alone = point.thresholds.get((first["repeat"], first.fold), point.threshold)
        save_threshold(folder, SavedThreshold(point.rule, point.wanted, alone, point.threshold))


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
