"""Checks for duplicate images, and for conflicting labels among the images of one eye."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from retinalab.audit.finding import Finding, shown
from retinalab.data.sample_table import SampleTable, components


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
        yield Finding("Exact duplicates", text, shown(samples, rows, same_file[rows]))

    # Two photographs of a patient's eye are expected, and already share a fold. One filed as both eyes is not.
    known = (table.given_patient + "/" + table.eye).where(table.given_patient != "", table.id)
    if len(rows := _in_groups(same_look, _differs(same_file, same_look) & _differs(known, same_look))):
        text = (
            f"Sets of files that look like the same eye: {same_look[rows].nunique()} (resized, mirrored, turned, "
            "zoomed, recoloured or photographed twice). Each counts as one patient."
        )
        yield Finding("The same eye again", text, shown(samples, rows, same_look[rows]))

    has_eye = np.flatnonzero((table.given_patient != "") & (table.eye != ""))
    first = pd.Series(has_eye, has_eye).groupby([table.given_patient, table.eye]).transform("first")
    same_eye = pd.Series(components(np.vstack([exact, copies, np.column_stack([first, has_eye])]), len(table)))
    for task, labels in {"": table.label, **{task: table.id.map(each) for task, each in gradings.items()}}.items():
        if len(rows := _in_groups(same_eye, _differs(labels, same_eye))):
            where = f" for data.task={task}" if task else ""
            text = (
                f"Eyes whose images have conflicting labels{where}: {same_eye[rows].nunique()}. "
                "Unless the eye changed between visits, a label is wrong."
            )
            images = shown(samples, rows, same_eye[rows]).assign(label=labels[rows].fillna("").to_numpy())
            yield Finding(f"Conflicting labels{where}", text, images)


def _differs(values: pd.Series, groups: pd.Series) -> pd.Series:
    return values.groupby(groups).transform("nunique") > 1


def _in_groups(groups: pd.Series, chosen: pd.Series) -> pd.Index:
    return groups[chosen].sort_values(kind="stable").index
