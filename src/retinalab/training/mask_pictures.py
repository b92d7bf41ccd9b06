"""The pictures in a segmenter's report: its hits and misses, and its stages."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from retinalab.imaging.overlay import marked
from retinalab.imaging.window import resize
from retinalab.inference.scoring import lesion_logits

if TYPE_CHECKING:
    from retinalab.training.report_pictures import ReportPictures

_OVERLAYS, _STAGED = 6, 3


def mask_pictures(pictures: ReportPictures, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """Draw images that are evenly spaced from the best F1 to the worst, so that the choice is fair."""
    table = (
        table[["id", "repeat", "fold"]]
        .assign(f1=2 * table.tp / (2 * table.tp + table.fp + table.fn))
        .dropna(subset="f1")
    )
    table = table.sort_values("f1", ascending=False)
    chosen = table.iloc[np.unique(np.linspace(0, len(table) - 1, min(_OVERLAYS, len(table))).round().astype(int))]
    overlays, stages = [], []
    for place, example in enumerate(chosen.itertuples()):
        model = pictures.model_for(example)
        ((row, found, inside),) = lesion_logits(
            model.mean_logits(), pictures.data.images, [pictures.row(example.id)], pictures.backend
        )
        picture = marked(pictures.photograph(example.id, len(found)), (found > 0) & inside, pictures.data.targets[row])
        overlays.append({"id": example.id, "f1": example.f1, "pixels": resize(picture, min(len(picture), 640))})
        body = model.models[0].network.body
        if hasattr(body, "stages") and place % (_OVERLAYS // _STAGED) == 0:
            steps = body.stages(np.array(pictures.data.images[row])) | {"Hits and misses": picture}
            stages.append({"id": example.id, "steps": {name: resize(step, 256) for name, step in steps.items()}})
    return {"overlays": overlays, "stages": stages}
