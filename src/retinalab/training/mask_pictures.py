"""The pictures in a segmenter's report: its hits and misses, and its stages."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from retinalab.imaging.overlay import marked
from retinalab.imaging.window import resize
from retinalab.inference.structure_maps import segment
from retinalab.targets.masks import Masks
from retinalab.targets.structures import CUP, DISC
from retinalab.training.mask_comparison import reference_layers

if TYPE_CHECKING:
    from retinalab.training.report_pictures import ReportPictures

_OVERLAYS, _OF_SEVERAL, _STAGED = 6, 3, 3


def mask_pictures(pictures: ReportPictures, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """Draw each structure in images that are evenly spaced from its best Dice to its worst, so the choice is fair."""
    target, data = Masks.of_table(table, True), pictures.data
    overlays, stages = [], []
    for name in target.structures:
        chosen = _evenly_spaced(table, target, name, _OVERLAYS if target.outputs == 1 else _OF_SEVERAL)
        for place, example in enumerate(chosen.itertuples()):
            model, row = pictures.model_for(example), pictures.row(example.id)
            (maps,) = segment(model.mean_logits(), cast(Masks, model.target), data.images, [row], pictures.backend)
            truth = data.targets[row][reference_layers(data, name)].any(axis=0)
            photograph = pictures.photograph(example.id, len(truth))
            picture = marked(photograph, maps.marks(name), truth, see_through=name in (DISC, CUP))
            pixels = resize(picture, min(len(picture), 640))
            overlays.append({"id": example.id, "structure": name, "dice": example.dice, "pixels": pixels})
            body = model.models[0].network.body
            if hasattr(body, "stages") and place % (_OVERLAYS // _STAGED) == 0:
                steps = body.stages(np.array(data.images[row])) | {"Hits and misses": picture}
                stages.append({"id": example.id, "steps": {key: resize(step, 256) for key, step in steps.items()}})
    return {"overlays": overlays, "stages": stages}


def _evenly_spaced(table: pd.DataFrame, target: Masks, structure: str, most: int) -> pd.DataFrame:
    """Return rows from the best Dice to the worst, where an image with only false alarms has 0."""
    tp, fp, fn = (table[target.column(name, structure)] for name in ("tp", "fp", "fn"))
    ranked = table[["id", "repeat", "fold"]].assign(dice=2 * tp / (2 * tp + fp + fn)).dropna(subset="dice")
    places = np.unique(np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round().astype(int))
    return ranked.sort_values("dice", ascending=False).iloc[places]
