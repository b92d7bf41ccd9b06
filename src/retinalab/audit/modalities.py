"""A check of whether a missing modality predicts the label.

The affected eyes may be too few to change the AUROC much, so Fisher's exact test decides.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import fisher_exact

from retinalab.audit.finding import Finding, Severity, shown
from retinalab.audit.labels import Contrast, labels_of
from retinalab.audit.shortcuts import Strength
from retinalab.data.sample_table import SampleTable

FALSE_ALARMS = 0.01
_ADVICE = (
    "A model may learn that instead of the disease; compare it with one that sees only the kind of image that every "
    "eye has (data.widefield.modalities)."
)


def missing_modalities(samples: SampleTable) -> Iterator[tuple[Strength, Finding | None]]:
    """Yield how well the lack of each kind of image predicts the label, with a finding where that is significant."""
    for role in reversed(samples.info.geometry.used_roles):
        cue, lacks = f"a missing {role.abbreviation} image", samples.table[role.name].to_numpy() == ""
        tests = [test for each in labels_of(samples).contrasts for test in _tests(each, lacks, samples.patients)]
        if not tests:
            yield Strength(cue, 0.5), None
            continue
        chance, name, (others, ours), contrast = min(tests, key=lambda test: test[0])
        auroc = float(0.5 + abs(ours[1] / ours.sum() - others[1] / others.sum()) / 2)
        found = bool(chance * len(tests) < FALSE_ALARMS)
        text = (
            f"Shortcut: {cue} alone tells {name} from the rest with AUROC {auroc:.2f}: {ours[1]} of its {ours.sum()} "
            f"eyes lack one, and {others[1]} of the {others.sum()} others."
        )
        images = shown(samples, np.flatnonzero(lacks), contrast.labels[lacks])
        finding = Finding(f"Shortcut: {cue}", text, _ADVICE, Severity.MISLEADS, images, ids=())
        yield Strength(cue, auroc, name, shortcut=found, predicts=found), finding if found else None


def _tests(
    contrast: Contrast, lacks: np.ndarray, patients: np.ndarray
) -> Iterator[tuple[float, str, np.ndarray, Contrast]]:
    """Yield for each class that is judged its p-value, its name, its table of counts and the contrast."""
    labels, lacks, patients = (each[contrast.labels >= 0] for each in (contrast.labels, lacks, patients))
    if lacks.all() or not lacks.any() or len(present := np.unique(labels)) < 2:
        return
    # Eyes are not independent, so count one per patient, preferring one that lacks the modality.
    order = np.argsort(~lacks, kind="stable")
    once = order[np.unique(patients[order], return_index=True)[1]]
    for k in [max(present, key=lambda k: lacks[labels == k].mean())] if len(present) == 2 else present:
        chance = fisher_exact(_counts(labels[once] == k, lacks[once])).pvalue
        yield chance, contrast.names[k], _counts(labels == k, lacks), contrast


def _counts(in_class: np.ndarray, lacks: np.ndarray) -> np.ndarray:
    return np.bincount(2 * in_class + lacks, minlength=4).reshape(2, 2)
