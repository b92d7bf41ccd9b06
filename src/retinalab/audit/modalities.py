"""A check of whether a missing modality predicts the label.

The affected eyes may be too few to change the AUROC much, so Fisher's exact test decides.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import fisher_exact

from retinalab.audit.finding import Finding, shown
from retinalab.audit.shortcuts import ADVICE, Strength
from retinalab.data.sample_table import SampleTable

FALSE_ALARMS = 0.01


def missing_modalities(samples: SampleTable) -> Iterator[tuple[Strength, Finding | None]]:
    """Yield how well the lack of each kind of image predicts the label, with a finding where that is significant."""
    labels, patients = samples.labels, samples.patients
    present = np.unique(labels)
    for role in reversed(samples.info.geometry.used_roles):
        cue, lacks = f"a missing {role.abbreviation} image", samples.table[role.name].to_numpy() == ""
        if lacks.all() or not lacks.any() or len(present) < 2:
            yield Strength(cue, 0.5), None
            continue
        # Eyes are not independent, so count one per patient, preferring one that lacks the modality.
        order = np.argsort(~lacks, kind="stable")
        once = order[np.unique(patients[order], return_index=True)[1]]
        excess = {k: lacks[labels == k].mean() - lacks[labels != k].mean() for k in present}
        judged = [max(excess, key=excess.__getitem__)] if len(present) == 2 else present
        chance, best = min((fisher_exact(_counts(labels[once] == k, lacks[once])).pvalue, k) for k in judged)
        name, auroc = samples.scheme.classes[best], float(0.5 + abs(excess[best]) / 2)
        found = bool(chance * len(judged) < FALSE_ALARMS)
        others, ours = _counts(labels == best, lacks)
        text = (
            f"Shortcut: {cue} alone tells {name} from the rest with AUROC {auroc:.2f}: {ours[1]} of its {ours.sum()} "
            f"eyes lack one, and {others[1]} of the {others.sum()} others. {ADVICE}"
        )
        finding = Finding(f"Shortcut: {cue}", text, shown(samples, np.flatnonzero(lacks), labels[lacks]), ids=())
        yield Strength(cue, auroc, name, shortcut=found, predicts=found), finding if found else None


def _counts(in_class: np.ndarray, lacks: np.ndarray) -> np.ndarray:
    return np.bincount(2 * in_class + lacks, minlength=4).reshape(2, 2)
