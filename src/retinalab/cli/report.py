"""`retinalab report`."""

import argparse
from pathlib import Path

from retinalab.errors import InputError
from retinalab.questions import Unclear
from retinalab.shell import command_line

_SETTINGS = """\
settings:
  threshold.sensitivity=0.9         the threshold that reaches it on validation data; or threshold.specificity
  threshold.value=0.3               a fixed probability
  threshold=youden                  the greatest Youden's index on validation data
  'report.subgroups=[sex,age]'      scores for each group of these columns
  'report.formats=[pdf,tiff]'       the figures' formats, of svg, pdf, eps, png and tiff

for a table, where it is not clear from the headings:
  data.columns.label=HEADING        likewise probability, prediction, patient, id, fold and split
  'data.classes=[normal,glaucoma]'  the classes in order; of two, the second is positive
  data.target=number                or class, or multilabel (columns label_NAME and p_NAME)
  data.patient_pattern=REGEX        the patient, from the image's name

What is not set stays as the run had it."""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="retinalab report",
        description="Score saved predictions, and write the report with its figures and tables. Nothing is trained.",
        epilog=_SETTINGS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("source", type=Path, metavar="RUN_OR_TABLE", help="a run, or any tool's predictions")
    parser.add_argument("settings", nargs="*", default=[], metavar="SETTING=VALUE")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="the folder to write to")
    parser.add_argument("--validation", type=Path, metavar="TABLE", help="predictions to choose a table's threshold on")
    options = parser.parse_intermixed_args(arguments)

    from retinalab.configuration.rescoring import rescoring
    from retinalab.reporting.terminal import announce

    try:
        rescoring(options.source, options.validation, options.settings).write(options.out)
    except Unclear as error:
        command = f"retinalab report {command_line(arguments + error.settings)}"
        raise InputError(
            error.with_ending(f"Check each first answer. If they are right, run:\n\n  {command}")
        ) from None
    announce(options.out)
