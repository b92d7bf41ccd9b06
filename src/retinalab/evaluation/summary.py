"""The content of metrics.json, computed from a predictions table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from retinalab.evaluation.calibration import calibration, decision_curve
from retinalab.evaluation.gaps import Group, find_gaps
from retinalab.evaluation.jackknife import jackknife, patients_of, values_and_intervals
from retinalab.evaluation.operating_point import OperatingPoint, has_operating_point
from retinalab.evaluation.subgroups import UNKNOWN, subgroup_rows
from retinalab.targets.base import Target, overall
from retinalab.targets.classes import Classes, confusion_of
from retinalab.targets.estimate import Estimate
from retinalab.targets.kinds import is_reserved


def summarise(
    table: pd.DataFrame,
    target: Target,
    validation: pd.DataFrame | None = None,
    *,
    point: OperatingPoint | None = None,
    subgroups: Sequence[str] = (),
    patient_ids: bool = True,
) -> dict[str, Any]:
    """Score a predictions table: pooled, by fold, by patient and by subgroup.

    Args:
        table: The test predictions. If they have a column `fold_name`, the folds are sites and are tested for gaps.
        target: What they predict.
        validation: The validation predictions, which get pooled scores only.
        point: The operating point at which `prediction` was made. It is only recorded.
        subgroups: Those of the dataset's own columns in `table` by which to break the scores down.
        patient_ids: Whether `patient` holds real patients, and not just images or groups of copies.
    """
    rows_of = {name: subgroup_rows(table, name) for name in subgroups}
    table = table[[heading for heading in table if is_reserved(heading)]]
    scores, intervals = values_and_intervals(jackknife(table, target))
    folds = [_fold(rows, target) for _, rows in table.groupby(["repeat", "fold"])]
    over_folds = pd.DataFrame(folds)[list(overall(scores))].replace(float("inf"), float("nan"))
    summary = {
        "target": target.kind,
        "ordered": target.scheme.ordered,
        "images": table.id.nunique(),
        "patients": table.patient.nunique(),
        "patient_ids": patient_ids,
        "pooled": overall(scores),
        "ci95": overall(intervals),
        **target.summary(table, scores, intervals),
        "fold_mean": over_folds.mean().to_dict(),
        "fold_sd": over_folds.std().to_dict(),
        "folds": folds,
        **_sites_and_subgroups(table, target, rows_of),
        "by_patient": _by_patient(table, target) if patient_ids else None,
        "calibration": calibration(table) if isinstance(target, Classes) else None,
        "decision_curve": decision_curve(table) if has_operating_point(target) else None,
        "operating_point": point and point.entry(target.scheme.classes[1]),
        "score_notes": [*(point.notes if point else ()), *_unranked_folds(folds)],
    }
    if validation is not None:
        summary["validation"] = _scored(jackknife(validation, target))["pooled"]
    return summary


def _scored(estimates: dict[str, Estimate]) -> dict[str, Any]:
    return dict(zip(("pooled", "ci95"), values_and_intervals(overall(estimates)), strict=True))


def _sizes(table: pd.DataFrame) -> dict[str, Any]:
    images = table.drop_duplicates("id")
    support = images.label.value_counts().sort_index().to_dict()
    return {"images": len(images), "patients": images.patient.nunique(), "support": support}


def _fold(table: pd.DataFrame, target: Target) -> dict[str, Any]:
    estimates, first = jackknife(table, target), table.iloc[0]
    scored, name = _scored(estimates), first.get("fold_name")
    return {
        "repeat": first["repeat"],
        "fold": first.fold,
        **({"name": name} if name else {}),
        **_sizes(table),
        "images": len(table),
        **scored["pooled"],
        "ci95": scored["ci95"],
        "per_class": target.per_class({key: each.value for key, each in estimates.items()}),
    }


def _sites_and_subgroups(table: pd.DataFrame, target: Target, rows_of: dict[str, dict]) -> dict[str, Any]:
    sites = table.groupby("fold_name").indices if "fold_name" in table else {}
    sections, entries = [], []
    for title, members in [("site", sites), *rows_of.items()]:
        groups, scores = [], []
        for name, rows in members.items():
            estimates = jackknife(part := table.iloc[rows], target)
            scores.append({"name": name, **_sizes(part), **_scored(estimates)})
            if name not in ("", UNKNOWN):
                groups.append(Group(name, patients_of(part), {key: estimates[key] for key in target.gap_metrics}))
        sections.append((title, groups))
        entries.append(scores)
    site_gaps, *gaps = find_gaps(sections, target.gap_metrics)
    found = zip(rows_of, entries[1:], gaps, strict=True)
    return {
        "site_gaps": site_gaps,
        "subgroups": {name: {"groups": groups, "gaps": each} for name, groups, each in found},
    }


def _by_patient(table: pd.DataFrame, target: Target) -> dict[str, Any] | None:
    if table.id.nunique() == table.patient.nunique() or (patients := target.by_patient(table)) is None:
        return None
    sizes = _sizes(patients)
    del sizes["images"]
    return sizes | _scored(jackknife(patients, target)) | {"confusion": confusion_of(patients)}


def _unranked_folds(folds: list[dict[str, Any]]) -> list[str]:
    """Return a note if some folds add nothing to AUROC, because all their test images are of one class."""
    if "auroc" not in folds[0] or not (alike := [fold for fold in folds if len(fold["support"]) < 2]):
        return []
    if len(alike) == len(folds):
        where = "In each fold, the" if len(folds) > 1 else "The"
        return [f"{where} test images are all of one class, so there is no AUROC or AUPR."]
    return [
        f"In {len(alike)} of the {len(folds)} folds the test images are all of one class. Images are ranked only "
        f"within a fold, so AUROC and AUPR leave out these {sum(fold['images'] for fold in alike)} predictions."
    ]
