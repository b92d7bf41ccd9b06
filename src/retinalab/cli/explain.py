"""`retinalab explain`: saliency maps over images."""

import argparse
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from retinalab.cli.predict import add_image_options, add_predictor_options, gather_items, load_predictor, run_parser
from retinalab.errors import InputError
from retinalab.inference.saliency.names import METHODS

if TYPE_CHECKING:
    from retinalab.inference.prediction import Prediction
    from retinalab.inference.predictor import Predictor
    from retinalab.outputs import Outputs

log = logging.getLogger(__name__)


def main(arguments: list[str]) -> None:
    """Write a saliency map for each image and method."""
    parser = run_parser("explain", "Draw what a model's prediction rests on: a PNG for each image and method.")
    add_predictor_options(parser)
    add_image_options(parser)
    parser.add_argument(
        "--method",
        type=_methods,
        action="extend",
        help=f"all, or some of these with commas between: {', '.join(METHODS)} (gradcam, or else gradient)",
    )
    parser.add_argument("--class", dest="label", help="the class to explain (the predicted one)")
    parser.add_argument("--steps", type=int, help="gradients to take for integrated_gradients, guided_ig, smoothgrad")
    parser.add_argument("--out", type=Path, default=Path("maps"), help="the folder for the pictures (maps)")
    options = parser.parse_intermixed_args(arguments)

    from retinalab.inference.destinations import picture_paths
    from retinalab.inference.preprocessed_image import NotARetina
    from retinalab.inference.saliency.maps import check_request
    from retinalab.outputs import Outputs

    predictor, threshold = load_predictor(options)
    check_request(predictor.classes, options.label, options.steps)
    methods = _possible(predictor, options.method)
    items = gather_items(options, predictor.recipe.geometry, options.out)
    outputs, failed = Outputs(), 0
    destinations = picture_paths([item.source for item in items], options.out, methods, outputs)
    for item, paths in zip(items, destinations, strict=True):
        try:
            if item.problem:
                raise InputError(item.problem)
            _draw(predictor, predictor.predict_one(item.source, threshold), paths, outputs, options)
        except InputError as error:
            log.warning("%s", error)
            failed += not isinstance(error, NotARetina)
    if failed:
        sys.exit(f"Error: {failed} of {len(items)} could not be explained.")


def _methods(text: str) -> list[str]:
    names = text.replace("-", "_").lower().split(",")
    if unknown := [name for name in names if name not in (*METHODS, "all")]:
        raise argparse.ArgumentTypeError(f"there is no method '{unknown[0]}'; choose from all, {', '.join(METHODS)}")
    return names


def _possible(predictor: Predictor, asked: list[str] | None) -> list[str]:
    """Return the methods to run. One that does not apply is skipped under `all`, and is an error if named."""
    from retinalab.inference.saliency.maps import why_not

    reasons = {method: why_not(predictor.ensemble, method) for method in METHODS}
    if all(reasons.values()):
        raise InputError(f"No method can explain this model. {reasons['gradient']}")
    asked = asked or ["gradient" if reasons["gradcam"] else "gradcam"]
    for method in METHODS:
        if reasons[method] and method in asked:
            raise InputError(reasons[method])
        if reasons[method] and "all" in asked:
            log.warning("%s", reasons[method])
    return [method for method in METHODS if not reasons[method] and (method in asked or "all" in asked)]


def _draw(
    predictor: Predictor,
    prediction: Prediction,
    paths: dict[str, Path],
    outputs: Outputs,
    options: argparse.Namespace,
) -> None:
    from retinalab.inference.pictures import write_png
    from retinalab.inference.saliency.score import NoMeaning

    label = options.label or prediction.label
    print(f"{prediction.sight.photograph.path}: maps for {label}, at probability {prediction.probabilities[label]:.3f}")
    refusals = []
    for method, path in paths.items():
        try:
            found = predictor.explain(prediction, method, label, options.steps)
        except NoMeaning as error:
            refusals.append(str(error))
            continue
        write_png(path, found.overlay(), outputs)
        print(f"  {path}  {found.note}".rstrip(), flush=True)
    if refusals:
        raise InputError(" ".join(refusals))
