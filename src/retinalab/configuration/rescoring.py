"""The settings of `retinalab report` and `retinalab.score`."""

from collections.abc import Sequence

from retinalab.configuration.building import refuse_unknown_settings, section
from retinalab.configuration.composing import composed
from retinalab.configuration.overrides import as_argument, key_of
from retinalab.errors import InputError
from retinalab.evaluation.given_predictions import TableSettings
from retinalab.evaluation.operating_point import ThresholdConfig
from retinalab.reporting.config import ReportConfig
from retinalab.run_files import read_config
from retinalab.training.rescoring import Predictions, Rescoring, run_folder


def rescoring(source: Predictions, validation: Predictions | None, arguments: Sequence[str]) -> Rescoring:
    """Return what these overrides ask for. Where they are silent, a run keeps its own threshold and report settings."""
    typed, own = {key_of(argument).partition(".")[0] for argument in arguments}, []
    if run := run_folder(source):
        if "data" in typed or validation is not None:
            raise InputError(f"{run} is a run. data.* and validation predictions are only for another tool's table.")
        own = [as_argument(f"report.{name}", value) for name, value in read_config(run)["report"].items()]
    with composed("report", [*own, *arguments]) as job:
        refuse_unknown_settings(job.config, "report", ["threshold"])
        return Rescoring(
            source,
            validation,
            section(TableSettings, job.config, "data"),
            section(ThresholdConfig, job.config, "threshold") if "threshold" in typed else None,
            section(ReportConfig, job.config, "report"),
        )
