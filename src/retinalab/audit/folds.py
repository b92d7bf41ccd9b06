"""Checks of the folds for patient leakage and for classes with few test patients."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from retinalab.audit.finding import Finding, Severity, shown
from retinalab.data.plan import ROLES
from retinalab.data.sample_table import SampleTable
from retinalab.errors import listing
from retinalab.targets.base import Target

FEW_PATIENTS = 10  # with fewer, the confidence interval of a recall of 0.5 is wider than 0.2 to 0.8


def on_both_sides(
    samples: SampleTable, folds: list[np.ndarray], split: str, outcome: str, severity: Severity
) -> Iterator[Finding]:
    """Yield a finding for patients in two parts of one fold. Each of `folds` holds every sample's role."""
    roles = pd.Series("", samples.table.index)
    for fold in folds:
        given = pd.Series(fold).where(np.isin(fold, ROLES))
        leaks = given.groupby(samples.patients).transform("nunique") > 1
        roles = roles.mask(leaks & ~np.isin(samples.patients, samples.patients[roles != ""]), given.fillna(""))
    if len(rows := np.flatnonzero(roles != "")):
        rows = rows[np.argsort(samples.patients[rows], kind="stable")]
        patients = samples.patients[rows]
        text = f"Patients, or copies of one image, on both sides of {split}: {len(set(patients))}. {outcome}"
        advice = "Move all the images of each of these patients to one side, or have the folds made with split=cv5."
        yield Finding(f"On both sides of {split}", text, advice, severity, shown(samples, rows, patients, roles[rows]))


def small_classes(tested: pd.DataFrame, target: Target) -> Iterator[Finding]:
    """Yield a finding for the classes that have few patients among the test samples in `tested`."""
    counts = tested.groupby("label").patient.nunique().reindex(target.scheme.classes, fill_value=0)
    advice = "Test every patient with split=cv5, merge classes with data.relabel, or collect more."
    yield from _few(counts, "classes", advice)


def small_labels(tested: pd.DataFrame, target: Target) -> Iterator[Finding]:
    """Yield a finding for those of several labels that few test patients have, or few lack."""
    encoded = target.encode(tested.label) if "label" in tested else target.arrays(tested)[0]
    counts = {
        prefix + name: tested.patient[column == value].nunique()
        for name, column in zip(target.scheme.classes, encoded.T, strict=True)
        for prefix, value in (("", 1), ("no ", 0))
    }
    yield from _few(
        pd.Series(counts), "labels", "Test every patient with split=cv5, leave such labels out, or collect more."
    )


def _few(counts: pd.Series, what: str, advice: str) -> Iterator[Finding]:
    if len(few := counts[counts < FEW_PATIENTS]):
        names = listing(f"{name} ({count})" for name, count in few.items())
        text = f"{what.capitalize()} with under {FEW_PATIENTS} test patients: {names}. Their scores are very uncertain."
        yield Finding(f"Small {what}", text, advice, Severity.MINOR)
