"""The checks that both `retinalab audit` and every run make."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from retinalab.audit.copies import repeated_eyes
from retinalab.audit.files import no_retina
from retinalab.audit.finding import Finding
from retinalab.audit.modalities import missing_modalities
from retinalab.audit.shortcuts import Strength, cues, shortcuts
from retinalab.data.image_stats_cache import ImageStatsCache
from retinalab.data.sample_table import SampleTable
from retinalab.imaging.recipe import Geometry

_SEEN_COLUMNS = {"colour": ["image"], "faf": ["faf"], "both": ["image", "faf"]}


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    strengths: list[Strength]

    @property
    def notes(self) -> list[str]:
        return [finding.note for finding in self.findings]

    @property
    def cues(self) -> list[dict[str, Any]]:
        return [asdict(strength) for strength in self.strengths]


def audit(
    samples: SampleTable, geometry: Geometry, cache_dir: Path, gradings: Mapping[str, pd.Series] | None = None
) -> Audit:
    """Of samples that have been surveyed."""
    survey = ImageStatsCache(samples, cache_dir)
    files, image_stats = samples.files, survey.image_stats()
    columns = _SEEN_COLUMNS[geometry.widefield.modalities if geometry.widefield else "colour"]
    judged: list[tuple[Strength, Finding | None]] = []
    if not samples.mask_rule:  # no cue tells where in an image a lesion lies
        for column in columns:
            chosen = (files.column == column).to_numpy()
            # With these files as the samples' images, a finding shows the ones that it is about.
            having = samples.take(files.row[chosen]).with_columns(image=files.file[chosen].to_numpy())
            judged += shortcuts(having, cues(image_stats[chosen], "FAF" * (column == "faf")))
        if len(columns) > 1:
            judged += missing_modalities(samples)
    findings = [finding for _, finding in judged if finding]
    findings += repeated_eyes(samples, survey.near_duplicates(), gradings or {})
    findings += no_retina(samples, image_stats, geometry.modality)
    return Audit(findings, [strength for strength, _ in judged])
