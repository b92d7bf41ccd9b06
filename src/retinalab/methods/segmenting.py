"""What every segmenter does once it is fitted: choose its thresholds, then score the test images."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from retinalab.data.manifest import TrainingManifest
from retinalab.data.masks import PreparedMasks
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.imaging.recipe import Recipe
from retinalab.inference.scoring import outputs
from retinalab.methods.base import FoldJob, FoldResult, Row
from retinalab.models.heads.sklearn_layers import Decision
from retinalab.models.network import Model, Network
from retinalab.targets.pixel_metrics import best_threshold, counts_of, histograms, pixel_table

_AREA_IMAGES = 60  # enough for one threshold; each costs a whole prediction


def check_recipe(recipe: Recipe) -> None:
    if recipe.imf.band or recipe.input_size != recipe.transforms.size:
        raise InputError("A segmenter takes neither an IMF band nor transforms.input_size. Leave them unset.")


def lesion_logits(
    model: nn.Module, data: RetinaData, rows: Iterable[int], device: torch.device | str = "cpu"
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each image's row, logits and field of view, one image at a time."""
    for row in tqdm(rows, "Segmenting", leave=False, unit="image", disable=None):
        image = data.images[row]
        logits = outputs(model, [torch.tensor(image).permute(2, 0, 1)[None]], device)[0, 0]
        if not np.isfinite(logits).all():
            raise InputError("Training diverged: the outputs are not finite. Lower model.lr.")
        yield row, logits, image[..., 0] > 0


def pixel_counts(found: Iterable[tuple[int, np.ndarray, np.ndarray]], masks: PreparedMasks) -> np.ndarray:
    return np.stack([histograms(logits, masks[row], inside) for row, logits, inside in found])


def marked_areas(found: Iterable[tuple[int, np.ndarray, np.ndarray]]) -> np.ndarray:
    return np.array([(logits[inside] > 0).mean() for _, logits, inside in found])


def segmented(
    job: FoldJob, network: Network, device: torch.device | str, tune: bool, history: list[Row], details: dict
) -> FoldResult:
    """With `tune`, the pixel threshold is the one with the best F1 on the validation images."""
    data, fold, notes = job.data, job.fold, []
    decision = Decision(threshold=0.0, least_area=0.0)
    model = Model(network, [decision])
    if tune:
        threshold = best_threshold(pixel_counts(lesion_logits(model, data, fold.val, device), data.masks).sum(axis=0))
        decision.threshold.fill_(threshold or 0.0)
        notes += ["A fold's validation images have no lesion, so its threshold is 0.5."] * (threshold is None)
    graded, rows = data.with_and_without_lesion(fold, _AREA_IMAGES)
    if len(rows):
        areas = marked_areas(lesion_logits(model, graded, rows, device))
        decision.least_area.fill_(_best_cut(areas, graded.samples.labels[rows] > 0))
    else:
        notes.append("No training image is free of the lesion, so any mark at all makes an image positive.")
    test, val = (
        pixel_table(data.samples.table.iloc[part], pixel_counts(lesion_logits(model, data, part, device), data.masks))
        for part in (fold.test, fold.val)
    )
    if np.count_nonzero(counts_of(test).sum(axis=(0, 1))) == 1:
        notes.append(
            "In at least one fold the model gives every pixel about the same score, so it has learned nothing. "
            "For a network, lower model.lr or train for longer."
        )
    details = details | {"least_area": float(decision.least_area)}
    details |= {"threshold": float(decision.threshold.sigmoid())} if tune else {}
    return FoldResult(model.cpu(), test, val, history, details, notes, TrainingManifest.of(graded, rows))


def _best_cut(areas: np.ndarray, positive: np.ndarray) -> float:
    """The area above which images are positive, by Youden's index."""
    levels = np.unique(np.r_[0, areas])
    cuts = np.r_[(levels[:-1] + levels[1:]) / 2, levels[-1]]
    called = areas > cuts[:, None]
    return float(cuts[np.argmax(called[:, positive].mean(axis=1) - called[:, ~positive].mean(axis=1))])
