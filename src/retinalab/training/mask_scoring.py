"""What the runner does with a fitted segmenter: choose its thresholds, then score the test images."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from retinalab.data.manifest import TrainingManifest
from retinalab.data.plan import Fold
from retinalab.data.prepared import PreparedData
from retinalab.datasets.base import RetinaData
from retinalab.inference.structure_maps import segment
from retinalab.methods.base import Fit, Method
from retinalab.models.fitted import Decision
from retinalab.models.network import Model
from retinalab.targets.masks import Masks
from retinalab.targets.pixel_metrics import best_threshold
from retinalab.training.fold_result import FoldResult
from retinalab.training.mask_comparison import compare_with_masks

_THRESHOLD_IMAGES = 10  # for anatomy, whose Dice loss already puts the best threshold near 0.5
_AREA_IMAGES = 60  # enough for one threshold; each costs a whole prediction


def score_masks(method: Method, fit: Fit, data: PreparedData, fold: Fold, dataset: RetinaData) -> FoldResult:
    """Finish a segmenter's fold. `data` is the whole table, whose rows `fold` refers to."""
    target, notes, details = cast(Masks, data.samples.target), list(fit.notes), dict(fit.details)
    decision = Decision(threshold=torch.zeros(target.outputs), least_area=0.0)
    model, also_learned = Model(fit.model.network, [*fit.model.steps, decision]), None

    def scored(rows: np.ndarray) -> pd.DataFrame:
        found = segment(model, target, data.images, rows, fit.backend)
        return compare_with_masks(found, data, rows, target, fold.repeat, fold.index)

    if target.has_anatomy and len(fold.val) < _THRESHOLD_IMAGES:
        notes.append(
            f"The thresholds stay at 0.5, as choosing them takes {_THRESHOLD_IMAGES} validation images in a fold."
        )
    elif method.calibrate:  # each structure's threshold has the best pooled Dice on the validation images
        val = scored(fold.val)
        for place, name in enumerate(target.structures):
            threshold = best_threshold(target.counts(val, name).sum(axis=0))
            decision.threshold[place] = threshold or 0.0
            notes += [f"A fold's validation images have no {name}, so its threshold is 0.5."] * (threshold is None)
            details[target.column("threshold", name)] = float(expit(threshold or 0.0))
    if target.is_one_lesion:
        graded = dataset.images_for_area_threshold(data, fold, _AREA_IMAGES)
        if count := len(graded.samples):
            found = segment(model, target, graded.images, range(count), fit.backend)
            areas = np.array([maps.share(*target.structures) for maps in found])
            decision.least_area.fill_(_youden_cut(areas, graded.samples.labels > 0))
            also_learned = TrainingManifest.of(graded)
        else:
            notes.append("No training image is free of the lesion, so any mark at all makes an image positive.")
        details["least_area"] = float(decision.least_area)
    test, val = scored(fold.test), scored(fold.val)
    if all(_is_constant(target.counts(test, name)) for name in target.structures):
        notes.append(
            "In at least one fold the model gives every pixel about the same score, so it has learned nothing. "
            "For a network, lower model.lr or train for longer."
        )
    return FoldResult(replace(fit, model=model.cpu(), details=details, notes=notes), test, val, also_learned)


def _is_constant(counts: np.ndarray) -> bool:
    counts[:, 0, 0] = 0  # where the reference pixels outside the crop are counted
    return bool(np.count_nonzero(counts.sum(axis=(0, 1))) <= 1)


def _youden_cut(areas: np.ndarray, positive: np.ndarray) -> float:
    """Return the area above which images are called positive, with the best Youden's index."""
    levels = np.unique(np.r_[0, areas])
    cuts = np.r_[(levels[:-1] + levels[1:]) / 2, levels[-1]]
    called = areas > cuts[:, None]
    return float(cuts[np.argmax(called[:, positive].mean(axis=1) - called[:, ~positive].mean(axis=1))])
