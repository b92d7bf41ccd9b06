"""Keeping the patients that starting weights have learned from out of a new run's scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from retinalab.data.manifest import TrainingManifest
from retinalab.data.plan import Fold, Plan, Record
from retinalab.data.prepared import PreparedData
from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import random_patients
from retinalab.errors import InputError
from retinalab.methods.base import Method
from retinalab.methods.warm_start import fold_folder
from retinalab.training.folder import MANIFEST, read_manifest

OTHER_PEOPLE = " If equal patient ids mean different people here, add same_patient_ids=false."
_KNOWN = "are of patients that the starting weights learned from"


def starting_weights(method: Method) -> list[Path]:
    """List the local files that a method takes its starting weights from."""
    return [fold_folder(method.init) / "model.safetensors"] if method.init else method.architecture.weight_files()


def learned_before(weights: list[Path]) -> TrainingManifest | None:
    """Return what the runs that some of these files belong to have learned from, or None if none does."""
    runs = [file.resolve().parents[1] for file in weights if file.resolve().with_name("model.json").exists()]
    return TrainingManifest.together([read_manifest(run / MANIFEST) for run in runs]) if runs else None


def without_known_patients(plan: Plan, data: PreparedData, known: TrainingManifest, by_id: bool, drop: bool) -> Plan:
    """Return the folds with the known patients out of every test and validation set.

    Args:
        plan: The folds.
        data: The samples.
        known: What the starting weights have learned from.
        by_id: Whether an id that both have is the same person.
        drop: Whether to keep them out of training too, for a method that validates on its training samples.
    """
    ours = TrainingManifest.of(data)
    images, related = ours.overlap(known, data.patients, by_id)
    rows, hint = np.flatnonzero(related), OTHER_PEOPLE * bool((related & ~images).any())
    record = Record(reasons=dict.fromkeys(data.samples.table.id.iloc[rows], _KNOWN))
    folds = [_with_new_patients_held_out(fold, rows, data.samples, record, hint) for fold in plan.folds]
    note = (
        f"The starting weights come from an earlier run. {len(rows)} images here are of patients that it learned from."
    )
    if len(rows):
        note += f" They were {'left out' if drop else 'neither tested nor used for validation'}.{hint}"
        record.testing.append(
            "Patients whom the starting weights had learned from were neither tested nor validated on."
        )
    if known.has_patients and not ours.has_patients:
        note += " That run had patient ids and this data has none, so other images of its patients go unnoticed."
    record.note(note)
    return replace(plan, folds=folds).without(rows if drop else rows[:0], data.samples).with_record(record)


def _with_new_patients_held_out(fold: Fold, known: np.ndarray, samples: SampleTable, record: Record, hint: str) -> Fold:
    train, val, test = (np.setdiff1d(part, known) for part in (fold.train, fold.val, fold.test))
    if len(train) and not len(val):  # as when the earlier run learned from the whole validation site
        val = train[random_patients(samples.take(train), min(len(fold.val) / len(fold.learned), 0.25), fold.number)]
        record.validation.append("Where the starting weights knew all of those, other patients were drawn at random.")
    if not (len(val) and len(test)):
        choose = " run only the other folds with split.folds," * bool(fold.name and len(val))
        raise InputError(
            f"The starting weights have learned from all the {'validation' if len(test) else 'test'} patients of "
            f"fold {fold.title}, so their scores would be too good. Add new patients,{choose} or change the "
            f"split.{hint}"
        )
    fixed = fold.fixed_validation and np.array_equal(val, fold.val)
    return replace(fold, train=np.setdiff1d(fold.learned, val), val=val, test=test, fixed_validation=fixed)
