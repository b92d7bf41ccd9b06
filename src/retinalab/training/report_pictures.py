"""The pictures in a report: the worst errors, saliency maps, and a segmenter's hits and misses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.prepared import PreparedData
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.inference.backend import Backend
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.saliency.examples import report_example
from retinalab.targets.cup_ratio import CupRatio
from retinalab.targets.kinds import target_of
from retinalab.targets.masks import Masks
from retinalab.targets.matching import Match
from retinalab.training.mask_pictures import mask_pictures, ratio_pictures
from retinalab.training.report_examples import choose_examples

_MOST_TILES, _SIDE = 4, 384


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
        draw = _PICTURES.get(type(target_of(table)), _label_pictures)
        return draw(self, table[table.repeat == table.repeat.min()])

    def rows(self, sample: str) -> np.ndarray:
        """Return the rows of the sample table that the sample with this id has. A patient may have several."""
        return np.flatnonzero(self.data.samples.sample_ids == sample)

    def row(self, sample: str) -> int:
        """Return the first of `rows`."""
        return int(self.rows(sample)[0])

    def photograph(self, sample: str, size: int) -> np.ndarray:
        """Return the part that the model saw, in its own colours. A patient's first images are put two to a row."""
        recipe = self.data.images.recipe
        transforms = Transforms(size=size, crop=recipe.transforms.crop, disc_share=recipe.transforms.disc_share)
        plain, sources = Recipe(recipe.geometry, transforms), self.data.samples.sources
        first, *others = (plain.prepare(sources[row]) for row in self.rows(sample)[:_MOST_TILES].tolist())
        if self.data.samples.info.unit != "patient":
            return first
        tiles = [first, *others, np.zeros_like(first)]
        return np.vstack([np.hstack(pair) for pair in zip(tiles[::2], tiles[1::2], strict=False)])


def _label_pictures(pictures: ReportPictures, table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    samples, matched = pictures.data.samples, pictures.matched
    wrong, right = (each.itertuples() for each in choose_examples(table, target_of(table)))
    errors = [case._asdict() | {"pixels": pictures.photograph(case.id, _SIDE)} for case in wrong]
    maps = []
    for case in right:
        model, rows = pictures.model_for(case).to(pictures.backend.device), pictures.rows(case.id)
        among = [name for name, scored in matched.of_model.items() if scored == case.about] if matched else [case.about]
        sources = [samples.sources[row] for row in rows.tolist()]
        among = model.classes if len(model.classes) == 1 else among  # a table does not name its number
        if found := report_example(model, sources, among, samples.covariates[rows[0]]):
            maps.append({"id": case.id, "label": case.label, "method": found[0], "pixels": found[1]})
    return {"errors": errors, "maps": maps}


_PICTURES: dict[type, Callable] = {Masks: mask_pictures, CupRatio: ratio_pictures}
