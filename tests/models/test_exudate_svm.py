import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.svm import SVC

from retinalab.models.exudates import tuning
from retinalab.models.exudates.detector import ExudateSvm
from retinalab.models.exudates.sampling import PixelSample, importance_sample
from retinalab.models.exudates.svm import PixelSvm, Scaling
from retinalab.models.exudates.tuning import best_threshold, decision_values, make_fitter, patient_folds, tune


def ring(count, seed=0):
    """A rare class inside a circle, in features of unlike scales."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3))
    labels = np.hypot(x[:, 0], x[:, 1]) + rng.normal(0, 0.1, count) < 0.5
    return PixelSample((x * [1, 100, 0.1] + 5).astype(np.float32), labels, np.ones(count), rng.integers(6, size=count))


@pytest.mark.parametrize("gamma", [0.05, 1, 30])
def test_decisions_equal_libsvms(gamma):
    train, test = ring(600), ring(3000, seed=1)
    scaling = Scaling.of(train.features)
    svc = SVC(C=3, gamma=gamma, class_weight="balanced").fit(scaling.apply(train.features), train.labels)
    theirs = svc.decision_function(scaling.apply(test.features))
    np.testing.assert_allclose(decision_values(PixelSvm.of(svc, scaling), test.features), theirs, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_threshold_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    labels, counts = rng.random(200) < 0.3, rng.uniform(1, 9, 200)
    scores = (labels + rng.normal(size=200)).round(1)

    def f1(threshold):
        called = np.append(scores > threshold, False)
        return f1_score(np.append(labels, True), called, sample_weight=np.append(counts, 50))

    best, threshold = best_threshold(scores, labels, counts, missed=50)
    assert best == pytest.approx(f1(threshold))
    assert best == pytest.approx(max(f1(level - 0.05) for level in np.unique(scores)))


def test_folds_keep_patients_whole_and_each_has_exudates():
    pool = ring(2000)
    pool.labels[~np.isin(pool.groups, (1, 4))] = False
    folds = patient_folds(pool, 3)
    assert all(len(set(folds[pool.groups == group])) == 1 for group in range(6))
    assert set(folds[pool.labels]) == set(folds) == {0, 1}


def test_a_draw_stands_for_all_rows_and_has_both_classes():
    rng = np.random.default_rng(0)
    need, labels = rng.uniform(0.2, 3, 50_000), np.arange(50_000) == 7
    rows, chance = importance_sample(need, labels, 2000, rng)
    assert len(rows) == pytest.approx(2000, rel=0.1)
    assert (1 / chance).sum() == pytest.approx(50_000, rel=0.1)
    assert 7 in rows


def test_balancing_the_classes_calls_more_pixels():
    pool = ring(5000)
    plain, balanced = (make_fitter(pool, 400, balance, np.random.default_rng(0))(0.1, 1) for balance in (0, 1))
    assert (decision_values(balanced, pool.features) > 0).sum() > 1.2 * (
        decision_values(plain, pool.features) > 0
    ).sum()


def test_the_search_picks_what_works_and_the_threshold_undoes_the_class_weights():
    chosen = ExudateSvm(c_grid=(0.1,), gamma_grid=(1e-4, 1, 3000), class_balance=1, search_samples=300, max_samples=500)
    svm, figures = tune(ring(4000), 0, chosen, np.random.default_rng(0), lambda _: None)
    test = ring(4000, seed=1)
    assert figures["gamma"] == 1
    assert len(svm.support) < 600
    assert (decision_values(svm, test.features) > 0).mean() == pytest.approx(test.labels.mean(), rel=0.25)


def test_the_search_never_scores_a_patient_that_it_trained_on(monkeypatch):
    pool, trained = ring(600), []

    def spy(part, *arguments):
        trained.append(set(part.groups))
        return make_fitter(part, *arguments)

    monkeypatch.setattr(tuning, "make_fitter", spy)
    tune(pool, 0, ExudateSvm(c_grid=(1,), gamma_grid=(1,), search_samples=50), np.random.default_rng(0), lambda _: None)
    folds = patient_folds(pool, 3)
    assert trained == [set(pool.groups[folds != fold]) for fold in range(3)] + [set(range(6))]
