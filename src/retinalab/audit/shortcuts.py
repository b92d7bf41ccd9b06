"""Detection of shortcuts: cues such as image size or file format that predict the label.

An extra-trees classifier is fitted to each cue alone, and scored by cross-validation grouped by patient.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesClassifier

from retinalab.audit.finding import Finding, shown
from retinalab.data.sample_table import SampleTable
from retinalab.stratify import assign_parts, random_ranks
from retinalab.targets.class_metrics import point_scores

FALSE_ALARMS = 0.002  # Bonferroni-corrected over cues and classes; dependent folds raise the true rate a few times
LEAST_AUROC = 0.65  # large datasets make weaker cues significant, but those barely inflate a score
ADVICE = "A model may learn that instead of the disease; test it on another clinic's images."
_FOLDS, _TREES, _MOST_PER_CLASS, _SHOWN = 5, 16, 2000, 6


@dataclass(frozen=True)
class Cue:
    """An image property that should be unrelated to the disease, such as the file format."""

    name: str
    values: np.ndarray  # (samples, features)
    describe: Callable[[int], str]  # a sample's value in words


@dataclass(frozen=True)
class Strength:
    """The AUROC of one cue, for the class that it predicts best."""

    cue: str
    auroc: float
    label: str | None = None  # None where the cue is the same in all images
    threshold: float | None = None  # the lowest AUROC that counts as a shortcut; None if the AUROC does not decide
    shortcut: bool = False
    doubtful: bool = False  # there are too few patients to distinguish it from chance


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
    alarms = FALSE_ALARMS / (len(all_cues) * len(judged))
    thresholds = {k: max(_by_chance(patients, labels == k, alarms), LEAST_AUROC) for k in judged}
    folds = assign_parts(random_ranks(patients, "audit"), labels, [1.0] * _FOLDS)
    for cue in all_cues:
        if ((values := cue.values[rows]) == values[0]).all():
            yield Strength(cue.name, 0.5), None
            continue
        probabilities = _out_of_fold(values, labels, folds)
        scores = point_scores(labels, probabilities)
        auroc = {k: scores[f"class/{k}/auroc"] for k in judged}
        best = max(judged, key=lambda k: auroc[k] - thresholds[k])
        name, found = samples.scheme.classes[present[best]], auroc[best] >= thresholds[best]
        text = f"Shortcut: {cue.name} alone tells {name} from the rest with AUROC {auroc[best]:.2f}. {ADVICE}"
        typical = _most_typical(probabilities[:, best], labels == best)
        images = shown(samples, rows[typical], labels[typical] == best, map(cue.describe, rows[typical]))
        finding = Finding(f"Shortcut: {cue.name}", text, images, ids=())
        doubtful = not found and (auroc[best] >= LEAST_AUROC or thresholds[best] > 1)
        yield Strength(cue.name, auroc[best], name, thresholds[best], found, doubtful), finding if found else None


def _capped(samples: SampleTable) -> np.ndarray:
    rows = np.argsort(random_ranks(samples.table.id, "audit"))
    return rows[pd.Series(rows).groupby(samples.labels[rows]).cumcount() < _MOST_PER_CLASS]


def _by_chance(patients: np.ndarray, in_class: np.ndarray, alarms: float) -> float:
    """Return the critical AUROC at significance level `alarms`, from the Mann-Whitney variance under the null."""
    # A patient's images are not independent, so use Kish's effective sample size over patients.
    ours, others = (side.sum() ** 2 / np.square(np.bincount(patients[side])).sum() for side in (in_class, ~in_class))
    return float(0.5 + norm.isf(alarms) * np.sqrt((ours + others + 1) / (12 * ours * others)))


def _out_of_fold(values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    probabilities = np.zeros((len(labels), labels.max() + 1))
    leaf = max(round(len(labels) ** 0.5 / 4), 1)
    # Without balanced weights, the folds' different class priors would bias the pooled AUROC.
    forest = ExtraTreesClassifier(
        _TREES, min_samples_leaf=leaf, max_features=None, class_weight="balanced", random_state=0
    )
    for held_out in folds == np.unique(folds)[:, None]:
        forest.fit(values[~held_out], labels[~held_out])
        probabilities[np.ix_(held_out, forest.classes_)] = forest.predict_proba(values[held_out])
    return probabilities


def _most_typical(evidence: np.ndarray, in_class: np.ndarray) -> np.ndarray:
    """Return the indices of the highest-scoring samples in the class, then of the lowest-scoring ones outside it."""
    order = np.argsort(-evidence, kind="stable")
    return np.concatenate([order[in_class[order]][:_SHOWN], order[~in_class[order]][::-1][:_SHOWN]])
