"""`retinalab export`: a run as an ONNX file."""

from pathlib import Path

from retinalab.cli.predict import require_extra, run_parser
from retinalab.training.logging import quiet_libraries


def main(arguments: list[str]) -> None:
    """Export a run to ONNX, and print the largest difference between ONNX Runtime and torch."""
    parser = run_parser("export", "Write a run as ONNX, with its recipe and class names beside it.")
    parser.add_argument("--out", type=Path, default=Path("model.onnx"), help="the file to write (model.onnx)")
    options = parser.parse_args(arguments)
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
