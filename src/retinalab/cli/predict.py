"""`retinalab predict`: from images to a table. The other commands that use a run share its options."""

import argparse
import logging
import sys
from collections import Counter
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from retinalab.errors import InputError, listing
from retinalab.imaging.source import PARTNER

if TYPE_CHECKING:
    import pandas as pd

    from retinalab.inference.inputs import InputForm, Item
    from retinalab.inference.prediction import Thresholds
    from retinalab.inference.predictor import Predictor
    from retinalab.inference.samples import Sample

log = logging.getLogger(__name__)
_SHOWN = 10  # rows in the terminal


def main(arguments: list[str]) -> None:
    parser = run_parser("predict", "Apply a trained model, and write a table with a row for each image or patient.")
    add_predictor_options(parser)
    add_image_options(parser, required=False)
    add_sample_options(parser)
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
    table = predictor.table(gather_samples(options, predictor, masks), threshold, masks)
    with outputs.replacing(options.out) as scratch:
        write_table(scratch, table)

    scored = table[table.status == OK]
    if len(scored):
        shown = scored.head(_SHOWN).drop(columns=["status", "reason", *predictor.rule.pictures])
        if predictor.unit == "patient" and (shown.patient != "").all():
            shown = shown.drop(columns="image")
        shown = shown.loc[:, ~shown.columns.str.startswith("prediction_") & (shown != "").any()]
        print(shown.to_string(index=False, float_format="{:.4f}".format))
    if imputed := Counter(name for cell in scored.get("imputed", ()) for name in cell.split(";") if name):
        log.warning("Imputed as in training: %s.", listing(f"{name} in {count}" for name, count in imputed.items()))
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
    parser.add_argument("run", type=Path, help="the folder of a run or a bundle")
    parser.add_argument("--fold", type=int, help="use this fold's model, not the mean of all")
    return parser


def add_backend_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="such as cpu or cuda:1 (a GPU, if there is one)")
    parser.add_argument("--precision", default="auto", help="32-true for exact arithmetic (the device's fastest)")


def add_predictor_options(parser: argparse.ArgumentParser) -> None:
    add_backend_options(parser)
    parser.add_argument("--no-check", action="store_true", help="also take images that do not look like a retina")
    point = parser.add_argument_group("for two classes or several labels, in place of the saved thresholds")
    either = point.add_mutually_exclusive_group()
    either.add_argument("--sensitivity", type=float, help="find this fraction of the positives, such as 0.95")
    either.add_argument(
        "--threshold",
        type=_threshold_setting,
        action="append",
        metavar="[LABEL=]P",
        help="predict a positive from this probability; can be repeated for several labels",
    )


def add_sample_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a model of patients or with covariates, in place of a table's columns")
    group.add_argument("--patient", metavar="ID", help="all the images show this one patient")
    group.add_argument("--patient-pattern", metavar="REGEX", help="its first group is the patient in a file's name")
    group.add_argument(
        "--covariate",
        type=_covariate_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="holds for all the images; repeat it for each covariate, and leave an unknown value empty",
    )


def _threshold_setting(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is neither a probability such as 0.3, nor LABEL=0.3") from None


def _covariate_setting(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value:
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE, such as age=61")
    return name, value


def add_image_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    count = "+" if required else "*"
    parser.add_argument("images", type=Path, nargs=count, help="images, folders of them, or CSV or Excel tables")
    parser.add_argument("--root", type=Path, help="the folder of a table's images (the table's own)")
    one = parser.add_argument_group("for a single image")
    one.add_argument(
        f"--{PARTNER.name}", type=Path, help=f"its {PARTNER.modality} partner, for an ultra-widefield model"
    )
    one.add_argument("--eye", choices=("left", "right"))
    one.add_argument("--disc", type=float, nargs=2, metavar=("X", "Y"), help="the disc's centre, in pixels")


def load_predictor(options: argparse.Namespace) -> tuple[Predictor, Thresholds | None]:
    """Return the predictor, and the thresholds to use if it has any."""
    import retinalab
    from retinalab.training.logging import quiet_libraries

    predictor = retinalab.load(
        options.run, options.fold, device=options.device, precision=options.precision, check=not options.no_check
    )
    quiet_libraries()
    if predictor.check and predictor.uses_images and not predictor.ensemble.profiles:
        log.warning("This run has no record of its training images, so images of another kind are not marked.")
    thresholds = _thresholds(predictor, options)
    return predictor, next(iter(thresholds.values())) if len(thresholds) == 1 else thresholds or None


def _thresholds(predictor: Predictor, options: argparse.Namespace) -> dict[str, float]:
    """Return the thresholds that the options ask for, or else the saved ones, and say what they are."""
    from retinalab.inference.ensemble import final_record
    from retinalab.targets.thresholds import written

    rule, asked = predictor.rule, dict(options.threshold or ())
    if options.sensitivity is not None:
        rule.check(0.5)
        found = [predictor.threshold_for(options.sensitivity, name) for name in rule.thresholds(0.5)]
        log.info("%s", "\n".join(map(str, found)))
        return {each.positive: each.value for each in found}
    general = asked.pop("", None)
    rule.check(general)
    rule.check(asked or None)
    thresholds = rule.thresholds(rule.thresholds(general) | asked)
    is_saved = predictor.threshold is not None and not options.threshold
    if thresholds:
        (name, first), *others = ((name, written(value)) for name, value in thresholds.items())
        rest = "".join(f", {other} from {value}" for other, value in others)
        saved = f", the threshold{'s' * bool(others)} saved with the model" * is_saved
        log.info("Predicting %s from a probability of %s%s%s.", name, first, rest, saved)
    if not (is_saved or options.threshold or final_record(options.run).exists()) and rule.thresholds(0.5):
        log.warning("This run is unfinished and has no threshold yet, so the likelier class is predicted.")
    return thresholds


def gather_samples(options: argparse.Namespace, predictor: Predictor, output: Path | None) -> list[Sample]:
    """List the images or patients that the options name. `output` is a folder that is not searched."""
    if predictor.uses_images and not options.images:
        raise InputError("Name some images, folders or tables after the run.")
    items = gather_items(options, predictor.form, output, dict(options.covariate))
    return predictor.samples(items, options.patient, options.patient_pattern)


def gather_items(
    options: argparse.Namespace, form: InputForm, output: Path | None = None, covariates: dict[str, str] | None = None
) -> list[Item]:
    """List the eyes that the options name."""
    from retinalab.inference.inputs import gather

    items = gather(options.images, form, options.root, output, covariates)
    geometry, partner = form.geometry, getattr(options, PARTNER.name)
    given = {PARTNER.name: partner, "eye": options.eye, "disc": options.disc and tuple(options.disc)}
    if given := {name: value for name, value in given.items() if value}:
        if len(items) > 1:
            raise InputError(f"--{next(iter(given))} describes a single image. For several, list them in a table.")
        if partner and PARTNER not in geometry.roles:
            raise InputError(f"This model takes colour photographs alone, so it has no use for --{PARTNER.name}.")
        items = [replace(items[0], source=replace(items[0].source, **given))]
    if form.uses_images and len(geometry.used_roles) > 1 and not any(PARTNER in item.source.by_role for item in items):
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
