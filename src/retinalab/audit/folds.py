"""Checks of the folds for patient leakage and for classes with few test patients."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from retinalab.audit.finding import Finding, shown
from retinalab.data.plan import ROLES
from retinalab.data.sample_table import SampleTable
from retinalab.errors import listing

FEW_PATIENTS = 10  # with fewer, the confidence interval of a recall of 0.5 is wider than 0.2 to 0.8


def on_both_sides(samples: SampleTable, folds: list[np.ndarray], split: str, outcome: str) -> Iterator[Finding]:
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
        yield Finding(f"On both sides of {split}", text, shown(samples, rows, patients, roles[rows]))


def small_classes(tested: pd.DataFrame, classes: list[str]) -> Iterator[Finding]:
    """Yield a finding for the classes that have few patients among the test samples in `tested`."""
    counts = tested.groupby("label").patient.nunique().reindex(classes, fill_value=0)
    if len(few := counts[counts < FEW_PATIENTS]):
        names = listing(f"{name} ({count})" for name, count in few.items())
        text = f"Classes with under {FEW_PATIENTS} test patients: {names}. Their scores are very uncertain."
        yield Finding("Small classes", text)
