"""The pictures in a segmenter's report: its hits and misses, its stages, and the outlines behind its ratios."""

from typing import TYPE_CHECKING, Any, cast

import cv2
import numpy as np
import pandas as pd

from retinalab.imaging.overlay import drawn, marked
from retinalab.imaging.reading import ImageFile
from retinalab.imaging.window import Window, resize
from retinalab.inference.structure_maps import StructureMaps, segment
from retinalab.targets.cup_ratio import has_glaucoma, ratios_of
from retinalab.targets.masks import Masks
from retinalab.targets.structures import CUP, DISC
from retinalab.training.mask_comparison import reference_layers

if TYPE_CHECKING:
    from retinalab.training.report_pictures import ReportPictures

_OVERLAYS, _OF_SEVERAL, _STAGED, _MISLEADING = 6, 3, 3, 6


def mask_pictures(pictures: ReportPictures, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """Draw each structure in images that are evenly spaced from its best Dice to its worst, so the choice is fair."""
    target, data = Masks.of_table(table, True), pictures.data
    overlays, stages = [], []
    for name in target.structures:
        chosen = _evenly_spaced(table, target, name, _OVERLAYS if target.outputs == 1 else _OF_SEVERAL)
        for place, example in enumerate(chosen.itertuples()):
            row, body = pictures.row(example.id), pictures.model_for(example).models[0].network.body
            maps, photograph = _seen(pictures, example, data.targets.window(row))
            truth = data.targets[row][reference_layers(data, name)].any(axis=0)
            picture = marked(photograph, maps.marks(name), truth, see_through=name in (DISC, CUP))
            if name in (DISC, CUP):
                picture = _round(truth | (maps.logits > 0).any(axis=0)).cut(picture, 320)
            pixels = resize(picture, min(len(picture), 640))
            overlays.append({"id": example.id, "structure": name, "dice": example.dice, "pixels": pixels})
            if hasattr(body, "stages") and place % (_OVERLAYS // _STAGED) == 0:
                steps = body.stages(np.array(data.images[row])) | {"Hits and misses": picture}
                stages.append({"id": example.id, "steps": {key: resize(step, 256) for key, step in steps.items()}})
    return {"overlays": overlays, "stages": stages}


def ratio_pictures(pictures: ReportPictures, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """Outline the disc and the cup of the eyes with glaucoma that have the lowest ratios, and of the reverse."""
    ranked, data = table.iloc[np.argsort(ratios_of(table), kind="stable")], pictures.data
    chosen = pd.concat([ranked[has_glaucoma(ranked)][:_MISLEADING], ranked[~has_glaucoma(ranked)][::-1][:_MISLEADING]])
    outlines = []
    for case in chosen[["id", "repeat", "fold", "label", "vcdr", "vcdr_reason"]].itertuples():
        window = data.images.recipe.view(data.samples.sources[pictures.row(case.id)]).window
        maps, photograph = _seen(pictures, case, window)
        close = _round(maps.marks(DISC))
        masks = {name: close.cut(maps[name], 224) > 0 for name in (DISC, CUP)}
        pixels = drawn(close.cut(photograph, 224), masks, outlined=masks)
        outlines.append(case._asdict() | {"reason": case.vcdr_reason, "pixels": pixels})
    return {"outlines": outlines}


def _seen(pictures: ReportPictures, example: Any, window: Window) -> tuple[StructureMaps, np.ndarray]:
    """Return the model's output for a row of the predictions table, and the same part of the photograph."""
    model, row, data = pictures.model_for(example), pictures.row(example.id), pictures.data
    (maps,) = segment(model.mean_logits(), cast(Masks, model.target), data.images, [row], pictures.backend)
    return maps, window.read(ImageFile(data.samples.sources[row].files[0]), len(maps.inside))


def _round(mask: np.ndarray) -> Window:
    """Return a square round what a square mask marks, with a margin, or else all of it."""
    left, top, width, height = np.array(cv2.boundingRect(mask.view(np.uint8))) / len(mask)
    side = min(max(1.7 * width, 1.7 * height, 0.25), 1) if width else 1
    x, y = np.clip([left + (width - side) / 2, top + (height - side) / 2], 0, 1 - side)
    return Window(x, y, side, side)


def _evenly_spaced(table: pd.DataFrame, target: Masks, structure: str, most: int) -> pd.DataFrame:
    """Return rows from the best Dice to the worst, where an image with only false alarms has 0."""
    tp, fp, fn = (table[target.column(name, structure)] for name in ("tp", "fp", "fn"))
    ranked = table[["id", "repeat", "fold"]].assign(dice=2 * tp / (2 * tp + fp + fn)).dropna(subset="dice")
    places = np.unique(np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round().astype(int))
    return ranked.sort_values("dice", ascending=False).iloc[places]
