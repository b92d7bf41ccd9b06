"""A segmenter's output against the reference masks."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import pandas as pd

from retinalab.data.masks import reference_masks, union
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
        whole = _whole_masks(data, row, target.anatomy)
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


def _whole_masks(data: PreparedData, row: int, anatomy: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return these structures as their files have them. Lesions need none, and their files are not read."""
    masks, names = reference_masks(data.samples, row) if anatomy else {}, list(data.samples.mask_rules)
    return {name: union([masks[names[layer]] for layer in reference_layers(data, name)]) for name in anatomy}
