"""Scoring saved predictions again, with another threshold or other subgroups. Nothing is trained, and no image read."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.audit.checks import class_sizes
from retinalab.audit.demographic_baseline import baseline_within
from retinalab.data.tables import csv_text
from retinalab.errors import InputError
from retinalab.evaluation.given_predictions import GivenPredictions, TableSettings, names_patients, read_predictions
from retinalab.evaluation.operating_point import OperatingPoint, ThresholdConfig, choose_operating_point
from retinalab.files import json_text
from retinalab.notes import Note
from retinalab.outputs import Outputs
from retinalab.reporting.config import FOLDERS, ReportConfig
from retinalab.reporting.model_methods import network_in_words
from retinalab.reporting.results import DESCRIPTION, Results, study_of, training_of
from retinalab.run_files import (
    read_config,
    read_histories,
    read_metrics,
    read_predictions_of,
    read_record,
    read_run_table,
)
from retinalab.targets.kinds import IMAGE_COUNT, target_of

type Predictions = Path | pd.DataFrame
_NO_PATIENTS = (
    "The table has no patient ids, so each image counts as independent. If a patient has several images, the "
    "intervals are too narrow."
)


@dataclass(frozen=True)
class Rescoring:
    """What to score, and how.

    Attributes:
        source: A run's or an evaluation's folder, or a table of predictions.
        validation: For a table, the validation predictions on which a threshold is chosen.
        data: How to read those tables.
        threshold: How to choose the threshold. None keeps the predictions as they are.
        report: What the report holds.
    """

    source: Predictions
    validation: Predictions | None
    data: TableSettings
    threshold: ThresholdConfig | None
    report: ReportConfig

    def results(self) -> Results:
        """Read the predictions, and apply the threshold."""
        run = run_folder(self.source)
        results = _of_run(run) if run else _of_table(self.source, self.validation, self.data)
        if self.threshold is None and (run or results.description["given_predictions"] or results.validation is None):
            return results
        threshold = self.threshold or ThresholdConfig()
        threshold.check(results.target)
        if self.threshold and results.validation is None and threshold.value is None:
            elsewhere = "Give the setting to `retinalab evaluate`" if run else "Name their table with --validation"
            raise InputError(
                "A threshold is chosen on validation predictions, as the test rows would flatter it, and there are "
                f"none here. {elsewhere}, or fix a probability with threshold.value."
            )
        return results.at(choose_operating_point(threshold, results.table, results.validation))

    def write(self, out: Path) -> None:
        """Write the report, metrics.json and predictions.csv to a folder, and replace only such earlier output."""
        from retinalab.reporting.report import report_files  # `score` needs no matplotlib

        if (out / "config.yaml").exists():
            raise InputError(f"{out} holds a run, whose own results stay as they are. Choose another folder.")
        results, outputs = self.results(), Outputs()
        metrics = results.metrics(self.report.subgroups)
        files = report_files(results, metrics, self.report)
        for name, text in (("predictions.csv", csv_text(results.table)), ("metrics.json", json_text(metrics))):
            files[name] = text.encode("utf-8", "backslashreplace")
        inputs = [each for each in (self.source, self.validation) if isinstance(each, Path)]
        paths = [out / name for name in files]
        outputs.check(paths, inputs)
        for earlier in [path for name in FOLDERS for path in (out / name).glob("*")]:
            if earlier not in paths and outputs.wrote(earlier):  # such as the forest plot of other subgroups
                earlier.unlink()
        for path, content in zip(paths, files.values(), strict=True):
            with outputs.replacing(path) as scratch:
                scratch.write_bytes(content)


def run_folder(source: Predictions) -> Path | None:
    """Return the run that a folder or its predictions.csv stands for, or None for any other table."""
    if isinstance(source, pd.DataFrame):
        return None
    if source.name == "predictions.csv" and source.with_name("run.json").exists():
        source = source.parent
    if not source.is_dir():
        return None
    if not (source / "config.yaml").exists():
        raise InputError(f"{source} is no run: it has no config.yaml. Name a run's folder, or a table of predictions.")
    if not (source / "metrics.json").exists():
        raise InputError(f"{source} is unfinished. Finish it with `retinalab resume` first.")
    return source


def _of_run(run: Path) -> Results:
    metrics, config = read_metrics(run), read_config(run)
    table = read_predictions_of(run, metrics, given=True)
    results = Results(
        {key: metrics[key] for key in DESCRIPTION if key in metrics},
        table,
        target_of(table, metrics["ordered"]).as_recorded(metrics),
        read_run_table(run / "val_predictions.csv") if "validation" in metrics else None,
        OperatingPoint.from_metrics(metrics),
        [Note(**note) for note in metrics["notes_without_ids"] if note["kind"] != "scores"],
        config,
        read_record(run / "run.json", "versions"),
        read_histories(run),
        {(fold["repeat"], fold["fold"]): fold.get("details", {}) for fold in metrics["folds"]},
    )
    if "flow" in metrics:
        return results
    return replace(results, description=results.description | _study_from_files(run, results))


def _study_from_files(run: Path, results: Results) -> dict[str, Any]:
    """Return what a run of format 1 did not record. It kept the labels of only the images that it predicted."""
    splits, protocol = read_run_table(run / "splits.csv"), results.description["protocol"]
    predicted = pd.concat([results.table, results.validation]).drop_duplicates("id").drop(columns="patient")
    samples, has_ids = splits[["id", "patient"]].drop_duplicates("id").merge(predicted, "left"), names_patients(splits)
    study = study_of(samples, splits, results.target, has_ids)
    study["protocol_methods"] = f"The protocol was: {protocol}."
    study["demographic_baseline"] = baseline_within(results.table, results.target)
    if (splits.role == "test").all():  # an evaluation
        return study
    return study | {"training": training_of(splits, has_ids, results.histories, network_in_words(results.config))}


def _of_table(source: Predictions, validation: Predictions | None, config: TableSettings) -> Results:
    given, name = read_predictions(source, config), source.name if isinstance(source, Path) else "a table"
    table, tuning, scheme = given.test, given.validation, given.target.scheme
    if validation is not None:
        alike: dict[str, Any] = {"target": given.target.kind, "classes": scheme.classes}
        other = read_predictions(validation, replace(config, **alike))
        tuning = other.test if other.validation is None else other.validation
    notes = [Note("folds", _NO_PATIENTS)] * (not given.patient_ids)
    notes += _leaks(given)
    notes += [Note("data", f"Rows left out, as they {reason}: {count}.") for reason, count in given.left_out]
    notes += [finding.note for finding in class_sizes(given.target, table)]
    if tuning is not None:
        notes += _shared_patients(table, tuning)
    rows = pd.concat([table, given.validation], ignore_index=True)
    splits = rows.assign(role=["test"] * len(table) + ["val"] * (len(rows) - len(table)))
    images, unit = rows.assign(label=given.target.labels_of(rows)).drop_duplicates("id"), "image"
    if IMAGE_COUNT in images:
        images, unit = images.loc[images.index.repeat(images[IMAGE_COUNT])], "patient"
    description = study_of(images, splits, given.target, given.patient_ids, given.left_out, unit) | {
        "model": "Predictions",
        "data": name,
        "protocol": "As the table gives them",
        "protocol_methods": "The predictions were made elsewhere, and scored as they were given.",
        "method": {"Data": name},
        "given_predictions": given.has_calls,
        "demographic_baseline": baseline_within(table, given.target),
    }
    return Results(description, table, given.target, tuning, notes=notes)


def _leaks(given: GivenPredictions) -> list[Note]:
    """Return notes on the test patients from whom the other tool's models seem to have learned."""
    folds = given.test.groupby(["repeat", "patient"]).fold.nunique()
    leaks = {
        "Test patients who also have training rows: {}. That flatters the scores.": given.trained_on,
        "Patients with images in several folds: {}. Unless each fold was trained without its test patients' other "
        "images, that flatters the scores.": tuple(folds[folds > 1].index.unique("patient")),
    }
    return [Note("folds", text.format(len(ids)), ids) for text, ids in leaks.items() if ids]


def _shared_patients(table: pd.DataFrame, validation: pd.DataFrame) -> list[Note]:
    """Return a note if a fold's threshold would be chosen on its own test patients."""
    keys = ["patient", "repeat", "fold"]
    named = table[keys][(table.image != "") | (table.patient != table.id)]  # not those named after their row
    if not (count := named.merge(validation[keys].drop_duplicates()).patient.nunique()):
        return []
    text = f"{count} test patients are also among the validation rows, so a threshold chosen there flatters the scores."
    return [Note("folds", text)]
