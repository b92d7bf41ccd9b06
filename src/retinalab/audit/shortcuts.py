"""Detection of shortcuts: cues such as image size or file format that predict the label.

A small model is fitted to each cue alone, and scored by cross-validation grouped by patient.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

from retinalab.audit.cue_models import extra_trees
from retinalab.audit.finding import Finding, shown
from retinalab.data.sample_table import SampleTable
from retinalab.stratify import assign_parts, random_ranks

FALSE_ALARMS = 0.002  # Bonferroni-corrected over cues and classes; dependent folds raise the true rate a few times
LEAST_AUROC = 0.65  # large datasets make weaker cues significant, but those barely inflate a score
ADVICE = "A model may learn that instead of the disease; test it on another clinic's images."
_FOLDS, _MOST_PER_CLASS, _SHOWN = 5, 2000, 6

# A property of the file; where, when or how it was taken; a fact about the patient; or a column that may be either.
CueKind = Literal["image", "acquisition", "clinical", "column"]
_SPURIOUS = ("image", "acquisition")


@dataclass(frozen=True)
class Cue:
    """Something other than the retina that may predict the label, such as the file format or the site."""

    name: str
    values: np.ndarray  # (samples, features)
    describe: Callable[[int], str]  # a sample's value in words
    kind: CueKind = "image"
    model: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] = extra_trees
    advice: str = ADVICE


@dataclass(frozen=True)
class Strength:
    """The AUROC of one cue, for the class that it predicts best."""

    cue: str
    auroc: float
    label: str | None = None  # None where the cue is the same in all images
    threshold: float | None = None  # the lowest AUROC that counts as a shortcut; None if the AUROC does not decide
    shortcut: bool = False
    doubtful: bool = False  # there are too few patients to distinguish it from chance
    kind: CueKind = "image"
    predicts: bool = False  # it reached the threshold, which a clinical cue may do without being a shortcut


def cues(image_stats: np.ndarray, modality: str) -> list[Cue]:
    """Return the size, format, border and colour cues of `IMAGE_STATS` records, with any `modality` in their names."""
    size, border, colour, quality = (
        image_stats["size"],
        image_stats["border"],
        image_stats["colour"],
        image_stats["quality"],
    )
    formats = image_stats["format"].astype(str)
    found = [
        Cue("image size", np.column_stack([size, size[:, 0] / size[:, 1]]), lambda i: "{:g} x {:g}".format(*size[i])),
        Cue(
            "file format",
            np.column_stack([np.unique(formats, return_inverse=True)[1], quality]),
            lambda i: formats[i] + (f", quality {quality[i]:g}" if quality[i] else ""),
        ),
        Cue("the border", border, lambda i: "{:.0%} border, brightness {:.0f}".format(*border[i])),
        Cue(
            "overall colour",
            np.column_stack([colour, colour / np.maximum(colour.sum(axis=1, keepdims=True), 1)]),
            lambda i: "RGB {:.0f}, {:.0f}, {:.0f}".format(*colour[i]),
        ),
    ]
    return [replace(cue, name=f"{cue.name} of the {modality}") for cue in found] if modality else found


def shortcuts(samples: SampleTable, all_cues: list[Cue]) -> Iterator[tuple[Strength, Finding | None]]:
    """Yield each cue's cross-validated AUROC, with a finding if the cue is a shortcut."""
    rows = _capped(samples)
    present, labels = np.unique(samples.labels[rows], return_inverse=True)
    patients = samples.patients[rows]
    if len(present) < 2 or len(set(patients)) < _FOLDS:
        return
    judged = range(len(present) == 2, len(present))  # of two classes, each is the other's complement
    errors = {k: _null_error(patients, labels == k) for k in judged}
    tests = Counter(cue.kind for cue in all_cues)  # by kind, so that many clinical columns cannot hide the site
    folds = assign_parts(random_ranks(patients, "audit"), labels, [1.0] * _FOLDS)
    for cue in all_cues:
        if ((values := cue.values[rows]) == values[0]).all():
            yield Strength(cue.name, 0.5, kind=cue.kind), None
            continue
        critical = norm.isf(FALSE_ALARMS / (tests[cue.kind] * len(judged)))
        thresholds = {k: max(float(0.5 + critical * errors[k]), LEAST_AUROC) for k in judged}
        probabilities = cue.model(values, labels, folds)
        aurocs = _aurocs(probabilities, labels)
        best = max(judged, key=lambda k: aurocs[k] - thresholds[k])
        name, auroc, threshold = samples.scheme.classes[present[best]], float(aurocs[best]), thresholds[best]
        predicts, finding = auroc >= threshold, None
        if predicts and cue.kind in _SPURIOUS:
            text = f"Shortcut: {cue.name} alone tells {name} from the rest with AUROC {auroc:.2f}. {cue.advice}"
            typical = _most_typical(probabilities[:, best], labels == best)
            images = shown(samples, rows[typical], labels[typical] == best, map(cue.describe, rows[typical]))
            finding = Finding(f"Shortcut: {cue.name}", text, images, ids=())
        doubtful = not predicts and (auroc >= LEAST_AUROC or threshold > 1)
        yield Strength(cue.name, auroc, name, threshold, bool(finding), doubtful, cue.kind, predicts), finding


def _capped(samples: SampleTable) -> np.ndarray:
    rows = np.argsort(random_ranks(samples.table.id, "audit"))
    return rows[pd.Series(rows).groupby(samples.labels[rows]).cumcount() < _MOST_PER_CLASS]


def _null_error(patients: np.ndarray, in_class: np.ndarray) -> float:
    """Return the standard error of an AUROC at chance, from the Mann-Whitney variance."""
    # A patient's images are not independent, so use Kish's effective sample size over patients.
    ours, others = (side.sum() ** 2 / np.square(np.bincount(patients[side])).sum() for side in (in_class, ~in_class))
    return float(np.sqrt((ours + others + 1) / (12 * ours * others)))


def _aurocs(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each class's one-vs-rest AUROC, from its rank sum."""
    ranks, counts = rankdata(probabilities, axis=0)[np.arange(len(labels)), labels], np.bincount(labels)
    return (np.bincount(labels, ranks) / counts - (counts + 1) / 2) / (len(labels) - counts)


def _most_typical(evidence: np.ndarray, in_class: np.ndarray) -> np.ndarray:
    """Return the indices of the highest-scoring samples in the class, then of the lowest-scoring ones outside it."""
    order = np.argsort(-evidence, kind="stable")
    return np.concatenate([order[in_class[order]][:_SHOWN], order[~in_class[order]][::-1][:_SHOWN]])
