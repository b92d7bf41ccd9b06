"""A trained run, from raw files to predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from retinalab.errors import InputError
from retinalab.inference.destinations import picture_paths
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.inputs import Item, Named, as_source, gather, with_dicom_eye
from retinalab.inference.pictures import lesion_overlay, write_png
from retinalab.inference.preprocessed_image import NotARetina, PreprocessedImage
from retinalab.inference.saliency.maps import SaliencyMap, saliency_map
from retinalab.inference.scoring import full_precision
from retinalab.inference.threshold import Threshold, threshold_for
from retinalab.outputs import Outputs

OK, FAILED = "ok", "failed"
_PICTURES = ("mask", "overlay")


@dataclass(frozen=True)
class Prediction:
    label: str
    sight: PreprocessedImage
    probabilities: dict[str, float]  # by class; empty for a segmenter
    lesions: np.ndarray | None = None  # a segmenter's (size, size) bool, over the model's input
    lesion_share: float | None = None  # of the field of view

    @property
    def mask(self) -> np.ndarray | None:
        """A segmenter's lesions at the photograph's own size, as bool."""
        return None if self.lesions is None else self.sight.placed(self.lesions) > 0.5


class Predictor:
    def __init__(self, run: Path, fold: int | None = None, *, device: str = "cpu", check: bool = True) -> None:
        self.run, self.check, self.device = run, check, _usable(device)
        self.ensemble = Ensemble.load(run, fold).to(self.device)
        self.recipe, self.classes = self.ensemble.recipe, self.ensemble.scheme.classes

    def predict(
        self,
        *inputs: Named | Iterable[Named],
        root: str | Path | None = None,
        threshold: float | None = None,
        masks: str | Path | None = None,
    ) -> pd.DataFrame:
        """A row for each image of these files, folders, tables and `Source`s, in order.

        An image that cannot be used gets a `status` and a `reason` in place of a prediction. `root` holds a
        table's images, and `masks` is the folder for a segmenter's masks and overlays. An InputError is raised
        before any work if one of those would replace a file that is not retinalab's own unchanged output.
        """
        flat = [named for given in inputs for named in ([given] if isinstance(given, Named) else given)]
        root, masks = (None if path is None else Path(path) for path in (root, masks))
        return self.table(gather(flat, self.recipe.geometry, root, masks), threshold, masks)

    def predict_one(self, image: Named, threshold: float | None = None) -> Prediction:
        """Raises an InputError if the image cannot be used."""
        self._check_threshold(threshold)
        source = with_dicom_eye(as_source(image, self.recipe.geometry))
        sight = PreprocessedImage.of(source, self.recipe, self.ensemble.profiles if self.check else None)
        with torch.no_grad(), full_precision():
            output = self.ensemble(sight.batch(self.device))[0].cpu().numpy()
        if not np.isfinite(output).all():
            raise InputError(f"The model's output for {sight.photograph.path} is not finite.")
        if self.ensemble.segments:
            inside = sight.levels[..., 0] > 0
            lesions = (output[0] > 0.5) & inside
            share = float(lesions.sum() / max(inside.sum(), 1))
            return Prediction(self.classes[share > self.ensemble.least_area], sight, {}, lesions, share)
        chosen = output.argmax() if threshold is None else output[1] >= threshold
        return Prediction(self.classes[int(chosen)], sight, dict(zip(self.classes, output.tolist(), strict=True)))

    def explain(
        self, image: Named | Prediction, method: str = "gradcam", label: str | None = None, steps: int | None = None
    ) -> SaliencyMap:
        """What speaks for the class `label`, by default the predicted one."""
        prediction = image if isinstance(image, Prediction) else self.predict_one(image)
        return saliency_map(self.ensemble, prediction.sight, method, label or prediction.label, steps)

    def threshold_for(self, sensitivity: float) -> Threshold:
        self._check_threshold(0.5)
        return threshold_for(self.run, self.classes[1], sensitivity)

    def table(self, items: Sequence[Item], threshold: float | None = None, masks: Path | None = None) -> pd.DataFrame:
        self._check_threshold(threshold)
        if masks and not self.ensemble.segments:
            raise InputError("This model classifies whole images, so it has no masks. `retinalab explain` draws maps.")
        outputs, sources = Outputs("--masks"), [item.source for item in items]
        paths = picture_paths(sources, masks, _PICTURES, outputs) if masks else [{}] * len(items)
        jobs = [(item, threshold, named, outputs) for item, named in zip(items, paths, strict=True)]
        # Rows that are known to fail are not worth a thread each.
        predicted = iter(self._rows([job for job in jobs if not job[0].problem]))
        rows = [self._row(*job) if job[0].problem else next(predicted) for job in jobs]
        files = ["image", "faf"] if self.recipe.geometry.widefield else ["image"]
        findings = ["lesion_share"] if self.ensemble.segments else [f"p_{name}" for name in self.classes]
        columns = [*files, "prediction", *findings, *(_PICTURES if masks else ()), "status", "reason"]
        return pd.DataFrame(rows, columns=columns)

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
        row: dict[str, Any] = {"image": _text(item.source.image), "faf": _text(item.source.faf), "prediction": ""}
        try:
            if item.problem:
                raise InputError(item.problem)
            found = self.predict_one(item.source, threshold)
            if paths and found.lesions is not None:
                write_png(paths["mask"], np.asarray(found.mask).view(np.uint8) * np.uint8(255), outputs)
                write_png(paths["overlay"], lesion_overlay(found.sight, found.lesions), outputs)
        except InputError as error:
            return row | {"status": error.status if isinstance(error, NotARetina) else FAILED, "reason": _text(error)}
        row |= {f"p_{name}": probability for name, probability in found.probabilities.items()}
        row |= {kind: _text(path) for kind, path in paths.items()}
        return row | {"prediction": found.label, "lesion_share": found.lesion_share, "status": OK, "reason": ""}

    def _check_threshold(self, threshold: float | None) -> None:
        if threshold is None:
            return
        if self.ensemble.segments:
            raise InputError("A segmenter's threshold was chosen in training, and cannot be set here.")
        if len(self.classes) != 2:
            raise InputError(f"A threshold needs a model of two classes; this one has {len(self.classes)}.")
        if not 0 <= threshold <= 1:
            raise InputError(f"The threshold is a probability, from 0 to 1, not {threshold}.")


def _text(value: object) -> str:
    """A file's name need not be valid UTF-8, but the table must be."""
    return str(value or "").encode(errors="backslashreplace").decode()


def _usable(device: str) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"There is no device '{device}' here. Name one such as cpu, cuda or cuda:1.") from error
