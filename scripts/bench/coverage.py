"""How often the 95% intervals hold the truth, and how often equal models are told apart, in seeded simulations.

    python scripts/bench/coverage.py [coverage] [width] [differences] [grades] [--draws 1000]

It prints the tables of docs/statistics.md. True values come from scikit-learn on a million images.
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax
from sklearn import metrics as sk

from retinalab.evaluation.calibration import calibration
from retinalab.evaluation.gaps import Group, find_gaps
from retinalab.evaluation.intervals import SIGNIFICANT, difference
from retinalab.evaluation.jackknife import jackknife, patients_of, values_and_intervals
from retinalab.targets.base import overall
from retinalab.targets.kinds import target_of

POSITIVES = (5, 10, 20, 50, 100)
AUROCS = (0.7, 0.85, 0.97)
NEGATIVES_EACH = 3  # negative patients for each positive one
BETWEEN_EYES = 0.7  # the correlation of a patient's two scores, within a class
BETWEEN_MODELS = 0.6
NAMES = {
    "auroc": "AUROC",
    "recall": "Sensitivity",
    "specificity": "Specificity",
    "precision": "PPV",
    "npv": "NPV",
    "aupr": "AUPR",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "f1_macro": "F1, macro",
    "f1_weighted": "F1, weighted",
    "kappa": "Kappa",
    "qwk": "Kappa, quadratic",
    "mcc": "MCC",
    "brier": "Brier score",
    "lr_positive": "Positive likelihood ratio",
    "lr_negative": "Negative likelihood ratio",
    "slope": "Calibration slope",
    "intercept": "Calibration intercept",
}


@dataclass(frozen=True)
class Study:
    """A test set with normal scores, whose mean rises by the same step with each class. Both eyes share a label.

    Attributes:
        positives: The number of patients in each class but the first.
        auroc: That of one class against the one before it.
    """

    positives: int
    auroc: float
    eyes: int = 1
    folds: int = 1
    classes: int = 2

    @property
    def sizes(self) -> np.ndarray:
        return self.positives * np.array([NEGATIVES_EACH] + [1] * (self.classes - 1))

    def random(self) -> np.random.Generator:
        return np.random.default_rng([round(100 * value) for value in astuple(self)])

    def noise(self, random: np.random.Generator) -> np.ndarray:
        shared, own = (random.normal(size=(self.sizes.sum(), columns)) for columns in (1, self.eyes))
        return (math.sqrt(BETWEEN_EYES) * shared + math.sqrt(1 - BETWEEN_EYES) * own).ravel()

    def table(self, noise: np.ndarray) -> pd.DataFrame:
        """Return predictions with calibrated probabilities. Each class is cut halfway to the next, as Youden would."""
        labels = np.arange(self.classes).repeat(self.sizes * self.eyes)
        means, patients = (
            math.sqrt(2) * ndtri(self.auroc) * np.arange(self.classes),
            np.arange(len(labels)) // self.eyes,
        )
        likelihoods = -np.square((means[labels] + noise)[:, None] - means) / 2
        names = np.array(list("abcde"))
        columns = {"id": np.arange(len(labels)), "patient": patients, "repeat": 0, "fold": patients % self.folds}
        columns |= {"label": names[labels], "prediction": names[likelihoods.argmax(axis=1)]}
        probabilities = softmax(likelihoods + np.log(self.sizes), axis=1)
        return pd.DataFrame(columns | {f"p_{name}": p for name, p in zip(names, probabilities.T, strict=False)})

    def draws(self, count: int) -> Iterator[pd.DataFrame]:
        random = self.random()
        return (self.table(self.noise(random)) for _ in range(count))


@cache
def truth(auroc: float, classes: int) -> dict[str, float]:
    """Return the scores of a population."""
    study = Study(1_000_000 // (NEGATIVES_EACH + classes - 1), auroc, classes=classes)
    table = study.table(np.concatenate([ndtri((np.arange(size) + 0.5) / size) for size in study.sizes]))
    labels, called = (pd.Categorical(table[name]).codes for name in ("label", "prediction"))
    probabilities, mean = table.filter(regex="^p_").to_numpy(), "binary" if classes == 2 else "macro"
    ranked = (labels, probabilities[:, 1]) if classes == 2 else (np.eye(classes)[labels], probabilities)
    cleared = [sk.recall_score(labels != each, called != each) for each in range(classes == 2, classes)]
    scores = {
        "auroc": sk.roc_auc_score(*ranked),
        "aupr": sk.average_precision_score(*ranked),
        "recall": sk.recall_score(labels, called, average=mean),
        "specificity": np.mean(cleared),
        "precision": sk.precision_score(labels, called, average=mean),
        "accuracy": sk.accuracy_score(labels, called),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, called),
        "f1": sk.f1_score(labels, called, average=mean),
        "f1_macro": sk.f1_score(labels, called, average="macro"),
        "f1_weighted": sk.f1_score(labels, called, average="weighted"),
        "kappa": sk.cohen_kappa_score(labels, called),
        "qwk": sk.cohen_kappa_score(labels, called, weights="quadratic"),
        "mcc": sk.matthews_corrcoef(labels, called),
        "brier": sk.brier_score_loss(labels, probabilities),
    }
    if classes == 2:
        scores |= dict(zip(("lr_positive", "lr_negative"), sk.class_likelihood_ratios(labels, called), strict=True))
        scores |= {"npv": sk.precision_score(labels, called, pos_label=0), "slope": 1, "intercept": 0}
    return scores


def intervals_of(table: pd.DataFrame) -> dict[str, list[float] | None]:
    intervals = values_and_intervals(overall(jackknife(table, target_of(table))))[1]
    return intervals if "p_c" in table else intervals | calibration(table)["b"]["ci95"]


def coverage_of(study: Study, draws: int) -> pd.Series:
    """Return, for each score, the fraction of its intervals that hold the truth. An undefined score has none."""
    true = truth(study.auroc, study.classes)
    held = [
        {name: found[name][0] <= value <= found[name][1] for name, value in true.items() if found[name]}
        for found in map(intervals_of, study.draws(draws))
    ]
    return pd.DataFrame(held, dtype=float).mean()


def bootstrap_widths(table: pd.DataFrame, random: np.random.Generator, resamples: int = 1000) -> dict[str, float]:
    """Return the widths of the percentile bootstrap over patients, for two classes and untied scores."""
    table = table.sort_values("p_b", ascending=False)
    count, ill, called = table.patient.nunique(), (table.label == "b").to_numpy(), (table.prediction == "b").to_numpy()
    weights = random.multinomial(count, np.full(count, 1 / count), resamples)[:, table.patient].astype(float)
    tp, fp, fn, tn = (weights @ rows for rows in (ill & called, ~ill & called, ill & ~called, ~ill & ~called))
    total, found, mistaken = tp + fp + fn + tn, (weights * ill).cumsum(axis=1), (weights * ~ill).cumsum(axis=1)
    f1, f1_other = 2 * tp / (2 * tp + fp + fn), 2 * tn / (2 * tn + fp + fn)
    scores = {
        "auroc": (weights * found)[:, ~ill].sum(axis=1) / (tp + fn) / (tn + fp),
        "aupr": (weights * found / np.maximum(found + mistaken, 1))[:, ill].sum(axis=1) / (tp + fn),
        "recall": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "precision": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "accuracy": (tp + tn) / total,
        "balanced_accuracy": (tp / (tp + fn) + tn / (tn + fp)) / 2,
        "f1": f1,
        "f1_macro": (f1 + f1_other) / 2,
        "f1_weighted": (f1 * (tp + fn) + f1_other * (tn + fp)) / total,
        "kappa": 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
        "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (fp + tn) * (tp + fn) * (fn + tn)),
        "brier": weights @ np.square(table.p_b.to_numpy() - ill) / total,
    }
    return {name: np.ptp(np.percentile(values, [2.5, 97.5])) for name, values in scores.items()}


def widths_of(study: Study, draws: int) -> pd.Series:
    """Return each score's mean width, as a multiple of the bootstrap's."""
    tables, random = list(study.draws(draws)), study.random()
    theirs = pd.DataFrame([bootstrap_widths(table, random) for table in tables]).mean()
    ours = pd.DataFrame([{name: np.ptp(found[name]) for name in theirs.index} for found in map(intervals_of, tables)])
    return ours.mean() / theirs


def told_apart(study: Study, draws: int, other_auroc: float | None = None) -> float:
    """Return how often the test of `compare` finds a difference in AUROC between two models with correlated errors."""
    random, found = study.random(), 0
    for _ in range(draws):
        first = study.noise(random)
        second = BETWEEN_MODELS * first + math.sqrt(1 - BETWEEN_MODELS**2) * study.noise(random)
        tables = study.table(first), replace(study, auroc=other_auroc or study.auroc).table(second)
        found += difference(*(jackknife(table, target_of(table))["auroc"] for table in tables)).p < SIGNIFICANT
    return found / draws


def gaps_found(study: Study, draws: int, groups: int = 3) -> float:
    """Return how often any gap is called real among equal groups, each of the study's size."""
    tables, found = study.draws(draws * groups), 0
    for _ in range(draws):
        parts = [next(tables) for _ in range(groups)]
        parts = [part.assign(patient=part.patient * groups + place) for place, part in enumerate(parts)]
        target = target_of(parts[0])
        members = [Group(str(n), patients_of(part), jackknife(part, target)) for n, part in enumerate(parts)]
        found += any(gap["beyond_chance"] for gap in find_gaps([("", members)], target.gap_metrics)[0])
    return found / draws


