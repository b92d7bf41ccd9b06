"""`retinalab explain`: saliency maps over images."""

import argparse
import logging
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from retinalab.cli.predict import (
    add_image_options,
    add_predictor_options,
    add_sample_options,
    gather_samples,
    load_predictor,
    run_parser,
)
from retinalab.errors import InputError, listing
from retinalab.inference.saliency.names import GENERAL_METHODS, METHODS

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
    add_sample_options(parser)
    parser.add_argument(
        "--method",
        type=_methods,
        action="extend",
        help=f"all, or some of these with commas between: {', '.join(METHODS)} (one that suits the model)",
    )
    parser.add_argument("--label", "--class", help="the class or label to explain (the predicted or likeliest)")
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
    samples, outputs, failed = gather_samples(options, predictor, options.out), Outputs(), 0
    sources = [source for sample in samples for source in sample.sources]
    destinations = iter(picture_paths(sources, options.out, methods, outputs))
    for sample in samples:
        paths = list(islice(destinations, len(sample.items)))
        try:
            _draw(predictor, predictor.predict_sample(sample, threshold), paths, outputs, options)
        except InputError as error:
            log.warning("%s", error)
            failed += not isinstance(error, NotARetina)
    if failed:
        sys.exit(f"Error: {failed} of {len(samples)} could not be explained.")


def _methods(text: str) -> list[str]:
    names = text.replace("-", "_").lower().split(",")
    if unknown := [name for name in names if name not in (*METHODS, "all")]:
        raise argparse.ArgumentTypeError(f"there is no method '{unknown[0]}'; choose from all, {', '.join(METHODS)}")
    return names


def _possible(predictor: Predictor, asked: list[str] | None) -> list[str]:
    """Return the methods to run. One that does not apply is skipped under `all`, and is an error if named."""
    from retinalab.inference.saliency.maps import usual_method, why_not

    reasons = {method: why_not(predictor.ensemble, method) for method in METHODS}
    if all(reasons.values()):
        raise InputError(f"No method can explain this model: {str(reasons['gradient']).partition(': ')[2]}")
    asked = asked or [usual_method(predictor.ensemble)]
    for method in METHODS:
        if reasons[method] and method in asked:
            raise InputError(reasons[method])
        if reasons[method] and "all" in asked and method in GENERAL_METHODS:
            log.warning("%s", reasons[method])
    return [method for method in METHODS if not reasons[method] and (method in asked or "all" in asked)]


def _draw(
    predictor: Predictor,
    prediction: Prediction,
    destinations: list[dict[str, Path]],
    outputs: Outputs,
    options: argparse.Namespace,
) -> None:
    from retinalab.inference.pictures import write_png
    from retinalab.inference.saliency.score import NoMeaning

    label, refusals = options.label or predictor.rule.explained(prediction), []
    files = listing(sight.photograph.path for sight in prediction.sights)
    print(f"{files}: maps for {predictor.rule.in_words(prediction, label)}", *prediction.notes, sep="\n  ")
    for which, paths in enumerate(destinations):
        for method, path in paths.items():
            try:
                found = predictor.explain(prediction, method, label, options.steps, which)
            except NoMeaning as error:
                refusals.append(str(error))
                continue
            write_png(path, found.overlay(), outputs)
            print(f"  {path}  {found.note}".rstrip(), flush=True)
    if refusals:
        raise InputError(" ".join(dict.fromkeys(refusals)))
