"""The checks that both `retinalab audit` and every run make."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.audit.column_cues import column_shortcuts
from retinalab.audit.copies import repeated_eyes
from retinalab.audit.files import no_retina
from retinalab.audit.finding import Finding, worst_first
from retinalab.audit.folds import small_classes, small_labels
from retinalab.audit.modalities import missing_modalities
from retinalab.audit.shortcuts import Strength, cues, shortcuts
from retinalab.data.image_stats_cache import ImageStatsCache
from retinalab.data.sample_table import SampleTable
from retinalab.imaging.source import MAIN
from retinalab.notes import Note
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.cup_ratio import CupRatio
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel


@dataclass(frozen=True)
class Audit:
    """The findings, the worst first, and how well each cue alone predicts the label."""

    findings: list[Finding]
    strengths: list[Strength]

    @property
    def notes(self) -> list[Note]:
        return [finding.note for finding in self.findings]

    @property
    def cues(self) -> list[dict[str, Any]]:
        return [asdict(strength) for strength in self.strengths]


def audit(
    samples: SampleTable, cache_dir: Path, gradings: Mapping[str, pd.Series] | None = None, split_column: str = ""
) -> Audit:
    """Look for shortcuts, duplicates, conflicting labels and images that show no retina.

    Args:
        samples: A dataset whose image statistics are in the cache.
        cache_dir: That cache.
        gradings: The labels of the dataset's other tasks, by task and then by id.
        split_column: The heading of the column that a run's split follows, if any.
    """
    cache = ImageStatsCache(samples, cache_dir)
    stats = cache.image_stats()
    checks = _SHORTCUT_CHECKS[type(samples.target)]
    judged = [each for check in checks for each in check(samples, stats, split_column)]
    findings = list(repeated_eyes(samples, cache.near_duplicates(), gradings or {}))
    strongest = sorted(judged, key=lambda each: -each[0].auroc if each[0] else 0)
    findings += [finding for _, finding in strongest if finding]
    findings += no_retina(samples, stats)
    return Audit(worst_first(findings), [strength for strength, _ in judged if strength])


def class_sizes(target: Target, tested: pd.DataFrame) -> list[Finding]:
    """Return a finding if some of the classes that are scored have few test patients."""
    return [finding for check in _SIZE_CHECKS[type(target)] for finding in check(tested, target)]


def _shortcuts(
    samples: SampleTable, stats: np.ndarray, split_column: str
) -> Iterator[tuple[Strength | None, Finding | None]]:
    files, roles = samples.files, samples.info.geometry.used_roles
    for role in roles:
        chosen = (files.role == role.name).to_numpy()
        # With these files as the samples' images, a finding shows the ones that it is about.
        having = samples.take(files.row[chosen]).with_columns(image=files.file[chosen].to_numpy())
        yield from shortcuts(having, cues(stats[chosen], "" if role == MAIN else role.abbreviation))
    if len(roles) > 1:
        yield from missing_modalities(samples)
    yield from column_shortcuts(samples, split_column)


# Image-level cues cannot locate a lesion, and masks are not scored class by class.
_SHORTCUT_CHECKS: dict[type, list[Callable]] = {
    Classes: [_shortcuts],
    MultiLabel: [_shortcuts],
    Continuous: [_shortcuts],
    Masks: [],
}
_SIZE_CHECKS: dict[type, list[Callable]] = {
    Classes: [small_classes],
    CupRatio: [small_classes],
    MultiLabel: [small_labels],
    Continuous: [],
    Masks: [],
}
