"""Checks for duplicate images, and for conflicting labels among the images of one eye."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from retinalab.audit.finding import Finding, Severity, shown
from retinalab.audit.labels import differs, labels_of
from retinalab.data.sample_table import SampleTable, components

_CONFLICT_ADVICE = (
    "Have each set graded again and correct the table, or leave it out; do not choose the label that a model prefers."
)
_COPY_ADVICE = (
    "No copy can fall on both sides of a fold, but its eye weighs double. Keep one file of each set if they are "
    "copies, and correct the patient ids if they differ."
)


def repeated_eyes(samples: SampleTable, copies: np.ndarray, gradings: Mapping[str, pd.Series]) -> Iterator[Finding]:
    """Yield the findings on exact duplicates, near duplicates, and conflicting labels among the images of one eye.

    Args:
        samples: The dataset.
        copies: (pairs, 2), the rows of near duplicates.
        gradings: The labels of the dataset's other tasks, by task and then by id.
    """
    table, exact = samples.table, samples.exact_copies()
    same_file = pd.Series(components(exact, len(table)))
    same_look = pd.Series(components(np.vstack([exact, copies]), len(table)))
    if len(rows := _in_groups(same_file, same_file.duplicated(keep=False))):
        text = f"Sets of identical files: {same_file[rows].nunique()}. Each counts as one patient."
        yield Finding("Exact duplicates", text, _COPY_ADVICE, Severity.MINOR, shown(samples, rows, same_file[rows]))

    # Two photographs of a patient's eye are expected, and already share a fold. One filed as both eyes is not.
    known = (table.given_patient + "/" + table.eye).where(table.given_patient != "", table.id)
    if len(rows := _in_groups(same_look, differs(same_file, same_look) & differs(known, same_look))):
        text = (
            f"Sets of files that look like the same eye: {same_look[rows].nunique()} (resized, mirrored, turned, "
            "zoomed, recoloured or photographed twice). Each counts as one patient."
        )
        yield Finding("The same eye again", text, _COPY_ADVICE, Severity.MINOR, shown(samples, rows, same_look[rows]))

    has_eye = np.flatnonzero((table.given_patient != "") & (table.eye != ""))
    first = pd.Series(has_eye, has_eye).groupby([table.given_patient, table.eye]).transform("first")
    same_eye = pd.Series(components(np.vstack([exact, copies, np.column_stack([first, has_eye])]), len(table)))
    if len(rows := _in_groups(same_eye, labels_of(samples).conflicts(same_eye, same_file))):
        yield _conflict("", shown(samples, rows, same_eye[rows]), Severity.MISLEADS)
    for task, by_id in gradings.items():
        if len(rows := _in_groups(same_eye, differs(labels := table.id.map(by_id), same_eye))):
            images = shown(samples, rows, same_eye[rows]).assign(label=labels[rows].fillna("").to_numpy())
            yield _conflict(f" for data.task={task}", images, Severity.MINOR)


def _conflict(where: str, images: pd.DataFrame, severity: Severity) -> Finding:
    text = (
        f"Eyes whose images have conflicting labels{where}: {images.group.nunique()}. "
        "Unless the eye changed between visits, a label is wrong."
    )
    return Finding(f"Conflicting labels{where}", text, _CONFLICT_ADVICE, severity, images)


def _in_groups(groups: pd.Series, chosen: pd.Series) -> pd.Index:
    return groups[chosen].sort_values(kind="stable").index
