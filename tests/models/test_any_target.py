"""Heads, reductions and calibration for several labels, numbers and covariates."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from retinalab.inference.saved import check_steps_savable
from retinalab.inference.scoring import apply
from retinalab.methods.head_choice import HeadInputs, first_near_best, transformed
from retinalab.models.calibration import fit_calibration, fit_stacking
from retinalab.models.covariates import ScaleCovariates
from retinalab.models.fitted import FeatureSet
from retinalab.models.heads import classical as heads
from retinalab.models.heads.any_target import fit_head
from retinalab.models.heads.elm import ElmHead
from retinalab.models.heads.reduction import Reduction
from retinalab.models.heads.search import Pelican
from retinalab.targets.continuous import Continuous

X = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
AGES = 60 + 10 * X[:, 0] - 5 * X[:, 1]
ELM = ElmHead(hidden=24, ridge=0.01, search=Pelican(members=4, iterations=3))
FOREST, BOOSTING = heads.ForestHead(10), heads.BoostingHead(15)


def first_150(labels, features=X):
    return FeatureSet(features[:150], labels[:150], np.arange(150), labels.shape[1] if labels.ndim == 2 else 1)


def several_labels():
    """Two labels with a third of their cells unknown, one with no positive, and one that is never known."""
    labels = np.column_stack([X[:, 0] > 0, X[:, 1] > 0.7, np.zeros(200), np.full(200, np.nan)]).astype(np.float32)
    labels[:150:3, 0] = labels[1:150:3, 1] = np.nan
    return labels


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("head", "oracle"),
    [
        (heads.LogisticHead(c=0.1), Ridge(10)),
        (heads.SvmHead(), SVR(gamma=1 / float(X[:150].var(axis=0).sum()))),
        (heads.KnnHead(7), KNeighborsRegressor(7)),
        (FOREST, RandomForestRegressor(10, max_features=2, random_state=0)),
        (BOOSTING, GradientBoostingRegressor(n_estimators=15, max_features="sqrt", init="zero", random_state=0)),
        (heads.MlpHead(epochs=30), MLPRegressor(hidden_layer_sizes=(64,), alpha=1.0, max_iter=30, random_state=0)),
        (heads.EstimatorHead(BayesianRidge()), BayesianRidge()),
    ],
)
def test_a_head_predicts_a_number_in_its_units_as_scikit_learn_does(head, oracle):
    mean, std = float(AGES[:150].mean(dtype=float)), float(AGES[:150].std(dtype=float))
    expected = oracle.fit(X[:150], (AGES[:150] - mean) / std).predict(X[150:]) * std + mean
    np.testing.assert_allclose(apply(fit_head(head, first_150(AGES), 0).module, X[150:])[:, 0], expected, atol=0.01)


def test_the_elm_and_its_search_learn_a_number():
    fit = fit_head(ELM, first_150(AGES), 0)
    assert np.abs(apply(fit.module, X[150:])[:, 0] - AGES[150:]).mean() < 1.5  # guessing errs by 9
    assert len(fit.history) == 3


@pytest.mark.parametrize("head", [heads.SvmHead(), heads.KnnHead(), heads.MlpHead(epochs=60), FOREST, BOOSTING, ELM])
def test_any_head_learns_several_labels_and_can_be_saved(head):
    labels = several_labels()
    fit = fit_head(head, first_150(labels), 0)
    logits = apply(fit.module, X[150:])
    assert min(roc_auc_score(labels[150:, each], logits[:, each]) for each in (0, 1)) > 0.85
    np.testing.assert_allclose(expit(logits[:, 2:]), np.tile([0.5 / 151, 0.5], (50, 1)), atol=1e-6)
    assert len(fit.history) == 3 * (head is ELM)
    assert bool(fit.module.why_no_gradient) == isinstance(head, heads.KnnHead | type(FOREST) | type(BOOSTING))
    check_steps_savable(fit.module, torch.from_numpy(X[:2]))


@pytest.mark.parametrize("head", [heads.LogisticHead(balanced=False), heads.EstimatorHead(LogisticRegression())])
def test_unknown_cells_are_left_out_of_a_labels_fit(head):
    labels = several_labels()
    logits = apply(fit_head(head, first_150(labels), 0).module, X[150:])
    for column, cells in enumerate(labels[:150, :2].T):
        oracle = LogisticRegression().fit(X[:150][~np.isnan(cells)], cells[~np.isnan(cells)])
        np.testing.assert_allclose(expit(logits[:, column]), oracle.predict_proba(X[150:])[:, 1], atol=2e-3)


def test_the_discriminants_are_the_regressions_on_a_number_or_on_several_labels():
    for labels, count in ((AGES + X[::-1, 0], 1), (several_labels(), 2)):
        examples = first_150(labels)
        reduced = apply(Reduction(components=None, lda_features=count).fit(examples, 0), X[:150])
        known = examples.targets[:, :count]
        filled = np.where(np.isnan(known), np.nanmean(known, axis=0), known)
        fitted = [LinearRegression().fit(each, filled).predict(each) for each in (reduced, X[:150])]
        np.testing.assert_allclose(*fitted, atol=1e-3)


def test_covariates_are_scaled_and_imputed_by_the_training_samples_alone():
    nan = np.nan
    step = ScaleCovariates.fit(np.array([[40, 0, nan, 7], [60, 1, nan, 7], [nan, 0, nan, 7], [nan, 1, nan, nan]]))
    unseen = np.array([[80, 1, 3, 9], [nan, nan, nan, nan]], np.float32)
    np.testing.assert_allclose(apply(step, unseen), [[3, 1, 0, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize("head", [heads.LogisticHead(c=0.01), heads.SvmHead(), heads.KnnHead(), FOREST, ELM])
def test_one_covariate_is_neither_drowned_by_many_features_nor_dropped_by_pca(head):
    features = np.column_stack([np.random.default_rng(1).normal(size=(200, 300)), AGES]).astype(np.float32)
    labels = (AGES > 60).astype(np.int64)
    examples = replace(first_150(labels, features), n_classes=2)
    inputs = HeadInputs(Reduction(components=100), np.ones(300), getattr(head, "draws_features", False))
    step = inputs.fit(examples, 0, [1.0])[1.0]
    logits = apply(fit_head(head, transformed(examples, step), 0).module, apply(step, features[150:]))
    assert roc_auc_score(labels[150:], logits[:, 1] - logits[:, 0]) > 0.97


def test_each_label_and_a_number_are_calibrated_by_themselves():
    random = np.random.default_rng(0)
    true = random.normal([0, -3], 1.5, (8000, 2)).astype(np.float32)
    labels = np.where(random.random(true.shape) < 0.3, np.nan, random.random(true.shape) < expit(true))
    distorted = (true * [3, 0.5] + [1, 2]).astype(np.float32)
    assert np.abs(expit(apply(fit_calibration(distorted, labels), distorted)) - expit(true)).mean() < 0.01
    shrunk = 40 + AGES[:, None] / 2
    np.testing.assert_allclose(apply(fit_calibration(shrunk, AGES), shrunk)[:, 0], AGES, rtol=0.03)  # the prior


def test_stacking_finds_a_covariate_that_matters_only_beside_the_image():
    label, nuisance = AGES, X[:, 2:3]
    image = label[:, None] + 6 * nuisance
    step = fit_stacking(image, label, nuisance, np.zeros((1, 1)))
    np.testing.assert_allclose(apply(step, np.hstack([image, nuisance]))[:, 0], label, atol=0.5)


@pytest.mark.parametrize(("errors", "chosen"), [([3, 2.01, 2, 2.005], 1), ([3, 2.01, 2.005, 2], 1), ([3, 2.1, 2], 2)])
def test_a_near_tie_goes_to_the_setting_that_is_listed_first(errors, chosen):
    predictions = AGES[None, :, None] + np.array(errors)[:, None, None]
    assert first_near_best(Continuous.named("age"), AGES, predictions) == chosen
