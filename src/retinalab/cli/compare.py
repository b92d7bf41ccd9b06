"""`retinalab compare`."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="retinalab compare",
        description="Rank runs, and test how each differs from the best, or from a reference, on the test images.",
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN_OR_SWEEP")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write comparison.csv, .tex and .html here")
    parser.add_argument(
        "--metric",
        help="a name in metrics.json, or one label's, as in auroc/DR (the main score)",
    )
    parser.add_argument("--reference", type=Path, metavar="RUN", help="take differences from this run (the best)")
    parser.add_argument("--unpaired", action="store_true", help="list runs whose folds differ, with no differences")
    options = parser.parse_intermixed_args(arguments)

    from retinalab.evaluation.comparison import compare_folders
    from retinalab.outputs import Outputs
    from retinalab.reporting.comparison import comparison_paths, print_comparison, write_comparison

    if options.out:
        Outputs().check(comparison_paths(options.out))
    comparison = compare_folders(options.runs, options.metric, not options.unpaired, options.reference)
    print_comparison(comparison)
    if options.out:
        write_comparison(comparison, options.out)
        print(f"Page: {options.out / 'comparison.html'}")
