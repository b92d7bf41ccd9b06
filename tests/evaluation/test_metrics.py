import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from retinalab.evaluation.summary import summarise as summarise_target
from retinalab.files import plain
from retinalab.targets import pixel_metrics as pixels
from retinalab.targets.class_metrics import point_scores
from retinalab.targets.classes import Classes
from retinalab.targets.kinds import target_of
from retinalab.targets.label_scheme import LabelScheme, presence
from retinalab.targets.masks import Masks


def guesses(seed, count, classes):
    """Every class occurs, and scores tie."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % classes)
    votes = random.integers(1, 6, (count, classes)) + 2 * np.eye(classes)[labels]
    return labels, votes / votes.sum(axis=1, keepdims=True)


def table_of(labels, probabilities, patients=None):
    ids, classes = np.arange(len(labels)).astype(str), list("abcdef"[: probabilities.shape[1]])
    patients = ids if patients is None else patients.astype(str)
    samples = pd.DataFrame({"id": ids, "repeat": 0, "fold": 0, "patient": patients, "label": np.take(classes, labels)})
    return Classes(LabelScheme.of("", *classes)).prediction_table(samples, probabilities)


def summarise(table, ordered):
    return summarise_target(table, target_of(table, ordered))


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(12, 80), st.integers(2, 6))
def test_scores_agree_with_scikit_learn(seed, count, classes):
    labels, probabilities = guesses(seed, count, classes)
    ours = point_scores(labels, probabilities)
    called, truth = probabilities.argmax(axis=1), np.eye(classes)[labels]
    scored = np.s_[:, 1] if classes == 2 else np.s_[:]
    mean = {"average": "binary" if classes == 2 else "macro", "zero_division": np.nan if classes == 2 else 0}
    specificity = [sk.recall_score(labels != c, called != c) for c in range(classes)]
    expected = {
        "accuracy": sk.accuracy_score(labels, called),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, called),
        "precision": sk.precision_score(labels, called, **mean),
        "recall": sk.recall_score(labels, called, **mean),
        "specificity": specificity[1] if classes == 2 else np.mean(specificity),
        "f1": sk.f1_score(labels, called, **mean),
        "f1_macro": sk.f1_score(labels, called, average="macro"),
        "f1_weighted": sk.f1_score(labels, called, average="weighted"),
        "auroc": sk.roc_auc_score(truth[scored], probabilities[scored]),
        "aupr": sk.average_precision_score(truth[scored], probabilities[scored]),
        "kappa": sk.cohen_kappa_score(labels, called),
        "qwk": sk.cohen_kappa_score(labels, called, weights="quadratic"),
        "mcc": sk.matthews_corrcoef(labels, called),
        "brier": sk.brier_score_loss(labels, probabilities),
        "class/0/f1": sk.f1_score(labels == 0, called == 0),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_what_is_undefined_is_null_and_does_not_drag_the_mean_down():
    labels = np.array([0, 1] * 10)
    summary = plain(summarise(table_of(labels, np.eye(3)[labels]), ordered=False))
    assert summary["pooled"]["auroc"] == summary["pooled"]["f1_macro"] == 1
    assert summary["pooled"]["qwk"] is None  # the classes have no order
    absent = summary["per_class"]["c"]
    assert [absent[name] for name in ("recall", "precision", "f1", "auroc", "aupr")] == [None] * 5
    assert absent["ci95"]["recall"] is None
    assert summary["baseline"]["mcc"] is None
    assert np.isnan(point_scores(np.zeros(4, int), np.full((4, 2), 0.5))["auroc"])


def test_a_class_that_is_never_predicted_or_never_true_counts_as_in_scikit_learn():
    labels, called = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 0, 1, 3, 1, 0])
    summary = plain(summarise(table_of(labels, np.eye(5)[called]), ordered=False))
    expected = sk.precision_recall_fscore_support(labels, called, average="macro", zero_division=0)[:3]
    assert [summary["pooled"][name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert "the 3 of the 5 classes" in Classes.averaging(summary) and "the 4 that" in Classes.averaging(summary)


def test_intervals_count_patients_not_images():
    labels, probabilities = guesses(0, 200, 2)
    once = summarise(table_of(labels, probabilities), True)
    accuracy = once["pooled"]["accuracy"]
    binomial = 2 * 1.96 * np.sqrt(accuracy * (1 - accuracy) / 200)
    copies = table_of(labels.repeat(4), probabilities.repeat(4, axis=0), np.arange(200).repeat(4))
    for summary in (once, summarise(copies, True)):
        assert np.ptp(summary["ci95"]["accuracy"]) == pytest.approx(binomial, rel=0.12)


def test_repeats_are_scored_one_by_one_then_averaged():
    labels = np.array([0, 0, 1, 1])
    low, high = (np.column_stack([1 - p, p]) for p in (np.array([0.1, 0.2, 0.3, 0.4]), np.array([0.6, 0.7, 0.8, 0.9])))
    table = pd.concat([table_of(labels, low), table_of(labels, high).assign(repeat=1)])
    assert summarise(table, True)["pooled"]["auroc"] == 1  # pooling the repeats would give 0.75


@pytest.mark.parametrize("seed", range(3))
def test_pixel_scores_agree_with_scikit_learn_inside_the_field(seed):
    random = np.random.default_rng(seed)
    truth, inside = random.random((4, 60, 60)) < 0.05, random.random((4, 60, 60)) < 0.8
    logits = random.normal(-3, 2, truth.shape) + 4 * truth
    logits[:, 0] = 0  # on the threshold is not above it
    counts = np.stack([pixels.histograms(*each) for each in zip(logits, truth, inside, strict=True)])
    samples = pd.DataFrame(dict.fromkeys(["id", "image", "patient", "label"], tuple("abcd")))
    ours = summarise(Masks(presence("lesion")).prediction_table(samples.assign(repeat=0, fold=0), counts), True)[
        "pooled"
    ]
    y, score = truth[inside], logits[inside]
    oracles = {"f1": sk.f1_score, "precision": sk.precision_score, "recall": sk.recall_score, "iou": sk.jaccard_score}
    for name, oracle in (oracles | {"accuracy": sk.accuracy_score}).items():
        assert ours[name] == pytest.approx(oracle(y, score > 0))
    assert ours["aupr"] == pytest.approx(sk.average_precision_score(y, score), abs=0.01)
    best = max(sk.f1_score(y, score > cut) for cut in np.arange(-1, 3, 0.25))
    assert sk.f1_score(y, score > pixels.best_threshold(counts.sum(axis=0))) >= best - 1e-9
