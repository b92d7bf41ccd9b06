"""A trained run, from raw files to predictions."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.errors import InputError
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.source import Source
from retinalab.inference.backend import AUTO
from retinalab.inference.batching import in_batches, preprocess
from retinalab.inference.decisions import decision_rule
from retinalab.inference.destinations import picture_paths
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.inputs import Item, Named, as_source, gather
from retinalab.inference.pictures import write_png
from retinalab.inference.prediction import Prediction
from retinalab.inference.preprocessed_image import NotARetina, PreprocessedImage, PreprocessedSample
from retinalab.inference.saliency.maps import SaliencyMap, saliency_map
from retinalab.inference.threshold import Threshold, threshold_for
from retinalab.outputs import Outputs

OK, FAILED = "ok", "failed"


class Predictor:
    """A trained run. `retinalab.load` makes one, and describes the arguments."""

    def __init__(
        self, run: Path, fold: int | None = None, *, device: str = AUTO, precision: str = AUTO, check: bool = True
    ) -> None:
        self.run, self.check, self.ensemble = run, check, Ensemble.load(run, fold)
        self.backend = self.ensemble.backend(device, precision)
        self.ensemble.to(self.backend.device)
        self.recipe, self.classes, self.rule = self.ensemble.recipe, self.ensemble.classes, decision_rule(self.ensemble)

    @property
    def threshold(self) -> float | None:
        """The saved probability from which the second of two classes is predicted, or None for the likeliest class."""
        return self.ensemble.threshold

    def predict(
        self,
        *inputs: Named | Iterable[Named],
        root: str | Path | None = None,
        threshold: float | None = None,
        masks: str | Path | None = None,
    ) -> pd.DataFrame:
        """Return a row for each image of these files, folders, tables and `Source`s, in order.

        An image that cannot be used gets a `status` and a `reason` in place of a prediction. `root` holds a
        table's images, `threshold` replaces the saved one, and `masks` is the folder for a segmenter's masks and
        overlays. An InputError is raised before any work if one of those pictures would replace a file that is not
        retinalab's own unchanged output.
        """
        root, masks = (None if path is None else Path(path) for path in (root, masks))
        return self.table(gather(inputs, self.recipe.geometry, root, masks), threshold, masks)

    def predict_one(self, image: Named, threshold: float | None = None) -> Prediction:
        """Return the prediction for one file or `Source`, or raise an InputError if it cannot be used."""
        self.rule.check(threshold)
        sight = self._prepare(Item(as_source(image, self.recipe.geometry)))
        return self._decide(sight, self.backend.run(self.ensemble, sight.batch())[0].numpy(), threshold)

    def explain(
        self, image: Named | Prediction, method: str = "gradcam", label: str | None = None, steps: int | None = None
    ) -> SaliencyMap:
        """Return a saliency map for the class `label`, by default the predicted one."""
        prediction = image if isinstance(image, Prediction) else self.predict_one(image)
        return saliency_map(self.ensemble, prediction.sight, method, label or self.rule.explained(prediction), steps)

    def threshold_for(self, sensitivity: float) -> Threshold:
        """Return the highest threshold that has this sensitivity on the validation predictions."""
        self.rule.check(0.5)
        return threshold_for(self.run, self.classes[1], sensitivity)

    def table(self, items: Sequence[Item], threshold: float | None = None, masks: Path | None = None) -> pd.DataFrame:
        """Do the work of `predict` for items that are already gathered."""
        self.rule.check(threshold, masks)
        pictures = self.rule.pictures if masks else ()
        outputs, sources = Outputs("--masks"), [item.source for item in items]
        paths = picture_paths(sources, masks, pictures, outputs) if masks else [{}] * len(items)

        def finish(place: int, sight: PreprocessedImage, output: np.ndarray) -> dict[str, Any]:
            return self._row(self._decide(sight, output, threshold), paths[place], outputs)

        network, geometry = self.ensemble.models[0].network, self.recipe.geometry
        results = in_batches(items, self._prepare, self.ensemble, finish, self.backend, network, "Predicting")
        rows = [
            file_columns(source, geometry)
            | {"prediction": self.rule.no_prediction}
            | (failure(row) if isinstance(row, InputError) else row)
            for source, row in zip(sources, results, strict=True)
        ]
        files = [role.name for role in geometry.roles]
        return pd.DataFrame(rows, columns=[*files, "prediction", *self.rule.columns, *pictures, "status", "reason"])

    def _prepare(self, item: Item) -> PreprocessedImage:
        return preprocess(item, self.recipe, self.ensemble.profiles if self.check else None)

    def _decide(self, sight: PreprocessedImage, output: np.ndarray, threshold: float | None) -> Prediction:
        if not np.isfinite(output).all():
            raise InputError(f"The model's output for {sight.photograph.path} is not finite.")
        return self.rule.decide(output, PreprocessedSample((sight,)), threshold)

    def _row(self, found: Prediction, paths: dict[str, Path], outputs: Outputs) -> dict[str, Any]:
        for kind, pixels in self.rule.draw(found).items() if paths else ():
            write_png(paths[kind], pixels, outputs)
        row = {"prediction": found.label} | self.rule.cells(found) | {kind: _text(path) for kind, path in paths.items()}
        return row | {"status": OK, "reason": ""}


def file_columns(source: Source, geometry: Geometry) -> dict[str, Any]:
    """Return the cells that name a sample's files in a table of results."""
    return {role.name: _text(source.by_role.get(role)) for role in geometry.roles}


def failure(error: InputError) -> dict[str, Any]:
    """Return the `status` and `reason` of an image that cannot be used."""
    return {"status": error.status if isinstance(error, NotARetina) else FAILED, "reason": _text(error)}


def _text(value: object) -> str:
    """Return valid UTF-8, which a file's name need not be."""
    return str(value or "").encode(errors="backslashreplace").decode()
