"""A run's predictions with what is known of them, and the metrics.json that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from retinalab.errors import listing
from retinalab.evaluation.operating_point import OperatingPoint
from retinalab.evaluation.score_names import score_name
from retinalab.evaluation.summary import summarise
from retinalab.files import plain
from retinalab.notes import Note
from retinalab.reporting.characteristics import characteristics
from retinalab.reporting.flow import Excluded, flow_of
from retinalab.reporting.tables import all_gaps
from retinalab.reporting.wording import Metrics, joined
from retinalab.targets.base import Target
from retinalab.targets.kinds import is_reserved

# The entries of metrics.json that do not come from the predictions, each with its value where nothing is known.
DESCRIPTION: dict[str, Any] = {
    "model": "",
    "data": "",
    "size": None,
    "generated": False,
    "measure": "",
    "task": "",  # in place of the target's usual words
    "scoring_methods": "",
    "modality": "fundus",
    "covariates": [],
    "protocol": "",
    "protocol_methods": "",
    "split_column": "",
    "method": {},
    "training": None,
    "patient_ids": True,
    "given_predictions": False,
    "are_probabilities": True,
    "flow": [],
    "table_1": None,
    "cues": [],
    "demographic_baseline": None,
}
# The first screen has room for a few notes, so those that cast most doubt on the scores come first.
_NOTE_ORDER = ("training", "folds", "audit", "scores", "settings", "data")
# Calibration is remarked on if a whole interval lies outside these, as a large study can detect any small departure.
_WELL_CALIBRATED = {"slope": (0.8, 1.25), "intercept": (-0.25, 0.25)}
_GENERATED = "These images are generated. The scores show that the software runs, and say nothing about real eyes."


@dataclass(frozen=True)
class Results:
    """All that a report is made from.

    Attributes:
        description: Entries of `DESCRIPTION`.
        table: The test predictions, with the dataset's own columns.
        target: What they predict.
        validation: The validation predictions.
        point: The operating point at which both tables' `prediction` was made.
        notes: The notes so far. Those of the kind `scores` are added here, as they change with the settings.
        config, provenance: The content of config.yaml and of run.json. Another tool's predictions have neither.
        histories: Each fold's history.
        details: What was chosen in each fold, by repeat and fold.
    """

    description: dict[str, Any]
    table: pd.DataFrame
    target: Target
    validation: pd.DataFrame | None = None
    point: OperatingPoint | None = None
    notes: Sequence[Note] = ()
    config: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    histories: Sequence[pd.DataFrame] = ()
    details: dict[tuple[int, int], dict[str, Any]] = field(default_factory=dict)

    def at(self, point: OperatingPoint | None) -> Self:
        """Return the results with their predictions made at an operating point, if there is one."""
        if point is None:
            return self
        validation = None if self.validation is None else point.apply(self.validation)
        return replace(self, table=point.apply(self.table), validation=validation, point=point)

    def metrics(self, subgroups: Sequence[str] = ()) -> Metrics:
        """Score the predictions, also in each group of these columns, and return the content of metrics.json."""
        description = DESCRIPTION | self.description
        scores = summarise(
            self.table,
            self.target,
            self.validation,
            point=self.point,
            subgroups=subgroups,
            patient_ids=description["patient_ids"],
        )
        metrics = plain(description | scores)
        if not metrics["are_probabilities"]:
            metrics |= {"calibration": None, "decision_curve": None}
        for fold in metrics["folds"]:
            fold["details"] = self.details.get((fold["repeat"], fold["fold"]), {})
        remarks = [*_gap_notes(metrics), *metrics.pop("score_notes"), *_calibration_notes(metrics)]
        notes = [*self.notes, *(Note("scores", text) for text in remarks)]
        notes.sort(key=lambda note: _NOTE_ORDER.index(note.kind))
        notes = list({str(note): note for note in [Note("scores", _GENERATED)] * metrics["generated"] + notes}.values())
        return metrics | {
            "notes": list(map(str, notes)),
            "notes_without_ids": [{"kind": note.kind, "text": note.text} for note in notes],
        }


def study_of(
    samples: pd.DataFrame,
    splits: pd.DataFrame,
    target: Target,
    patient_ids: bool,
    excluded: Excluded = (),
    unit: str = "image",
) -> dict[str, Any]:
    """Return the entries of metrics.json that say who was studied: the flow and Table 1.

    Args:
        samples: A row for each image that some fold uses: `id`, `patient`, `label` and the dataset's own columns.
            Table 1 leaves out the images whose label is NaN.
        splits: The content of splits.csv.
        target: What the labels are.
        patient_ids: Whether `patient` holds ids that the data gave.
        excluded: How many other rows were left out for each reason.
        unit: What a label belongs to: `image` or `patient`.
    """
    known = samples.dropna(subset="label").reset_index(drop=True)
    own = known[[heading for heading in known if not is_reserved(heading)]]
    table = characteristics(known, own, splits, target, patient_ids, unit)
    if unknown := len(samples) - len(known):
        table["notes"].append(f"The run did not record the labels of {unknown} training images, which are left out.")
    flow = flow_of(excluded, samples, splits, patient_ids)
    return {"measure": target.scheme.measure, "patient_ids": patient_ids, "flow": flow, "table_1": table}


def training_of(
    splits: pd.DataFrame, patient_ids: bool, histories: Sequence[pd.DataFrame], network: str
) -> dict[str, Any]:
    """Return the entry `training` of metrics.json, with the mean size of a fold's training and validation sets."""
    learned = splits[splits.role != "test"].groupby(["repeat", "fold"])
    return {
        "network": network,
        "folds": learned.ngroups,
        "images": round(learned.size().mean()),
        "patients": round(learned.patient.nunique().mean()) if patient_ids else None,
        "epochs": [len(history) for history in histories if "epoch" in history],
    }


def _gap_notes(metrics: Metrics) -> list[str]:
    found: dict[str, list[str]] = {}
    for column, gap in all_gaps(metrics):
        if gap["beyond_chance"]:
            found.setdefault(column, []).append(score_name(gap["metric"]))
    gaps = joined([f"{column} ({', '.join(scores)})" for column, scores in found.items()])
    return [f"Scores differ by more than chance explains between the groups of {gaps}."] if found else []


def _calibration_notes(metrics: Metrics) -> list[str]:
    found = [
        f"{name} has a calibration {key} of {each[key]:.2f}"
        for name, each in (metrics["calibration"] or {}).items()
        for key, (least, most) in _WELL_CALIBRATED.items()
        if (bounds := each["ci95"][key]) and (bounds[1] < least or bounds[0] > most)
    ]
    advice = "The probabilities should not be read as risks: {}. The ideal slope is 1, and the ideal intercept 0."
    return [advice.format(listing(found, 2))] if found else []
