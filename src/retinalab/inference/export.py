"""A run as an ONNX file, which is kept only if ONNX Runtime agrees with torch."""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.errors import InputError
from retinalab.files import write_json, writing
from retinalab.imaging.recipe import Geometry, Recipe
from retinalab.imaging.source import Source
from retinalab.inference.decisions import decision_rule
from retinalab.inference.destinations import check_name
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.scoring import outputs
from retinalab.outputs import Outputs

TOLERANCE = 1e-4
INPUT, OUTPUT = "images", "probabilities"


def export_onnx(ensemble: Ensemble, path: Path) -> float:
    """Write `path`, and its description at `path`.json. Returns the largest difference from torch.

    Raises:
        InputError: If the model cannot be exported, or would replace a file that is not an unchanged earlier export.
    """
    for part in (ensemble.models[0].network.spec, *ensemble.models[0].steps):
        if part.why_no_export:
            raise InputError(f"This model cannot be exported: {part.why_no_export}.")
    check_name(path, ".onnx")
    written = Outputs()
    written.check([path, description_path(path), path.with_name(f"{path.name}.data")])
    images = _examples(ensemble.recipe)
    expected = outputs(ensemble, images.split(1))
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder, because weights beyond 2 GB go to a second file, which the first names.
    with writing(path), tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        difference = _convert(ensemble, draft, images, expected)
        if not difference <= TOLERANCE:
            raise InputError(
                f"This model cannot be exported: ONNX Runtime's probabilities differ from torch's by "
                f"{difference:.2g}, above the limit of {TOLERANCE:g}. Nothing was written."
            )
        write_json(description_path(draft), _description(ensemble, images, expected, difference))
        for file in sorted(Path(scratch).iterdir(), reverse=True):  # the model itself last
            with written.replacing(path.with_name(file.name)) as place:
                file.replace(place)
    return difference


def description_path(path: Path) -> Path:
    """Return the JSON file that goes with an ONNX file."""
    return path.with_name(f"{path.name}.json")


def _convert(ensemble: Ensemble, path: Path, images: Tensor, expected: np.ndarray) -> float:
    import onnxruntime

    try:
        program = torch.onnx.export(
            ensemble,
            (images[:2],),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.save(path)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        # Neither batch has the size that was traced.
        found = [session.run([OUTPUT], {INPUT: images[:count].numpy()})[0] for count in (1, len(images))]
    except OSError:
        raise
    except Exception as error:  # the exporter and the runtime raise many types
        raise InputError(f"This model cannot be exported: {_reason(error)}") from error
    return float(np.max([np.abs(batch - expected[: len(batch)]).max() for batch in found]))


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


def _description(ensemble: Ensemble, images: Tensor, expected: np.ndarray, difference: float) -> dict[str, Any]:
    values = "signed grey levels of the IMF band" if ensemble.recipe.imf.band else "grey levels from 0 to 255"
    meaning, more = decision_rule(ensemble).describe()
    return {
        "classes": ensemble.classes,
        "folds": ensemble.folds,
        "input": {"name": INPUT, "shape": ["batch", *images.shape[1:]], "type": "float32", "values": values},
        "output": {"name": OUTPUT, "shape": ["batch", *expected.shape[1:]], "type": "float32", "values": meaning},
        "recipe": asdict(ensemble.recipe),
        "largest_difference_from_torch": difference,
    } | more
