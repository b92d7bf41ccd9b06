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
from retinalab.audit.finding import Finding, Severity, shown
from retinalab.audit.labels import Contrast, labels_of
from retinalab.data.sample_table import SampleTable
from retinalab.errors import listing
from retinalab.stratify import assign_parts, random_ranks

FALSE_ALARMS = 0.002  # Bonferroni-corrected over cues and classes; dependent folds raise the true rate a few times
LEAST_AUROC = 0.65  # large datasets make weaker cues significant, but those barely inflate a score
ADVICE = "A model may learn that instead of the disease; test it on another clinic's images."
_COLOUR_ADVICE = (
    "Unless the disease changes the colour, as a cataract does, that comes from the camera. Test the model on another "
    "clinic's images, and for fundus photographs compare with transforms.even_light=true."
)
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
            advice=_COLOUR_ADVICE,
        ),
    ]
    return [replace(cue, name=f"{cue.name} of the {modality}") for cue in found] if modality else found


def shortcuts(samples: SampleTable, all_cues: list[Cue]) -> Iterator[tuple[Strength, Finding | None]]:
    """Yield each cue's cross-validated AUROC for the class that it predicts best, with a finding for a shortcut."""
    order = np.argsort(random_ranks(samples.table.id, "audit"))
    trials = [trial for each in labels_of(samples).contrasts if (trial := _Trial.of(each, order, samples.patients))]
    if not trials:
        return
    tests = Counter(cue.kind for cue in all_cues)  # by kind, so that many clinical columns cannot hide the site
    classes = sum(len(trial.errors) for trial in trials)
    for cue in all_cues:
        critical = norm.isf(FALSE_ALARMS / (tests[cue.kind] * classes))
        results = [result for trial in trials if (result := trial.best(cue, critical))]
        if not results:
            yield Strength(cue.name, 0.5, kind=cue.kind), None
            continue
        # A rare label has a high threshold, so among those that pass, the AUROC decides.
        best, *others = sorted(results, key=lambda r: r.auroc - (0 if r.predicts else r.threshold + 1), reverse=True)
        finding = _finding(samples, cue, best, others) if best.predicts and cue.kind in _SPURIOUS else None
        doubtful = not best.predicts and (best.auroc >= LEAST_AUROC or best.threshold > 1)
        verdict = bool(finding), doubtful, cue.kind, best.predicts
        yield Strength(cue.name, best.auroc, best.name, best.threshold, *verdict), finding


@dataclass(frozen=True)
class _Result:
    """How well a cue tells one class from the rest, with the rows on either side that it is surest of."""

    name: str
    auroc: float
    threshold: float
    typical: np.ndarray
    in_class: np.ndarray

    @property
    def predicts(self) -> bool:
        return self.auroc >= self.threshold


@dataclass(frozen=True)
class _Trial:
    """The rows and folds on which cues are tried for one contrast, and each judged class's standard error."""

    names: list[str]
    rows: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    errors: dict[int, float]

    @classmethod
    def of(cls, contrast: Contrast, order: np.ndarray, patients: np.ndarray) -> _Trial | None:
        """Return the trial on the first rows of each class in `order`, or None if there is too little to try."""
        rows = order[contrast.labels[order] >= 0]
        rows = rows[pd.Series(rows).groupby(contrast.labels[rows]).cumcount() < _MOST_PER_CLASS]
        present, labels = np.unique(contrast.labels[rows], return_inverse=True)
        if len(present) < 2 or len(set(patients[rows])) < _FOLDS:
            return None
        judged = range(len(present) == 2, len(present))  # of two classes, each is the other's complement
        errors = {k: _null_error(patients[rows], labels == k) for k in judged}
        folds = assign_parts(random_ranks(patients[rows], "audit"), labels, [1.0] * _FOLDS)
        return cls([contrast.names[k] for k in present], rows, labels, folds, errors)

    def best(self, cue: Cue, critical: float) -> _Result | None:
        """Return the result of the class that is furthest above its threshold, or None if the cue does not vary."""
        if ((values := cue.values[self.rows]) == values[0]).all():
            return None
        thresholds = {k: max(float(0.5 + critical * error), LEAST_AUROC) for k, error in self.errors.items()}
        probabilities = cue.model(values, self.labels, self.folds)
        aurocs = _aurocs(probabilities, self.labels)
        k = max(thresholds, key=lambda k: aurocs[k] - thresholds[k])
        typical = _most_typical(probabilities[:, k], self.labels == k)
        return _Result(self.names[k], float(aurocs[k]), thresholds[k], self.rows[typical], self.labels[typical] == k)


def _finding(samples: SampleTable, cue: Cue, best: _Result, others: list[_Result]) -> Finding:
    text = f"Shortcut: {cue.name} alone tells {best.name} from the rest with AUROC {best.auroc:.2f}."
    if also := [f"{other.name} ({other.auroc:.2f})" for other in others if other.predicts]:
        text += f" It also tells {listing(also)}."
    images = shown(samples, best.typical, best.in_class, map(cue.describe, best.typical))
    return Finding(f"Shortcut: {cue.name}", text, cue.advice, Severity.MISLEADS, images, ids=())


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
