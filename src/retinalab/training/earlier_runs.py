"""Keeping the patients that starting weights have learned from out of a new run's scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from retinalab.data.manifest import TrainingManifest
from retinalab.data.prepared import PreparedData
from retinalab.data.splits import Plan
from retinalab.errors import InputError
from retinalab.methods.base import Method
from retinalab.methods.warm_start import fold_folder
from retinalab.training.folder import MANIFEST, read_manifest

OTHER_PEOPLE = " If equal patient ids mean different people here, add same_patient_ids=false."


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
    folds = []
    for fold in plan.folds:
        val, test = np.setdiff1d(fold.val, rows), np.setdiff1d(fold.test, rows)
        if not (len(val) and len(test)):
            raise InputError(
                f"The starting weights have learned from all the {'validation' if len(test) else 'test'} patients of "
                f"fold {fold.index}, so their scores would be too good. Add new patients, or change the split.{hint}"
            )
        folds.append(replace(fold, train=np.setdiff1d(fold.learned, val), val=val, test=test))
    note = (
        f"The starting weights come from an earlier run. {len(rows)} images here are of patients that it learned from."
    )
    if len(rows):
        note += f" They were {'left out' if drop else 'neither tested nor used for validation'}.{hint}"
    if known.has_patients and not ours.has_patients:
        note += " That run had patient ids and this data has none, so other images of its patients go unnoticed."
    return replace(plan, folds=folds).without(rows if drop else rows[:0], data.samples, note)
