"""A trained run, from raw files to predictions."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from retinalab.errors import InputError
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.source import Source
from retinalab.inference.decisions import Prediction, decision_rule
from retinalab.inference.destinations import picture_paths
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.inputs import Item, Named, as_source, gather, with_dicom_eye
from retinalab.inference.pictures import write_png
from retinalab.inference.preprocessed_image import NotARetina, PreprocessedImage
from retinalab.inference.saliency.maps import SaliencyMap, saliency_map
from retinalab.inference.scoring import full_precision, usable_device
from retinalab.inference.threshold import Threshold, threshold_for
from retinalab.outputs import Outputs

OK, FAILED = "ok", "failed"


class Predictor:
    """A trained run. `retinalab.load` makes one, and describes the arguments."""

    def __init__(self, run: Path, fold: int | None = None, *, device: str = "cpu", check: bool = True) -> None:
        self.run, self.check, self.device = run, check, usable_device(device)
        self.ensemble = Ensemble.load(run, fold).to(self.device)
        self.recipe, self.classes, self.rule = self.ensemble.recipe, self.ensemble.classes, decision_rule(self.ensemble)

    def predict(
        self,
        *inputs: Named | Iterable[Named],
        root: str | Path | None = None,
        threshold: float | None = None,
        masks: str | Path | None = None,
    ) -> pd.DataFrame:
        """Return a row for each image of these files, folders, tables and `Source`s, in order.

        An image that cannot be used gets a `status` and a `reason` in place of a prediction. `root` holds a
        table's images, and `masks` is the folder for a segmenter's masks and overlays. An InputError is raised
        before any work if one of those would replace a file that is not retinalab's own unchanged output.
        """
        root, masks = (None if path is None else Path(path) for path in (root, masks))
        return self.table(gather(inputs, self.recipe.geometry, root, masks), threshold, masks)

    def predict_one(self, image: Named, threshold: float | None = None) -> Prediction:
        """Return the prediction for one file or `Source`, or raise an InputError if it cannot be used."""
        self.rule.check(threshold)
        source = with_dicom_eye(as_source(image, self.recipe.geometry))
        sight = PreprocessedImage.of(source, self.recipe, self.ensemble.profiles if self.check else None)
        with torch.no_grad(), full_precision():
            output = self.ensemble(sight.batch(self.device))[0].cpu().numpy()
        if not np.isfinite(output).all():
            raise InputError(f"The model's output for {sight.photograph.path} is not finite.")
        return self.rule.decide(output, sight, threshold)

    def explain(
        self, image: Named | Prediction, method: str = "gradcam", label: str | None = None, steps: int | None = None
    ) -> SaliencyMap:
        """Return a saliency map for the class `label`, by default the predicted one."""
        prediction = image if isinstance(image, Prediction) else self.predict_one(image)
        return saliency_map(self.ensemble, prediction.sight, method, label or prediction.label, steps)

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
        jobs = [(item, threshold, named, outputs) for item, named in zip(items, paths, strict=True)]
        # Rows that are known to fail are not worth a thread each.
        predicted = iter(self._rows([job for job in jobs if not job[0].problem]))
        rows = [self._row(*job) if job[0].problem else next(predicted) for job in jobs]
        files = [role.name for role in self.recipe.geometry.roles]
        return pd.DataFrame(rows, columns=[*files, "prediction", *self.rule.columns, *pictures, "status", "reason"])

    def _rows(self, jobs: list[tuple[Item, float | None, dict[str, Path], Outputs]]) -> list[dict[str, Any]]:
        if len(jobs) < 2:
            return [self._row(*job) for job in jobs]
        from retinalab.data.parallel import on_all_cores

        # A thread takes an image from file to row, so that only rows pile up.
        threads = torch.get_num_threads()
        torch.set_num_threads(max(threads // len(jobs), 1))
        try:
            with full_precision():  # its switches are global, so the threads must all find them set
                return list(on_all_cores(self._row, jobs, "Predicting"))
        finally:
            torch.set_num_threads(threads)

    def _row(self, item: Item, threshold: float | None, paths: dict[str, Path], outputs: Outputs) -> dict[str, Any]:
        row = file_columns(item.source, self.recipe.geometry) | {"prediction": ""}
        try:
            if item.problem:
                raise InputError(item.problem)
            found = self.predict_one(item.source, threshold)
            for kind, pixels in self.rule.draw(found).items() if paths else ():
                write_png(paths[kind], pixels, outputs)
        except InputError as error:
            return row | failure(error)
        row |= {f"p_{name}": probability for name, probability in found.probabilities.items()}
        row |= {kind: _text(path) for kind, path in paths.items()}
        return row | {"prediction": found.label, "lesion_share": found.lesion_share, "status": OK, "reason": ""}


def file_columns(source: Source, geometry: Geometry) -> dict[str, Any]:
    """Return the cells that name a sample's files in a table of results."""
    return {role.name: _text(source.by_role.get(role)) for role in geometry.roles}


def failure(error: InputError) -> dict[str, Any]:
    """Return the `status` and `reason` of an image that cannot be used."""
    return {"status": error.status if isinstance(error, NotARetina) else FAILED, "reason": _text(error)}


def _text(value: object) -> str:
    """Return valid UTF-8, which a file's name need not be."""
    return str(value or "").encode(errors="backslashreplace").decode()
