"""Whether sites or subgroups differ in a score by more than chance explains."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from retinalab.evaluation.intervals import SIGNIFICANT, Difference, difference, holm
from retinalab.evaluation.score_names import score_name
from retinalab.evaluation.score_text import rounded
from retinalab.targets.estimate import Estimate


@dataclass(frozen=True)
class Group:
    """A site's or a subgroup's estimates, whose shifts stand for `patients`."""

    name: str
    patients: pd.Index
    estimates: dict[str, Estimate]


@dataclass(frozen=True)
class _Gap:
    metric: str
    lower: Group
    higher: Group
    found: Difference
    pairs: int  # from which this one was picked


def find_gaps(sections: list[tuple[str, list[Group]]], metrics: tuple[str, ...]) -> list[list[dict[str, Any]]]:
    """Test, for each section and score, the pair of groups whose gap is the most standard errors wide.

    The p-values have Bonferroni's correction for the pairs, and then Holm's for all the sections and scores. So if
    no groups differ, the chance that any gap is called real is at most 5%. The intervals are not corrected.

    Args:
        sections: What divides the groups, such as `site`, and the groups. They may share patients, as eyes do.
        metrics: The scores to test.

    Returns:
        Each section's entries of metrics.json.
    """
    gaps = [list(filter(None, (_clearest_gap(groups, metric) for metric in metrics))) for _, groups in sections]
    corrected = iter(holm(np.array([gap.found.p * gap.pairs for section in gaps for gap in section])))
    return [
        [_entry(gap, title, float(next(corrected))) for gap in section]
        for (title, _), section in zip(sections, gaps, strict=True)
    ]


def _clearest_gap(groups: list[Group], metric: str) -> _Gap | None:
    groups = [group for group in groups if metric in group.estimates and group.estimates[metric].interval()]
    if len(groups) < 2:
        return None
    values = np.array([group.estimates[metric].value for group in groups])
    # The widest gap is often that of a tiny group, and would hide a real one between two large groups.
    low, high = np.array([group.estimates[metric].bounds() for group in groups]).T
    clearness = np.subtract.outer(values, values) / np.hypot.outer(values - low, high - values).clip(min=1e-12)
    np.fill_diagonal(clearness, -np.inf)
    higher, lower = (groups[place] for place in np.unravel_index(clearness.argmax(), clearness.shape))
    patients = higher.patients.union(lower.patients)
    found = difference(*(_over(patients, group, metric) for group in (higher, lower)))
    return _Gap(metric, lower, higher, found, math.comb(len(groups), 2))


def _over(patients: pd.Index, group: Group, metric: str) -> Estimate:
    shifts = np.zeros(len(patients))
    shifts[patients.get_indexer(group.patients)] = group.estimates[metric].shifts
    return replace(group.estimates[metric], shifts=shifts)


def _entry(gap: _Gap, title: str, p: float) -> dict[str, Any]:
    lower, higher = (
        f"{rounded(each.estimates[gap.metric].value, 2)} for {each.name}" for each in (gap.lower, gap.higher)
    )
    verdict = "The gap is larger than chance explains" if p < SIGNIFICANT else "Chance can explain the gap"
    shown = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    return {
        "metric": gap.metric,
        "lowest": gap.lower.name,
        "highest": gap.higher.name,
        "difference": gap.found.value,
        "ci95": [gap.found.low, gap.found.high],
        "p": p,
        "beyond_chance": p < SIGNIFICANT,
        "statement": f"{score_name(gap.metric)} by {title} is {lower} and {higher}. {verdict} (corrected {shown}).",
    }
