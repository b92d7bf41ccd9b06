"""The content of metrics.json, computed from a predictions table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from retinalab.evaluation.calibration import calibration, decision_curve
from retinalab.evaluation.gaps import Group, find_gaps
from retinalab.evaluation.intervals import difference
from retinalab.evaluation.jackknife import jackknife, patients_of, values_and_intervals
from retinalab.evaluation.operating_point import OperatingPoint, is_binary
from retinalab.evaluation.subgroups import UNKNOWN, subgroup_rows
from retinalab.targets.base import Target, overall
from retinalab.targets.classes import Classes, confusion_of
from retinalab.targets.estimate import Estimate
from retinalab.targets.kinds import IMAGE_COUNT, is_reserved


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
    scores, intervals = values_and_intervals(estimates := jackknife(table, target))
    folds = [_fold(rows, target) for _, rows in table.groupby(["repeat", "fold"])]
    over_folds = pd.DataFrame(folds)[list(overall(scores))].replace(float("inf"), float("nan"))
    classes = target.class_tables(table)
    summary = {
        "target": target.kind,
        "main_metric": target.main_metric,
        "ordered": target.scheme.ordered,
        "unit": "patient" if IMAGE_COUNT in table else "image",
        **_counts(table.drop_duplicates("id")),
        "patient_ids": patient_ids,
        "pooled": overall(scores),
        "ci95": overall(intervals),
        **target.summary(table, scores, intervals),
        **_against_baseline(table, target, estimates),
        "fold_mean": over_folds.mean().to_dict(),
        "fold_sd": over_folds.std().to_dict(),
        "folds": folds,
        **_sites_and_subgroups(table, target, rows_of),
        "by_patient": _by_patient(table, target) if patient_ids else None,
        "calibration": {name: fit for each in classes for name, fit in calibration(each).items()} or None,
        "decision_curve": decision_curve(table) if is_binary(target) else None,
        "operating_point": point and point.entry(target, "a patient" if IMAGE_COUNT in table else "an image"),
        "score_notes": [*(point.notes if point else ()), *target.score_notes(folds)],
    }
    if validation is not None:
        summary["validation"] = _scored(jackknife(validation, target))["pooled"]
    return summary


def _scored(estimates: dict[str, Estimate]) -> dict[str, Any]:
    return dict(zip(("pooled", "ci95"), values_and_intervals(overall(estimates)), strict=True))


def _against_baseline(table: pd.DataFrame, target: Target, estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Return the scores of the target's guess, if it has one, and the paired difference from it in the main metric."""
    if (guesses := target.baseline_table(table)) is None:
        return {}
    guessed = overall(jackknife(guesses, target))
    scores, intervals = values_and_intervals(guessed)
    gap = difference(estimates[target.main_metric], guessed[target.main_metric])
    return {"baseline": scores, "baseline_ci95": intervals, "minus_baseline": gap.entry()}


def _counts(rows: pd.DataFrame) -> dict[str, int]:
    if IMAGE_COUNT in rows:
        return {"samples": len(rows), "images": int(rows[IMAGE_COUNT].sum()), "patients": len(rows)}
    return {"samples": len(rows), "images": len(rows), "patients": rows.patient.nunique()}


def _sizes(table: pd.DataFrame, target: Target) -> dict[str, Any]:
    samples = table.drop_duplicates("id")
    return _counts(samples) | {"support": target.support(samples)}


def _fold(table: pd.DataFrame, target: Target) -> dict[str, Any]:
    estimates, first = jackknife(table, target), table.iloc[0]
    scored, name = _scored(estimates), first.get("fold_name")
    return {
        "repeat": first["repeat"],
        "fold": first.fold,
        **({"name": name} if name else {}),
        **_sizes(table, target),
        **_counts(table),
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
            scores.append({"name": name, **_sizes(part, target), **_scored(estimates)})
            if name not in ("", UNKNOWN):
                groups.append(Group(name, patients_of(part), target.gap_estimates(estimates)))
        sections.append((title, groups))
        entries.append(scores)
    site_gaps, *gaps = find_gaps(sections, target.gap_metrics)
    found = zip(rows_of, entries[1:], gaps, strict=True)
    return {
        "site_gaps": site_gaps,
        "subgroups": {name: {"groups": groups, "gaps": each} for name, groups, each in found},
    }


def _by_patient(table: pd.DataFrame, target: Target) -> dict[str, Any] | None:
    if IMAGE_COUNT in table or table.id.nunique() == table.patient.nunique():
        return None
    if (patients := target.by_patient(table)) is None:
        return None
    sizes = {name: size for name, size in _sizes(patients, target).items() if name in ("patients", "support")}
    confusion = {"confusion": confusion_of(patients)} if Classes.describes(patients) else {}
    return sizes | _scored(jackknife(patients, target)) | confusion
