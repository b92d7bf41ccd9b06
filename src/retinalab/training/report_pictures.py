"""The pictures in a report: the worst errors, saliency maps, and a segmenter's hits and misses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from retinalab.datasets.base import RetinaData
from retinalab.evaluation.predictions import arrays_of
from retinalab.imaging.overlay import marked
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.imaging.window import resize
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.saliency.examples import report_example
from retinalab.methods.segmenting import lesion_logits
from retinalab.targets.matching import Match
from retinalab.targets.pixel_metrics import is_pixel_table

_ERRORS, _MAPS, _OVERLAYS, _STAGED = 12, 3, 6, 3


@dataclass(frozen=True)
class ReportPictures:
    data: RetinaData
    model_for: Callable[[Any], Ensemble]  # the model that gave a row of the predictions table
    matched: Match | None = None  # where a scored class may pool several of the model's

    def of(self, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
        first = table[table.repeat == table.repeat.min()]
        return self._of_masks(first) if is_pixel_table(table) else self._of_classes(first)

    def _of_classes(self, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
        labels, probabilities = arrays_of(table)
        table = table.assign(of_truth=probabilities[np.arange(len(table)), labels], of_call=probabilities.max(axis=1))
        wrong = table[table.label != table.prediction].nsmallest(_ERRORS, "of_truth")
        errors = [row._asdict() | {"pixels": self._photograph(row.id, 224)} for row in wrong.itertuples()]
        # From one fold, so that one model is loaded; diseased eyes first, since they have something to show.
        right = table.assign(rank=labels)[(table.label == table.prediction) & (table.fold == table.fold.min())]
        maps = []
        for row in right.assign(rank=right["rank"] > 0).nlargest(_MAPS, ["rank", "of_truth"]).itertuples():
            scored_as = self.matched.of_model if self.matched else {row.label: row.label}
            among = [name for name, scored in scored_as.items() if scored == row.label]
            if found := report_example(self.model_for(row), self.data.samples.sources[self._row(row.id)], among):
                maps.append({"id": row.id, "label": row.label, "method": found[0], "pixels": found[1]})
        return {"errors": errors, "maps": maps}

    def _of_masks(self, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
        """Evenly spaced from the best F1 to the worst, so that the choice flatters nothing."""
        table = table.assign(f1=2 * table.tp / (2 * table.tp + table.fp + table.fn)).dropna(subset="f1")
        table = table.sort_values("f1", ascending=False)
        chosen = table.iloc[np.unique(np.linspace(0, len(table) - 1, min(_OVERLAYS, len(table))).round().astype(int))]
        overlays, stages = [], []
        for place, example in enumerate(chosen.itertuples()):
            model = self.model_for(example)
            ((row, found, inside),) = lesion_logits(model.mean_logits(), self.data, [self._row(example.id)])
            picture = marked(self._photograph(example.id, len(found)), (found > 0) & inside, self.data.masks[row])
            overlays.append({"id": example.id, "f1": example.f1, "pixels": resize(picture, min(len(picture), 640))})
            body: Any = model.members[0].network.body  # type: ignore[union-attr]
            if hasattr(body, "stages") and place % (_OVERLAYS // _STAGED) == 0:
                steps = body.stages(np.array(self.data.images[row])) | {"Hits and misses": picture}
                stages.append({"id": example.id, "steps": {name: resize(step, 256) for name, step in steps.items()}})
        return {"overlays": overlays, "stages": stages}

    def _row(self, sample: str) -> int:
        return int(self.data.samples.table.id.searchsorted(sample))

    def _photograph(self, sample: str, size: int) -> np.ndarray:
        """The part that the model saw, in its own colours."""
        recipe = self.data.images.recipe
        transforms = Transforms(size=size, crop=recipe.transforms.crop, disc_share=recipe.transforms.disc_share)
        return Recipe(recipe.geometry, transforms).prepare(self.data.samples.sources[self._row(sample)])
