"""Classification scores, each with its jackknife over patients. Whatever is undefined is NaN."""

from dataclasses import replace

import numpy as np

from retinalab.targets.estimate import Estimate, effective_patients, leave_each_out, mean_over_classes, ratio
from retinalab.targets.ranking import Ranking

PER_CLASS = ("precision", "recall", "specificity", "f1", "auroc", "aupr")


def class_estimates(
    labels: np.ndarray,
    called: np.ndarray,
    probabilities: np.ndarray,
    folds: np.ndarray,
    patients: np.ndarray,
    count: int,
    ordered: bool = True,
) -> dict[str, Estimate]:
    """Return every score. Those of one class against the rest are named `class/<index>/<score>`.

    Args:
        labels, called: The true and the predicted class indices, (samples,).
        probabilities: (samples, classes).
        folds, patients: Each sample's fold and patient, as integers from 0.
        count: The number of patients.
        ordered: Whether the classes are grades, which quadratic kappa needs.
    """
    classes = probabilities.shape[1]

    def tally(indices: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:  # (classes, patients)
        return np.bincount(indices * count + patients, weights, classes * count).reshape(classes, count).astype(float)

    true, said, hits = tally(labels), tally(called), tally(labels, labels == called)
    images = true.sum(axis=0)
    each = []
    for index in range(classes):
        ranking = Ranking(probabilities[:, index], labels == index, folds, patients, count)
        tp, fn, fp = hits[index], true[index] - hits[index], said[index] - hits[index]
        each.append(binary_estimates(tp, fn, fp, images - tp - fn - fp, ranking))
    by_name = {name: [scores[name] for scores in each] for name in PER_CLASS}
    balanced = mean_over_classes(by_name["recall"])
    scores = {"accuracy": proportion(hits.sum(axis=0), images), "balanced_accuracy": balanced}
    if classes == 2:
        scores |= each[1] | {"npv": each[0]["precision"]}
    else:
        occurs = (true + said).any(axis=1)
        scores |= {name: _macro(name, estimates, occurs) for name, estimates in by_name.items()}
    scores["f1_macro"] = mean_over_classes(by_name["f1"])
    disagreement = np.bincount(patients, np.square(labels - called), count)
    for name, values in _of_whole_matrix(*map(leave_each_out, (true.T, said.T, hits.T, disagreement))).items():
        like, least = (scores["accuracy"], 0.0) if name == "f1_weighted" else (balanced, -1.0)
        scores[name] = Estimate.of(values, like.patients, limits=(least, 1.0))
    if not ordered and classes > 2:
        scores["qwk"] = replace(scores["qwk"], value=np.nan)
    most = 1 if classes == 2 else 2  # Brier's own sum over two classes counts each error twice
    errors = np.square(probabilities - np.eye(classes)[labels]).sum(axis=1) * most / 2
    brier = proportion(np.bincount(patients, errors, count), images)
    scores["brier"] = replace(brier, images=np.inf, limits=(0.0, most))
    return scores | {f"class/{i}/{name}": each[i][name] for i in range(classes) for name in PER_CLASS}


def binary_estimates(
    tp: np.ndarray, fn: np.ndarray, fp: np.ndarray, tn: np.ndarray, ranking: Ranking
) -> dict[str, Estimate]:
    """Return the `PER_CLASS` scores of one class or label, from each patient's counts and the samples' ranking."""
    return {
        "precision": proportion(tp, tp + fp),
        "recall": proportion(tp, tp + fn),
        "specificity": proportion(tn, tn + fp),
        "f1": replace(proportion(2 * tp, 2 * tp + fp + fn), images=np.inf),
        "auroc": ranking.auroc(),
        "aupr": ranking.average_precision(),
    }


def point_scores(labels: np.ndarray, probabilities: np.ndarray, ordered: bool = True) -> dict[str, float]:
    """Return one model's scores, from class indices and (samples, classes). It predicts the likeliest class."""
    same = np.zeros(len(labels), np.int64)
    estimates = class_estimates(labels, probabilities.argmax(axis=1), probabilities, same, same, 1, ordered)
    return {name: estimate.value for name, estimate in estimates.items()}


def proportion(counted: np.ndarray, among: np.ndarray) -> Estimate:
    """Return a proportion of images, from each patient's numerator and denominator."""
    values = ratio(leave_each_out(counted), leave_each_out(among))
    return Estimate.of(values, effective_patients(among), images=float(among.sum()))


def _macro(name: str, estimates: list[Estimate], occurs: np.ndarray) -> Estimate:
    """Average as scikit-learn does: over the classes that are true or predicted, with 0 for an undefined rate."""
    if name in ("precision", "recall"):
        estimates = [replace(each, value=0.0) if np.isnan(each.value) else each for each in estimates]
    return mean_over_classes(estimates, occurs)


def _of_whole_matrix(
    true: np.ndarray, said: np.ndarray, hits: np.ndarray, squared_steps: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the scores that take in a whole confusion matrix, from its sums by class, each (matrices, classes)."""
    total, right = true.sum(axis=1), hits.sum(axis=1)
    by_chance = (true * said).sum(axis=1)
    grades = np.arange(true.shape[1])
    steps_by_chance = (true @ np.square(np.subtract.outer(grades, grades)) * said).sum(axis=1)
    spread = (total**2 - np.square(true).sum(axis=1)) * (total**2 - np.square(said).sum(axis=1))
    return {
        "f1_weighted": ratio((2 * hits * true / np.maximum(true + said, 1)).sum(axis=1), total),
        "kappa": ratio(right * total - by_chance, total**2 - by_chance),
        "qwk": 1 - ratio(total * squared_steps, steps_by_chance),
        "mcc": ratio(right * total - by_chance, np.sqrt(spread)),
    }
