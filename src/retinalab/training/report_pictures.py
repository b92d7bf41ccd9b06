"""The pictures in a report: the worst errors, saliency maps, and a segmenter's hits and misses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.prepared import PreparedData
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.saliency.examples import report_example
from retinalab.targets.classes import Classes, arrays_of, classes_of
from retinalab.targets.kinds import target_of
from retinalab.targets.masks import Masks
from retinalab.targets.matching import Match
from retinalab.training.mask_pictures import mask_pictures

_ERRORS, _MAPS = 12, 3


@dataclass(frozen=True)
class ReportPictures:
    """Draws a report's pictures.

    Attributes:
        data: The samples.
        model_for: Returns the model that gave a row of the predictions table.
        backend: Where the models run.
        matched: How the classes that are scored pool the model's, if they are not its own.
    """

    data: PreparedData
    model_for: Callable[[Any], Ensemble]
    backend: Backend
    matched: Match | None = None

    def of(self, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
        """Return the pictures of a predictions table's first repeat, by section."""
        draw = {Classes: self._of_classes, Masks: partial(mask_pictures, self)}[type(target_of(table))]
        return draw(table[table.repeat == table.repeat.min()])

    def _of_classes(self, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
        labels, probabilities = arrays_of(table)
        rows, calls = np.arange(len(table)), pd.Index(classes_of(table)).get_indexer(table.prediction)
        table = table[["id", "repeat", "fold", "label", "prediction"]].assign(
            grade=labels, of_truth=probabilities[rows, labels], of_call=probabilities[rows, calls]
        )
        is_right = table.label == table.prediction
        wrong = _from_each_class(table[~is_right].sort_values("of_truth", kind="stable"), _ERRORS)
        errors = [row._asdict() | {"pixels": self.photograph(row.id, 224)} for row in wrong.itertuples()]
        # From the one fold that got most classes right, so that one model is loaded.
        right = table[is_right].sort_values("of_truth", ascending=False, kind="stable")
        variety = right.groupby("fold").label.transform("nunique")
        maps = []
        for row in _from_each_class(
            right[right.fold == right.fold[variety == variety.max()].min()], _MAPS
        ).itertuples():
            scored_as = self.matched.of_model if self.matched else {row.label: row.label}
            among = [name for name, scored in scored_as.items() if scored == row.label]
            if found := report_example(
                self.model_for(row).to(self.backend.device), self.data.samples.sources[self.row(row.id)], among
            ):
                maps.append({"id": row.id, "label": row.label, "method": found[0], "pixels": found[1]})
        return {"errors": errors, "maps": maps}

    def row(self, sample: str) -> int:
        """Return the row of the sample table that has this id."""
        return int(self.data.samples.table.id.searchsorted(sample))

    def photograph(self, sample: str, size: int) -> np.ndarray:
        """Return the part that the model saw, in its own colours."""
        recipe = self.data.images.recipe
        transforms = Transforms(size=size, crop=recipe.transforms.crop, disc_share=recipe.transforms.disc_share)
        return Recipe(recipe.geometry, transforms).prepare(self.data.samples.sources[self.row(sample)])


def _from_each_class(ranked: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return up to `most` rows, by taking each class's next in turn. The healthy class, which is the first, is last."""
    turns = ranked.assign(turn=ranked.groupby("label").cumcount()).sort_values(
        ["turn", "grade"], ascending=[True, False]
    )
    return turns.head(most).sort_values("grade", ascending=False, kind="stable")