def studies(positives: int, classes: int = 2, folds: tuple[int, ...] = (1, 5)) -> list[Study]:
    return [Study(positives, *each, classes) for each in itertools.product(AUROCS, (1, 2), folds)]


def print_table(corner: str, columns: dict[str, dict[str, str]]) -> None:
    table = pd.DataFrame(columns)
    print(f"\n| {corner} | {' | '.join(table)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(row)} |", flush=True)


def least_coverage(scenarios: list[Study], draws: int) -> dict[str, str]:
    found = pd.DataFrame([coverage_of(study, draws) for study in scenarios]) * 100
    return {name: f"{found[key].min():.1f} ({found[key].mean():.1f})" for key, name in NAMES.items() if key in found}


def coverage(draws: int) -> None:
    print_table("Positive patients", {str(count): least_coverage(studies(count), draws) for count in POSITIVES})


def grades(draws: int) -> None:
    columns = {str(count): least_coverage(studies(count, 4, (5,)), draws) for count in (5, 20, 100)}
    print_table("Patients of each grade", columns)


def width(draws: int) -> None:
    columns = {}
    for auroc in AUROCS:
        found = pd.DataFrame(
            [widths_of(each, max(draws // 20, 1)) for each in studies(300) if each.auroc == auroc]
        ).max()
        columns[f"AUROC {auroc}"] = {name: f"{found[key]:.2f}" for key, name in NAMES.items() if key in found}
    print_table("Width at 300 positive patients", columns)


def differences(draws: int) -> None:
    def most(rate: Callable[[Study, int], float], scenarios: list[Study]) -> str:
        return f"{100 * max(rate(study, draws) for study in scenarios):.1f}"

    columns = {
        str(count): {
            "`compare`, equal models": most(told_apart, studies(count, folds=(1,))),
            "`compare`, AUROC 0.85 and 0.75": f"{100 * told_apart(Study(count, 0.85, 2), draws, 0.75):.1f}",
            "A gap among three equal subgroups": most(gaps_found, [Study(count, auroc, 2) for auroc in AUROCS]),
        }
        for count in POSITIVES
    }
    print_table("Positive patients", columns)


def main() -> None:
    parts = {part.__name__: part for part in (coverage, grades, width, differences)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)}")
    parser.add_argument("--draws", type=int, default=1000, help="test sets for each scenario (1000)")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.draws)


if __name__ == "__main__":
    main()
