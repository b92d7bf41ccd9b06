"""What the code that runs folds asks of every kind of model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pytorch_lightning import LightningModule, Trainer

from retinalab.data.augment import Augment
from retinalab.data.manifest import TrainingManifest
from retinalab.data.splits import Fold
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.evaluation.predictions import prediction_table
from retinalab.imaging.recipe import Recipe
from retinalab.inference.scoring import apply, probabilities
from retinalab.models.calibration import MIN_SAMPLES, fit_calibration
from retinalab.models.network import Architecture, Model

NewTrainer = Callable[..., Trainer]  # keyword arguments replace the user's settings
Row = dict[str, float]
_LEAST_SPREAD = 1e-5  # probabilities that differ less between images are constant but for rounding


class Unused(NamedTuple):
    """Settings that a part of a run does not read."""

    pattern: str  # a regular expression for the dotted name of a setting, or of a group with all that is in it
    reason: str  # completes "Settings with no effect, as ..."


@dataclass(frozen=True)
class FoldJob:
    data: RetinaData
    fold: Fold
    augment: Augment
    seed: int
    leads: bool  # whether this is the first of the processes that train together
    checkpoint: Path
    new_trainer: NewTrainer
    log: Callable[[Row], None]  # takes each row of the history as it comes


@dataclass(frozen=True)
class FoldResult:
    model: Model
    test: pd.DataFrame
    val: pd.DataFrame
    history: list[Row]
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    also_seen: TrainingManifest | None = None  # images from outside the sample table that it learned from


class Task(LightningModule):
    """One instance serves all the folds of a run, and starts afresh in each."""

    needs_masks = False
    architecture = Architecture()

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def check(self, data: RetinaData, recipe: Recipe) -> None:
        """Refuse what cannot work, before any image is prepared."""

    def unused_settings(self, data: RetinaData) -> Iterator[Unused]:
        """Yield the settings outside the model's own that it does not read, and its own that are idle on this data.

        By default a model is fitted in one go, and Lightning's Trainer only places it on a device.
        """
        placing = "accelerator|devices|num_nodes|strategy|deterministic|benchmark"
        yield Unused(rf"trainer\.(?!(?:{placing})$)\w+", "this model is not trained in epochs")
        yield Unused(r"augment|data\.(balanced_sampler|blended_pairs)", "this model draws no random batches")

    def prepare(self, data: RetinaData, rows: np.ndarray, new_trainer: NewTrainer) -> None:
        """Do the work that all folds share. Nothing may be learned here."""

    def run_fold(self, job: FoldJob) -> FoldResult | None:
        """Fit, then score the test samples once. With several processes, only the first has the result."""
        raise NotImplementedError


def classified(
    job: FoldJob,
    model: Model,
    val_rows: np.ndarray,
    val_logits: np.ndarray,
    test_logits: np.ndarray,
    calibrate: bool,
    history: list[Row],
    details: dict[str, Any],
) -> FoldResult:
    """A classifier's result, calibrated on the validation logits."""
    if not (np.isfinite(val_logits).all() and np.isfinite(test_logits).all()):
        raise InputError(f"Training diverged in fold {job.fold.index}: the outputs are not finite. Lower model.lr.")
    samples, notes = job.data.samples, []
    if calibrate and (calibration := fit_calibration(val_logits, samples.labels[val_rows])) is not None:
        model.steps.append(calibration)
        val_logits, test_logits = apply(calibration, val_logits), apply(calibration, test_logits)
    elif calibrate:
        notes.append(
            f"Probabilities are not calibrated: that takes {MIN_SAMPLES} validation images of two or more classes "
            "in a fold."
        )
    test, val = (
        prediction_table(samples.table.iloc[rows], probabilities(logits), samples.scheme.classes)
        for rows, logits in ((job.fold.test, test_logits), (val_rows, val_logits))
    )
    if np.ptp(probabilities(np.vstack([val_logits, test_logits])), axis=0).max() < _LEAST_SPREAD:
        notes.append(
            "In at least one fold the model gives every image the same probabilities, so it has learned nothing. "
            "For a network, lower model.lr or train for longer; for a head, check its features and its penalty."
        )
    return FoldResult(model, test, val, history, details, notes)
