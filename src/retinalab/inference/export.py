"""A run as an ONNX file, which is kept only if ONNX Runtime agrees with torch."""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.errors import InputError
from retinalab.files import write_json, writing
from retinalab.imaging.recipe import Geometry, Recipe
from retinalab.imaging.source import Source
from retinalab.inference.backend import REFERENCE
from retinalab.inference.decisions import decision_rule
from retinalab.inference.destinations import check_name
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.outputs import Outputs

TOLERANCE = 1e-4  # for a number above 1, as a fraction of it
IMAGES, COVARIATES = "images", "covariates"


def export_onnx(ensemble: Ensemble, path: Path) -> float:
    """Write `path`, and its description at `path`.json. Returns the largest difference from torch.

    Raises:
        InputError: If the model cannot be exported, or would replace a file that is not an unchanged earlier export.
    """
    for part in (part for model in ensemble.models for part in (model.network.spec, *model.steps)):
        if part.why_no_export:
            raise InputError(f"This model cannot be exported: {part.why_no_export}.")
    check_name(path, ".onnx")
    written = Outputs()
    written.check([path, description_path(path), path.with_name(f"{path.name}.data")])
    traced, *trials = _inputs(ensemble)
    expected = [_expected(ensemble, inputs) for inputs in trials]
    limit = TOLERANCE * max(np.abs(expected[-1]).max(), 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder, because weights beyond 2 GB go to a second file, which the first names.
    with writing(path), tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        found = _convert(ensemble, draft, traced, trials)
        difference = float(np.abs(np.concatenate(found) - np.concatenate(expected)).max())
        if not difference <= limit:
            raise InputError(
                f"This model cannot be exported: ONNX Runtime's outputs differ from torch's by "
                f"{difference:.2g}, above the limit of {limit:.2g}. Nothing was written."
            )
        write_json(description_path(draft), _description(ensemble, traced, expected[0], difference))
        for file in sorted(Path(scratch).iterdir(), reverse=True):  # the model itself last
            with written.replacing(path.with_name(file.name)) as place:
                file.replace(place)
    return difference


def description_path(path: Path) -> Path:
    """Return the JSON file that goes with an ONNX file."""
    return path.with_name(f"{path.name}.json")


class _Graph(nn.Module):
    """An ensemble with only the inputs that it uses. All the images given to a model of patients are one patient's."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, images: Tensor | None = None, covariates: Tensor | None = None) -> Tensor:
        ensemble = self.ensemble
        if images is None or ensemble.form.unit != "patient":
            return ensemble(images, None, covariates)
        means = [network(images).mean(dim=0, keepdim=True) for network in ensemble.networks]
        return ensemble.target.activation(ensemble.finish(means, None, covariates))


def _is_one_patient(ensemble: Ensemble) -> bool:
    return ensemble.form.unit == "patient" and ensemble.form.uses_images


def _inputs(ensemble: Ensemble) -> list[dict[str, Tensor]]:
    """Return the inputs to trace the graph with, and then two of other sizes to test it on."""
    form, batches = ensemble.form, list[dict[str, Tensor]]()
    images = _examples(ensemble.recipe) if form.uses_images else None
    # Unknown values come first, as they are imputed with usual ones, which saturate no probability.
    covariates = torch.tensor([[torch.nan], [0.0], [1.0]]).repeat(1, len(form.covariates.names))
    for count in (2, 1, 3):
        rows = covariates[count - 1 : count] if _is_one_patient(ensemble) else covariates[:count]
        batch = {IMAGES: None if images is None else images[:count], COVARIATES: rows if form.covariates else None}
        batches.append({name: tensor for name, tensor in batch.items() if tensor is not None})
    return batches


def _expected(ensemble: Ensemble, inputs: dict[str, Tensor]) -> np.ndarray:
    sample = torch.zeros(len(inputs[IMAGES]), dtype=torch.long) if _is_one_patient(ensemble) else None
    return REFERENCE.run(ensemble, inputs.get(IMAGES), sample, inputs.get(COVARIATES)).numpy()


def _first_axes(ensemble: Ensemble) -> dict[str, str | int]:
    """Return the name of each input's first axis, or its size if that is fixed."""
    return {IMAGES: "images", COVARIATES: 1} if _is_one_patient(ensemble) else {IMAGES: "batch", COVARIATES: "batch"}


def _convert(
    ensemble: Ensemble, path: Path, traced: dict[str, Tensor], trials: list[dict[str, Tensor]]
) -> list[np.ndarray]:
    """Write the graph, and return ONNX Runtime's output for each of the trials."""
    import onnxruntime

    axes = _first_axes(ensemble)
    try:
        program = torch.onnx.export(
            _Graph(ensemble).eval(),
            kwargs=traced,
            input_names=list(traced),
            output_names=[decision_rule(ensemble).output_name],
            dynamic_shapes={name: None if axes[name] == 1 else {0: axes[name]} for name in traced},
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.save(path)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return [session.run(None, {name: tensor.numpy() for name, tensor in each.items()})[0] for each in trials]
    except OSError:
        raise
    except Exception as error:  # the exporter and the runtime raise many types
        raise InputError(f"This model cannot be exported: {_reason(error)}") from error


def _reason(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    first = str(error).strip().partition("\n")[0][:300]
    return f"{type(error).__name__}: {first}"


def _examples(recipe: Recipe) -> Tensor:
    """Return generated photographs. Noise would saturate the probabilities, and so hide any difference."""
    recipe = replace(recipe, geometry=Geometry())
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{grade}.png" for grade in (0, 2, 4)]
        for path in paths:
            Image.fromarray(draw_fundus(int(path.stem), "right", grade=int(path.stem)).image).save(path)
        return torch.cat([PreprocessedImage.of(Source(path), recipe).batch() for path in paths]).contiguous()


def _description(
    ensemble: Ensemble, inputs: dict[str, Tensor], output: np.ndarray, difference: float
) -> dict[str, Any]:
    def entry(name: str, first: str | int, shape: tuple[int, ...], values: str) -> dict[str, Any]:
        return {"name": name, "shape": [first, *shape[1:]], "type": "float32", "values": values}

    rule, axes, form = decision_rule(ensemble), _first_axes(ensemble), ensemble.form
    meaning, more = rule.describe()
    about: dict[str, Any] = {
        "target": ensemble.target.kind,
        "classes": ensemble.classes,
        "unit": form.unit,
        "folds": ensemble.folds,
    }
    about["input"] = about["covariates"] = None
    if form.uses_images:
        levels = "signed grey levels of the IMF band" if ensemble.recipe.imf.band else "grey levels from 0 to 255"
        about["input"] = entry(IMAGES, axes[IMAGES], inputs[IMAGES].shape, levels)
    if form.covariates:
        values = "in the order of names: numbers as measured, 1 or 0 for a category, and NaN where unknown"
        encoding = {"names": form.covariates.names, "encoding": asdict(form.covariates)}
        about["covariates"] = entry(COVARIATES, axes[COVARIATES], inputs[COVARIATES].shape, values) | encoding
    about["output"] = entry(rule.output_name, axes[COVARIATES], output.shape, meaning)
    return about | {"recipe": asdict(ensemble.recipe), "largest_difference_from_torch": difference} | more
