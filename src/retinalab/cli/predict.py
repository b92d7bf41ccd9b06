"""`retinalab predict`: from images to a table. The other commands that use a run share its options."""

import argparse
import logging
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from retinalab.errors import InputError, listing
from retinalab.imaging.source import PARTNER

if TYPE_CHECKING:
    import pandas as pd

    from retinalab.imaging.recipe import Geometry
    from retinalab.inference.inputs import Item
    from retinalab.inference.predictor import Predictor

log = logging.getLogger(__name__)
_SHOWN = 10  # rows in the terminal


def main(arguments: list[str]) -> None:
    parser = run_parser("predict", "Classify or segment images, and write a table with a row for each.")
    add_predictor_options(parser)
    add_image_options(parser)
    parser.add_argument("--out", type=Path, default=Path("predicted.csv"), help="the table to write (predicted.csv)")
    parser.add_argument("--masks", type=Path, help="the folder for a segmenter's pictures (beside the table)")
    options = parser.parse_intermixed_args(arguments)

    from retinalab.data.tables import write_table
    from retinalab.inference.destinations import check_name
    from retinalab.inference.predictor import OK
    from retinalab.outputs import Outputs

    check_name(options.out, ".csv")
    outputs = Outputs()
    outputs.check([options.out], options.images)
    predictor, threshold = load_predictor(options)
    beside = options.out.with_name(f"{options.out.stem}_masks") if predictor.rule.pictures else None
    masks = options.masks or beside
    table = predictor.table(gather_items(options, predictor.recipe.geometry, masks), threshold, masks)
    with outputs.replacing(options.out) as scratch:
        write_table(scratch, table)

    scored = table[table.status == OK]
    if len(scored):
        shown = scored.head(_SHOWN).drop(columns=["status", "reason", "mask", "overlay"], errors="ignore")
        print(shown.to_string(index=False, float_format="{:.4f}".format))
    pictures = f", and masks and overlays in {masks}" if masks and len(scored) else ""
    summarise_table(table, "Predicted", f"{options.out}{pictures}")


def summarise_table(table: pd.DataFrame, done: str, written: str) -> None:
    """Say which images could not be used and what was written, and exit with an error if any file failed."""
    from retinalab.inference.predictor import FAILED, OK

    if len(others := table[table.status != OK]):
        log.warning(listing(others.reason, _SHOWN, "\n"))
    print(f"{done} {len(table) - len(others)} of {len(table)}. Wrote {written}.")
    if failed := int((table.status == FAILED).sum()):
        sys.exit(f"Error: {failed} of {len(table)} could not be used. The table gives the reasons.")


def run_parser(verb: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"retinalab {verb}", description=description)
    parser.add_argument("run", type=Path, help="a run's folder")
    parser.add_argument("--fold", type=int, help="use this fold's model, not the mean of all")
    return parser


def add_backend_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="such as cpu or cuda:1 (a GPU, if there is one)")
    parser.add_argument("--precision", default="auto", help="32-true for exact arithmetic (the device's fastest)")


def add_predictor_options(parser: argparse.ArgumentParser) -> None:
    add_backend_options(parser)
    parser.add_argument("--no-check", action="store_true", help="also take images that do not look like a retina")
    point = parser.add_argument_group("for two classes, in place of the saved threshold").add_mutually_exclusive_group()
    point.add_argument("--sensitivity", type=float, help="find this fraction of the second class, such as 0.95")
    point.add_argument("--threshold", type=float, help="predict the second class from this probability")


def add_image_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", help="images, folders of them, or CSV or Excel tables")
    parser.add_argument("--root", type=Path, help="the folder of a table's images (the table's own)")
    one = parser.add_argument_group("for a single image")
    one.add_argument(
        f"--{PARTNER.name}", type=Path, help=f"its {PARTNER.modality} partner, for an ultra-widefield model"
    )
    one.add_argument("--eye", choices=("left", "right"))
    one.add_argument("--disc", type=float, nargs=2, metavar=("X", "Y"), help="the disc's centre, in pixels")


def load_predictor(options: argparse.Namespace) -> tuple[Predictor, float | None]:
    """Return the predictor, and the threshold to use if there is one."""
    import retinalab
    from retinalab.training.logging import quiet_libraries

    predictor = retinalab.load(
        options.run, options.fold, device=options.device, precision=options.precision, check=not options.no_check
    )
    quiet_libraries()
    if predictor.check and not predictor.ensemble.profiles:
        log.warning("This run has no record of its training images, so images of another kind are not marked.")
    return predictor, _threshold(predictor, options)


def _threshold(predictor: Predictor, options: argparse.Namespace) -> float | None:
    """Return the threshold that the options ask for, or else the saved one, and say which it is."""
    from retinalab.targets.thresholds import written

    if options.sensitivity is not None:
        found = predictor.threshold_for(options.sensitivity)
        log.info("%s", found)
        return found.value
    threshold = predictor.threshold if options.threshold is None else options.threshold
    predictor.rule.check(threshold)
    if threshold is not None:
        saved = ", the threshold saved with the model" * (options.threshold is None)
        log.info("Predicting %s from a probability of %s%s.", predictor.classes[1], written(threshold), saved)
    elif len(predictor.rule.columns) == 2 and not (options.run / "metrics.json").exists():
        log.warning("This run is unfinished and has no threshold yet, so the likelier class is predicted.")
    return threshold


def gather_items(options: argparse.Namespace, geometry: Geometry, output: Path | None) -> list[Item]:
    """List the images that the options name. `output` is a folder that is not searched."""
    from retinalab.inference.inputs import gather

    items, partner = gather(options.images, geometry, options.root, output), getattr(options, PARTNER.name)
    given = {PARTNER.name: partner, "eye": options.eye, "disc": options.disc and tuple(options.disc)}
    if given := {name: value for name, value in given.items() if value}:
        if len(items) > 1:
            raise InputError(f"--{next(iter(given))} describes a single image. For several, list them in a table.")
        if partner and PARTNER not in geometry.roles:
            raise InputError(f"This model takes colour photographs alone, so it has no use for --{PARTNER.name}.")
        items = [replace(items[0], source=replace(items[0].source, **given))]
    if len(geometry.used_roles) > 1 and not any(PARTNER in item.source.by_role for item in items):
        log.warning(
            "This model fuses colour with %s, and got none. Pair them with --%s or a table.",
            PARTNER.modality,
            PARTNER.name,
        )
    return items


def require_extra(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(
            f'This command needs {listing(missing)}. In retinalab\'s checkout, run: pip install ".[{extra}]"'
        )
