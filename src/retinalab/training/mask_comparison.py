"""A segmenter's output against the reference masks."""

from collections.abc import Iterable
from typing import cast

import cv2
import numpy as np
import pandas as pd

from retinalab.data.masks import mask_files
from retinalab.data.prepared import PreparedData
from retinalab.imaging.disc_and_cup import vertical_ratio
from retinalab.inference.structure_maps import StructureMaps
from retinalab.targets.masks import Masks
from retinalab.targets.pixel_metrics import histograms
from retinalab.targets.structures import CUP, DISC, layers_for


def compare_with_masks(
    found: Iterable[StructureMaps], data: PreparedData, rows: np.ndarray, target: Masks, repeat: int = 0, fold: int = 0
) -> pd.DataFrame:
    """Return the predictions table of some rows.

    Anatomy is compared at its mask file's own resolution, as resizing changes thin vessels and small cups. Lesions are
    compared at the model's. Reference pixels that the model was not shown count as missed.

    Args:
        found: The model's output for each of `rows`.
        target: The structures to score. Both the model and the data must be able to give them.
    """
    counts, ratios = [], []
    for row, maps in zip(rows, found, strict=True):
        whole = {name: _whole_mask(data, row, name) for name in target.anatomy}
        counts.append([_counts(maps, name, data, row, whole.get(name)) for name in target.structures])
        if target.has_ratio:
            ratios.append((*maps.ratio(data.images.recipe), vertical_ratio(whole[CUP], whole[DISC])))
    samples = data.samples.identify(rows, repeat, fold)
    if target != data.samples.target:
        samples = samples.assign(label=np.take(target.scheme.classes, np.array(counts)[:, :, 0].any(axis=(1, 2))))
    if ratios:
        vcdr, reason, reference = zip(*ratios, strict=True)
        samples = samples.assign(
            vcdr=np.array(vcdr, float), vcdr_reference=np.array(reference, float), vcdr_reason=list(reason)
        )
    return target.prediction_table(samples, np.array(counts))


def reference_layers(data: PreparedData, structure: str) -> list[int]:
    """Return the places of the data's structures that make up this one."""
    return layers_for(structure, cast(Masks, data.samples.target).structures)


def _counts(maps: StructureMaps, name: str, data: PreparedData, row: int, whole: np.ndarray | None) -> np.ndarray:
    """Return a structure's histograms, (2, BINS): against the `whole` mask, or else against the cached one."""
    if whole is None:
        layers = reference_layers(data, name)
        counts = histograms(maps[name], data.targets[row][layers].any(axis=0), maps.inside)
        counts[0, 0] += round(data.targets.beyond(row)[layers].sum())
        return counts
    truth = data.targets.window(row).crop(whole)
    logits, inside = maps.resized(name, *truth.shape[::-1])
    counts = histograms(logits, truth, inside)
    counts[0, 0] += np.count_nonzero(whole) - counts[0].sum()
    return counts


def _whole_mask(data: PreparedData, row: int, name: str) -> np.ndarray:
    """Return a structure as its file has it. The files of its parts are joined at the size of the first."""
    files = map(mask_files(data.samples, row).__getitem__, reference_layers(data, name))
    whole, *others = (rule.marks(path) for path, rule in files if path)
    for other in others:
        whole = whole | (cv2.resize(other.view(np.uint8), whole.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0)
    return whole
