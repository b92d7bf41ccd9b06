"""The flow of images from a dataset's rows to those that were scored."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

Excluded = Iterable[tuple[str, int]]  # each reason, which completes "left out, as they ...", with its count


def flow_of(excluded: Excluded, used: pd.DataFrame, splits: pd.DataFrame, patient_ids: bool) -> list[dict[str, Any]]:
    """Return the entry `flow` of metrics.json.

    Args:
        excluded: The dataset's rows that are in no fold.
        used: The others, with `id` and `patient`.
        splits: Their `role` in each fold, as in splits.csv.
        patient_ids: Whether patients can be counted.

    Returns:
        Two or three stages. Each has `stage`, `images`, `patients` where they are known, and `left_out`, whose
        counts take it to the next stage's.
    """
    tested, trained = (used.id.isin(splits.id[splits.role == role]) for role in ("test", "train"))
    unscored = _left_out(
        [
            ("were used for training", (trained & ~tested).sum()),
            ("were used for validation", (~trained & ~tested).sum()),
        ],
        is_excluded=False,
    )

    def stage(name: str, rows: pd.DataFrame, left_out: list[dict[str, Any]]) -> dict[str, Any]:
        patients = rows.patient.nunique() if patient_ids else None
        return {"stage": name, "images": len(rows), "patients": patients, "left_out": left_out}

    scored = stage("Scored images", used[tested], [])
    if not (dropped := _left_out(excluded, is_excluded=True)):
        return [stage("Images listed", used, unscored), scored]
    count = len(used) + sum(each["images"] for each in dropped)
    listed = {"stage": "Images listed", "images": count, "patients": None, "left_out": dropped}
    return [listed, stage("Images in the study", used, unscored), scored] if unscored else [listed, scored]


def _left_out(reasons: Excluded, is_excluded: bool) -> list[dict[str, Any]]:
    return [{"reason": reason, "images": int(count), "is_excluded": is_excluded} for reason, count in reasons if count]
