import numpy as np
import pytest
import torch
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from retinalab.inference.scoring import apply, probabilities
from retinalab.models.calibration import fit_calibration
from retinalab.models.fitted import FeatureSet
from retinalab.models.heads import classical as heads

ORACLES = [
    (heads.LogisticHead(), LogisticRegression(class_weight="balanced", max_iter=500), 1e-3),
    (heads.KnnHead(7), KNeighborsClassifier(7), None),
    (heads.ForestHead(20, balanced=False), RandomForestClassifier(20, random_state=0), None),
    (heads.MlpHead(epochs=30), MLPClassifier((64,), alpha=1.0, max_iter=30, random_state=0), 1e-5),
    (
        heads.BoostingHead(15, balanced=False),
        GradientBoostingClassifier(n_estimators=15, max_features="sqrt", init="zero", random_state=0),
        1e-5,
    ),
]


def problem(classes):
    x, y = make_classification(160, 8, n_informative=5, n_classes=classes, random_state=0)
    x = x.astype(np.float32)
    return FeatureSet(x[:120], y[:120], np.arange(120), classes), x[120:]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("head", "oracle", "tolerance"), ORACLES)
def test_a_head_in_torch_predicts_as_scikit_learn_does(head, oracle, tolerance, classes):
    examples, unseen = problem(classes)
    ours = probabilities(apply(head.fit(examples, 0).module, unseen))
    expected = oracle.fit(examples.features, examples.labels).predict_proba(unseen)
    if tolerance is None:  # half a vote is added to each class
        votes = getattr(oracle, "n_neighbors", 20)
        expected = (expected * votes + 0.5) / (votes + classes / 2)
    np.testing.assert_allclose(ours, expected, atol=tolerance or 1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_svm_gives_libsvms_decision_values(classes):
    examples, unseen = problem(classes)
    ours = apply(heads.SvmHead(balanced=False).fit(examples, 0).module, unseen)
    oracle = OneVsRestClassifier(SVC(gamma=1 / float(examples.features.var(axis=0).sum())))
    expected = oracle.fit(examples.features, examples.labels).decision_function(unseen)
    np.testing.assert_allclose(ours[:, 1] - ours[:, 0] if classes == 2 else ours, expected, atol=1e-4)


@pytest.mark.parametrize("head", [heads.SvmHead(), *(head for head, _, _ in ORACLES)])
def test_classes_keep_their_places_when_one_is_absent(head):
    examples, unseen = problem(2)
    usual = probabilities(apply(head.fit(examples, 0).module, unseen))
    spread = FeatureSet(examples.features, examples.labels * 2, examples.patients, 3)
    np.testing.assert_allclose(probabilities(apply(head.fit(spread, 0).module, unseen))[:, [0, 2]], usual, atol=1e-5)


def test_calibration_recovers_the_true_probabilities_or_is_skipped():
    true = np.random.default_rng(0).normal(size=(6000, 3)).astype(np.float32)
    labels = (
        torch.distributions.Categorical(logits=torch.tensor(true))
        .probs.multinomial(1, generator=torch.Generator().manual_seed(0))[:, 0]
        .numpy()
    )
    distorted = 4 * true + np.float32([2, 0, -1])
    calibrated = apply(fit_calibration(distorted, labels), distorted)
    assert np.abs(probabilities(calibrated) - probabilities(true)).mean() < 0.015
    assert fit_calibration(distorted[:20], labels[:20]) is None


def graded(count, seed):
    """Five grades along one hidden direction in 60."""
    random = np.random.default_rng(seed)
    grades = random.choice(5, count, p=[0.35, 0.05, 0.3, 0.2, 0.1])
    x = random.normal(size=(count, 60)) + grades[:, None] * 1.2 / 60**0.5
    return FeatureSet(x.astype(np.float32), grades, np.arange(count), 5)


def test_the_ordinal_head_ranks_grades_better_than_a_logistic_one():
    gains = []
    for seed in range(5):
        train, test = graded(150, seed), graded(2000, 100 + seed)
        ordinal, nominal = (
            roc_auc_score(
                test.labels, probabilities(apply(head.fit(train, 0).module, test.features)), multi_class="ovr"
            )
            for head in (heads.OrdinalHead(c=0.01), heads.LogisticHead(c=0.01, balanced=False))
        )
        gains.append(ordinal - nominal)
    assert min(gains) > 0.01


@pytest.mark.parametrize("shares", [[0.7, 0.2, 0.1], [0.8, 0.2]])
def test_on_noise_the_ordinal_head_gives_the_class_shares_and_never_reverses_the_grades(shares):
    for seed in range(10):
        x = np.random.default_rng(seed).normal(size=(60, 100)).astype(np.float32)
        grades = np.repeat(np.arange(len(shares)), np.rint(60 * np.array(shares)).astype(int))
        head = heads.OrdinalHead(c=1e-4).fit(FeatureSet(x, grades, np.arange(60), len(shares)), 0).module
        at_the_mean = probabilities(apply(head, x.mean(axis=0, keepdims=True)))
        np.testing.assert_allclose(at_the_mean[0], shares, atol=0.05)
        assert roc_auc_score(grades == grades.max(), probabilities(apply(head, x))[:, -1]) > 0.5


def test_cup_ratios_teach_more_than_the_labels_alone_and_may_have_gaps():
    random = np.random.default_rng(0)
    x = random.normal(size=(2080, 60)).astype(np.float32)
    ratios = 0.6 + 0.01 * x.sum(axis=1)
    labels = (ratios + random.normal(0, 0.06, len(x)) > 0.65).astype(int)
    ratios[::7] = np.nan
    train = FeatureSet(x, labels, np.arange(len(x)), 2, {"cup_ratio": ratios}).take(np.arange(80))
    without, aided = (
        roc_auc_score(labels[80:], apply(heads.OrdinalHead(1e-3, cup_weight=w).fit(train, 0).module, x[80:])[:, 1])
        for w in (0.0, 1.0)
    )
    assert aided > without + 0.03
