"""A trained run, from raw files to predictions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.source import Source
from retinalab.inference.backend import AUTO
from retinalab.inference.batching import in_batches, preprocess
from retinalab.inference.decisions import decision_rule
from retinalab.inference.destinations import picture_paths
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.inputs import Input, Item, Named, as_source, gather
from retinalab.inference.pictures import write_png
from retinalab.inference.prediction import Prediction, Thresholds
from retinalab.inference.preprocessed_image import NotARetina, PreprocessedSample, collate
from retinalab.inference.saliency.maps import SaliencyMap, check_method, saliency_map, usual_method
from retinalab.inference.samples import Sample, by_image, by_patient
from retinalab.inference.threshold import Threshold, threshold_for
from retinalab.outputs import Outputs

OK, FAILED = "ok", "failed"


class Predictor:
    """A trained run or a bundle. `retinalab.load` makes one, and describes the arguments.

    Attributes:
        classes: The names of its classes or labels, or the name of its number.
        unit: Whether it predicts for each `image` or each `patient`.
        covariates: The clinical columns that it takes, under `covariates.headings`. It is false if there are none.
        uses_images: Whether it takes anything else.
    """

    def __init__(
        self, run: Path, fold: int | None = None, *, device: str = AUTO, precision: str = AUTO, check: bool = True
    ) -> None:
        self.run, self.check, self.ensemble = run, check, Ensemble.load(run, fold)
        self.backend = self.ensemble.backend(device, precision)
        self.ensemble.to(self.backend.device)
        self.recipe, self.classes, self.rule = self.ensemble.recipe, self.ensemble.classes, decision_rule(self.ensemble)
        self.form = form = self.ensemble.form
        self.unit, self.covariates, self.uses_images = form.unit, form.covariates, form.uses_images

    @property
    def threshold(self) -> float | dict[str, float] | None:
        """The saved threshold of the second of two classes, or that of each of several labels, or else None."""
        return self.ensemble.threshold

    def predict(
        self,
        *inputs: Input,
        root: str | Path | None = None,
        threshold: Thresholds | None = None,
        masks: str | Path | None = None,
        covariates: Mapping[str, object] | None = None,
        patient: str | None = None,
        patient_pattern: str | None = None,
    ) -> pd.DataFrame:
        """Predict many samples.

        Args:
            inputs: Files, folders, tables, DataFrames and `Source`s.
            root: The folder of a table's images.
            threshold: Replaces the saved one. For several labels, it may be a mapping that names some of them.
            masks: The folder for a segmenter's masks and overlays.
            covariates: Values that hold for every sample, by heading. None or an empty text is imputed.
            patient: For a model of patients, the id of the one whom all the images show.
            patient_pattern: For such a model, a regular expression whose first group is the patient in a file's name.

        Returns:
            A row for each image or patient, in order. One that cannot be used has a `status` and a `reason` in place
            of a prediction.

        Raises:
            InputError: Before any work, if an argument or a table cannot be used, or if a picture would replace a
                file that is not retinalab's own unchanged output.
        """
        root, masks = (None if path is None else Path(path) for path in (root, masks))
        items = gather(inputs, self.form, root, masks, covariates)
        return self.table(self.samples(items, patient, patient_pattern), threshold, masks)

    def predict_one(
        self,
        images: Named | Iterable[Named] = (),
        threshold: Thresholds | None = None,
        covariates: Mapping[str, object] | None = None,
    ) -> Prediction:
        """Predict one sample, or raise an InputError if it cannot be used.

        Args:
            images: A file or a `Source`; for a model of patients, also several of one patient.
            threshold, covariates: As for `predict`.
        """
        named = [images] if isinstance(images, Named) else list(images)
        if len(named) > 1 and self.unit != "patient":
            raise InputError(f"This model predicts for one image at a time, not {len(named)}. Use `predict`.")
        items = gather([as_source(each, self.form.geometry) for each in named], self.form, covariates=covariates)
        if not items:
            raise InputError("No image is named.")
        return self.predict_sample(Sample(tuple(items)), threshold)

    def explain(
        self,
        image: Named | Prediction,
        method: str | None = None,
        label: str | None = None,
        steps: int | None = None,
        which: int = 0,
    ) -> SaliencyMap:
        """Return a saliency map.

        Args:
            image: A prediction, or the one image to make it from.
            method: A method of `retinalab explain`; by default the first that suits the model.
            label: The class or label to explain; by default the predicted class, or the likeliest label.
            steps: The number of gradients for the methods that take many.
            which: Which of a patient's images to map. The others, and the covariates, are held fixed.
        """
        method = method or usual_method(self.ensemble)
        check_method(self.ensemble, method)
        prediction = image if isinstance(image, Prediction) else self.predict_one(image)
        if not 0 <= which < len(prediction.sights):
            raise InputError(f"`which` must be from 0 to {len(prediction.sights) - 1}, not {which}.")
        label = label or self.rule.explained(prediction)
        return saliency_map(self.ensemble, prediction.sights[which], method, label, steps, prediction.sample)

    def threshold_for(self, sensitivity: float, label: str | None = None) -> Threshold:
        """Return the highest threshold that has this sensitivity on the validation predictions.

        Of several labels, `label` names the one.
        """
        self.rule.check(0.5 if label is None else {label: 0.5})
        names = self.rule.thresholds(0.5)
        if label is None and len(names) > 1:
            raise InputError(f"Each label has its own threshold. Name one of: {listing(names, 20)}.")
        return threshold_for(self.run, label or next(iter(names)), sensitivity)

    def samples(self, items: Sequence[Item], patient: str | None = None, pattern: str | None = None) -> list[Sample]:
        """Group gathered items into the samples that this model takes. The other arguments are as for `predict`."""
        is_told = patient is not None or pattern is not None
        if self.unit != "patient" and is_told:
            raise InputError("This model predicts for each image on its own, so it has no use for the patient.")
        # Without images, the rows of one patient would each get the same prediction, so they need no grouping.
        needs_patients = self.uses_images or is_told or any(item.patient for item in items)
        return by_patient(items, patient, pattern) if self.unit == "patient" and needs_patients else by_image(items)

    def predict_sample(self, sample: Sample, threshold: Thresholds | None = None) -> Prediction:
        """Do the work of `predict_one` for one of `samples`."""
        self.rule.check(threshold)
        prepared = self._prepare(sample)
        return self._decide(prepared, self.backend.run(self.ensemble, *collate([prepared]))[0].numpy(), threshold)

    def table(
        self, samples: Sequence[Sample], threshold: Thresholds | None = None, masks: Path | None = None
    ) -> pd.DataFrame:
        """Do the work of `predict` for `samples`."""
        self.rule.check(threshold, masks)
        pictures = self.rule.pictures if masks else ()
        outputs, sources = Outputs("--masks"), [sample.sources[0] for sample in samples]
        paths = picture_paths(sources, masks, pictures, outputs) if masks else [{}] * len(samples)

        def finish(place: int, prepared: PreprocessedSample, output: np.ndarray) -> dict[str, Any]:
            return self._row(self._decide(prepared, output, threshold), paths[place], outputs)

        network, geometry = self.ensemble.networks[0], self.form.geometry
        results = in_batches(samples, self._prepare, self.ensemble, finish, self.backend, network, "Predicting")
        rows = [
            {"row": sample.items[0].row, "patient": _text(sample.patient), "prediction": self.rule.no_prediction}
            | file_columns(sample.sources, geometry)
            | (failure(row) if isinstance(row, InputError) else row)
            for sample, row in zip(samples, results, strict=True)
        ]
        names = ["row", "patient"] if not self.uses_images else ["patient"] * (self.unit == "patient")
        names += [role.name for role in geometry.roles] + ["prediction"] * self.rule.has_prediction
        names += [*self.rule.columns, *pictures] + ["imputed"] * bool(self.covariates)
        return pd.DataFrame(rows, columns=[*names, "status", "reason"])

    def _prepare(self, sample: Sample) -> PreprocessedSample:
        return preprocess(sample, self.recipe, self.form, self.ensemble.profiles if self.check else None)

    def _decide(self, sample: PreprocessedSample, output: np.ndarray, threshold: Thresholds | None) -> Prediction:
        if not np.isfinite(output).all():
            files = listing(image.photograph.path for image in sample.images)
            raise InputError(f"The model's output for {files or 'these covariates'} is not finite.")
        return self.rule.decide(output, sample, threshold)

    def _row(self, found: Prediction, paths: dict[str, Path], outputs: Outputs) -> dict[str, Any]:
        for kind, pixels in self.rule.draw(found).items() if paths else ():
            write_png(paths[kind], pixels, outputs)
        row = {"prediction": found.label} | self.rule.cells(found) | {kind: _text(path) for kind, path in paths.items()}
        return row | {"imputed": ";".join(found.sample.imputed), "status": OK, "reason": ""}


def file_columns(sources: Sequence[Source], geometry: Geometry) -> dict[str, Any]:
    """Return the cells that name a sample's files in a table of results. Several are joined with semicolons."""
    files = {role.name: [source.by_role.get(role) for source in sources] for role in geometry.roles}
    return {name: ";".join(map(_text, filter(None, paths))) for name, paths in files.items()}


def failure(error: InputError) -> dict[str, Any]:
    """Return the `status` and `reason` of an image that cannot be used."""
    return {"status": error.status if isinstance(error, NotARetina) else FAILED, "reason": _text(error)}


def _text(value: object) -> str:
    """Return valid UTF-8, which a file's name need not be."""
    return str(value or "").encode(errors="backslashreplace").decode()
