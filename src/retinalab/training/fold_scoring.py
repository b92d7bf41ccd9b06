"""What the runner does with a fitted model: calibrate it on the validation samples, then score the test samples."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from retinalab.data.plan import Fold
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.operating_point import OperatingPoint
from retinalab.inference.ensemble import fold_numbers
from retinalab.inference.saved import SavedThreshold, save_threshold
from retinalab.inference.scoring import apply
from retinalab.methods.base import Fit, Method, activated
from retinalab.models.calibration import MIN_SAMPLES, fit_calibration, fit_stacking
from retinalab.models.covariates import ScaleCovariates, beside
from retinalab.models.fitted import Affine, FeatureSet
from retinalab.models.heads.any_target import fit_head
from retinalab.models.heads.classical import LogisticHead
from retinalab.models.network import Model
from retinalab.run_files import read_run_table
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel
from retinalab.training.fold_result import FoldResult
from retinalab.training.mask_scoring import score_masks

_LEAST_RANGE = 1e-5  # outputs that differ by a smaller fraction are constant but for rounding
_COVARIATE_VARIANCE = 4.0  # a priori, of the logit that all the covariates give
_INNER_FOLDS = 5
_SCORERS: dict[type[Target], Callable[..., FoldResult]] = {Masks: score_masks}  # other targets are labels
_UNCALIBRATED = {
    Classes: "Probabilities are not calibrated: that takes {} of two or more classes in a fold.",
    MultiLabel: "Probabilities are not calibrated: that takes {} with different labels in a fold.",
    Continuous: "Predictions are not calibrated: that takes {} with different values in a fold.",
}


def calibrate_and_score(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
    """Finish a fold. `data` is the whole table, whose rows `fold` refers to."""
    return _SCORERS.get(type(data.samples.target), _score_labels)(method, fit, data, fold, dataset)


def save_operating_point(run: Path, point: OperatingPoint) -> None:
    """Save a run's thresholds with its models."""
    for folder in (run / f"fold_{number}" for number in fold_numbers(run)):
        first = read_run_table(folder / "predictions.csv").iloc[0]
        alone = point.thresholds.get((first["repeat"], first.fold), point.threshold)
        save_threshold(folder, SavedThreshold(point.rule, point.wanted, alone, point.threshold))


def _score_labels(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
    rows = fold.val if fit.out_of_fold is None or fold.fixed_validation else fold.learned
    val = method.logits(fit, data, rows) if fit.out_of_fold is None else fit.out_of_fold
    test = method.logits(fit, data, fold.test)
    if not (np.isfinite(val).all() and np.isfinite(test).all()):
        raise InputError(f"Training diverged in fold {fold.index}: the outputs are not finite. Lower model.lr.")
    samples, target, steps = data.samples, data.samples.target, nn.Sequential(fit.model.steps)
    trained, validated, tested = map(
        samples.first_rows, (fold.train if fit.out_of_fold is None else fold.learned, rows, fold.test)
    )
    notes = list(fit.notes)
    if samples.info.covariates and not method.sees_covariates:
        scale, stacking = _stack_covariates(samples, trained, validated, val)
        steps = nn.Sequential(beside(steps, scale), stacking)
        test = _with_covariates(scale, stacking, test, samples.covariates[tested])
        stacked = _with_covariates(scale, stacking, val, samples.covariates[validated])
        val = stacked if fit.out_of_fold is None else _stacked_out_of_fold(samples, trained, validated, val, stacked)
    if method.calibrate and (calibration := fit_calibration(val, samples.labels[validated])) is not None:
        steps, val, test = nn.Sequential(steps, calibration), apply(calibration, val), apply(calibration, test)
    elif method.calibrate:
        notes.append(_UNCALIBRATED[type(target)].format(f"{MIN_SAMPLES} validation {samples.info.unit}s"))
    notes += _unlearned_notes(target, samples.labels[trained], np.vstack([val, test]))
    test_table, val_table = (
        target.with_baseline(
            target.prediction_table(samples.identify(part, fold.repeat, fold.index), activated(target, logits)),
            samples.labels[trained],
        )
        for part, logits in ((fold.test, test), (rows, val))
    )
    return FoldResult(replace(fit, model=Model(fit.model.network, [steps]).cpu(), notes=notes), test_table, val_table)


def _stack_covariates(
    samples: SampleTable, trained: np.ndarray, validated: np.ndarray, logits: np.ndarray
) -> tuple[ScaleCovariates, Affine]:
    """Fit a linear model to the training samples' covariates, and weigh it against the image on the validation set.

    Trained together, a network that has memorised its images would leave the covariates nothing to explain.
    """
    scale, count = ScaleCovariates.fit(samples.covariates[trained]), samples.covariates.shape[1]
    training, held_out = (apply(scale, samples.covariates[part]) for part in (trained, validated))
    examples = FeatureSet(training, samples.labels[trained], samples.patients[trained], samples.target.outputs)
    line = fit_head(LogisticHead(c=_COVARIATE_VARIANCE / count, balanced=False), examples, 0).module
    at_mean_and_units = apply(line, np.eye(count + 1, count, -1, np.float32))
    effects = at_mean_and_units[1:] - at_mean_and_units[0]
    return scale, fit_stacking(logits, samples.labels[validated], held_out, effects)


def _with_covariates(scale: ScaleCovariates, stacking: Affine, logits: np.ndarray, values: np.ndarray) -> np.ndarray:
    return apply(stacking, np.hstack([logits, apply(scale, values)]))


def _stacked_out_of_fold(
    samples: SampleTable, trained: np.ndarray, validated: np.ndarray, logits: np.ndarray, in_sample: np.ndarray
) -> np.ndarray:
    """Stack each validation sample's logits with a model of the covariates that was fitted without its patient.

    These samples are also trained on, so `in_sample` has seen their labels. It is kept only where no other fit exists.
    """
    labels, stacked = samples.labels[validated], in_sample.copy()
    parts = assign_parts(random_ranks(samples.patients[validated]), labels, [1.0] * _INNER_FOLDS)
    for own in parts == np.unique(parts)[:, None]:
        if len(np.unique(labels[~own], axis=0)) > 1:
            others = _stack_covariates(samples, np.setdiff1d(trained, validated[own]), validated[~own], logits[~own])
            stacked[own] = _with_covariates(*others, logits[own], samples.covariates[validated[own]])
    return stacked


def _unlearned_notes(target: Target, labels: np.ndarray, logits: np.ndarray) -> Iterator[str]:
    """Yield a note on what a model cannot have learned, given its training labels and its held-out outputs."""
    predicted = activated(target, logits)
    if np.ptp(predicted, axis=0).max() <= _LEAST_RANGE * np.abs(predicted).max():
        same = "number" if predicted.ndim == 1 else "probabilities"
        yield (
            f"In at least one fold the model gives every image the same {same}, so it has learned nothing. "
            "For a network, lower model.lr or train for longer; for a head, check its features and its penalty."
        )
    for name, cells in zip(target.scheme.classes, labels.T, strict=True) if labels.ndim == 2 else ():
        if lacking := [word for word, value in (("positive", 1), ("negative", 0)) if value not in cells]:
            yield (
                f"At least one fold has no {' and no '.join(lacking)} training sample of {name}, so its model could "
                "not learn that label."
            )
