"""The checks that both `retinalab audit` and every run make."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from retinalab.audit.copies import repeated_eyes
from retinalab.audit.files import no_retina
from retinalab.audit.finding import Finding
from retinalab.audit.folds import small_classes
from retinalab.audit.modalities import missing_modalities
from retinalab.audit.shortcuts import Strength, cues, shortcuts
from retinalab.data.module import RetinaData
from retinalab.data.splits import Plan
from retinalab.data.survey import Survey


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
    data: RetinaData, survey: Survey, plan: Plan | None, gradings: Mapping[str, pd.Series] | None = None
) -> Audit:
    """Shortcuts are sought among the samples that `plan` uses, or else among all."""
    samples, (row_of, traits) = data.samples, survey.traits()
    strengths: list[Strength] = []
    findings: list[Finding] = []
    if not data.reads_masks:  # no cue tells where in an image a lesion lies
        first_files = traits[np.unique(row_of, return_index=True)[1]]
        rows = plan.rows if plan else np.arange(len(samples))
        strengths, findings = shortcuts(samples, cues(samples, first_files), rows)
        if data.geometry.widefield and data.geometry.widefield.modalities == "both":
            for strength, found in missing_modalities(samples, rows):
                strengths.append(strength)
                findings += found
    findings += repeated_eyes(samples, survey.lookalikes(), gradings or {})
    findings += no_retina(samples, row_of, traits)
    if plan and not data.reads_masks:
        findings += small_classes(samples, np.concatenate([fold.test for fold in plan.folds]))
    return Audit(findings, strengths)
