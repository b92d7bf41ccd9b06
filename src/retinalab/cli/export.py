"""`retinalab export`: a run as an ONNX file, or as a bundle."""

import argparse
from pathlib import Path

from retinalab.cli.predict import require_extra, run_parser
from retinalab.training.logging import quiet_libraries


def main(arguments: list[str]) -> None:
    parser = run_parser("export", "Write a run's model as ONNX, or as a bundle to give to a colleague.")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--out", type=Path, default=Path("model.onnx"), help="the ONNX file to write (model.onnx)")
    form.add_argument("--bundle", type=Path, metavar="DIR", help="write the model, its thresholds and a model card")
    options = parser.parse_args(arguments)
    (_write_bundle if options.bundle else _write_onnx)(options)


def _write_bundle(options: argparse.Namespace) -> None:
    from retinalab.inference.bundle import CARD
    from retinalab.reporting.model_card import export_bundle

    quiet_libraries()
    export_bundle(options.run, options.bundle, options.fold)
    print(f"Wrote {options.bundle}, which holds no patient's id, file name, path, image or signature.")
    print(f"Read {options.bundle / CARD} before you share it.")


def _write_onnx(options: argparse.Namespace) -> None:
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")

    from retinalab.inference.decisions import decision_rule
    from retinalab.inference.ensemble import Ensemble
    from retinalab.inference.export import description_path, export_onnx

    ensemble = Ensemble.load(options.run, options.fold)
    quiet_libraries()
    difference = export_onnx(ensemble, options.out)
    print(f"Wrote {options.out} and {description_path(options.out)}.")
    for name, threshold in decision_rule(ensemble).thresholds().items():
        print(f"Predict {name} from a probability of {threshold}, the description's threshold.")
    print(f"On generated inputs, ONNX Runtime and torch differ by at most {difference:.1e}.")
