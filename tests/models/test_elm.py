import json

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from retinalab.models.fitted import FeatureSet
from retinalab.models.heads import elm
from retinalab.models.heads.elm import Elm, ElmHead
from retinalab.models.heads.search import ModifiedPelican, MothFlame, Pelican, RandomSearch

QUICK = ModifiedPelican(members=6, iterations=5)


def blobs(n, classes=2, apart=2.0, d=6, seed=0):
    """Unit Gaussians, with class c moved by `apart` along axis c. Class 0 is the commonest."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % (classes + 1) % classes
    x = rng.normal(size=(n, d)) + apart * np.eye(d)[labels]
    return FeatureSet(x.astype(np.float32), labels, np.arange(n) // 2, classes)


def probabilities(fit, data):
    return fit.module(torch.from_numpy(data.features)).double().softmax(dim=1).numpy()


def hidden_matrix(module, x):
    arrays = {name: array.double().numpy() for name, array in module.state_dict().items()}
    return expit((x - arrays["mean"]) * arrays["gain"] @ arrays["input_weight"] + arrays["input_bias"])


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("ridge", [0, 0.3])
def test_output_weights_and_fitness_are_ridge_regressions(balanced, ridge, monkeypatch):
    data = blobs(100, classes=3)
    fold = data.patients % 5 % 3  # of unequal sizes
    monkeypatch.setattr(elm, "_patient_folds", lambda *_: fold)
    monkeypatch.setattr(elm, "BLOCK", 3000)
    fit = ElmHead(8, ridge, QUICK, balanced).fit(data, seed=0)
    hidden, targets = hidden_matrix(fit.module, data.features), np.eye(3)[data.labels]
    weights = compute_sample_weight("balanced" if balanced else None, data.labels)

    def regression(rows):
        return Ridge(ridge, fit_intercept=False).fit(hidden[rows], targets[rows], weights[rows])

    expected = regression(slice(None)).coef_.T
    np.testing.assert_allclose(fit.module.output_weight, expected, atol=1e-4)
    details = {"output_weight_norm": np.linalg.norm(expected), "condition_number": np.linalg.cond(hidden)}
    assert fit.details == pytest.approx(details, rel=1e-4)

    errors = np.zeros(100)
    for test in (fold == f for f in range(3)):
        errors[test] = ((regression(~test).predict(hidden[test]) - targets[test]) ** 2).sum(axis=1)
    assert fit.history[-1]["fitness"] == pytest.approx(np.average(errors, weights=weights), rel=1e-3)


def test_patients_are_held_out_whole():
    # Labels are noise, repeated within a patient: only a leak can beat chance, an error of 0.5.
    data = blobs(40, apart=0, d=20).take(np.repeat(np.arange(40), 6))
    head = ElmHead(hidden=80, ridge=0.01, search=RandomSearch(2, 1))

    def fitness(patients):
        return head.fit(FeatureSet(data.features, data.labels, patients, 2), seed=0).history[-1]["fitness"]

    assert fitness(np.arange(240)) < 0.1
    assert fitness(np.arange(240) // 6) > 0.4


@pytest.mark.parametrize("kind", [RandomSearch, MothFlame, Pelican, ModifiedPelican])
def test_a_search_improves_a_small_hidden_layer(kind):
    train, test = blobs(300, d=12), blobs(1000, d=12, seed=1)
    plain, tuned = (ElmHead(2, 0.1, search).fit(train, seed=0) for search in (None, kind(10, 20)))
    losses = [log_loss(test.labels, probabilities(fit, test)) for fit in (plain, tuned)]
    assert losses[1] < 0.8 * losses[0]
    assert plain.history == []
    assert [row["iteration"] for row in tuned.history] == list(range(1, 21))
    assert max(tuned.module.input_weight.abs().max(), tuned.module.input_bias.abs().max()) <= 1


@pytest.mark.parametrize("apart", [0, 1, 3])
@pytest.mark.parametrize("classes", [2, 6])
def test_probabilities_are_nearly_the_true_ones(apart, classes):
    train, test = blobs(1500, classes, apart), blobs(3000, classes, apart, seed=1)
    logits = apart * test.features[:, :classes] + np.log(np.bincount(test.labels))
    best = log_loss(test.labels, torch.from_numpy(logits).softmax(dim=1))
    assert log_loss(test.labels, probabilities(ElmHead().fit(train, seed=0), test)) < best + 0.06


def test_the_units_of_the_features_do_not_matter():
    data = blobs(90)
    scaled = FeatureSet(1000 * data.features + 5000, data.labels, data.patients, 2)
    a, b = (probabilities(ElmHead().fit(d, seed=0), d) for d in (data, scaled))
    np.testing.assert_allclose(a, b, atol=1e-4)


@pytest.mark.parametrize("ridge", [0, 1])
def test_a_dozen_samples_and_an_absent_class(ridge):
    data = blobs(12, apart=5)
    data = FeatureSet(data.features, 2 * data.labels, data.patients, n_classes=3)
    p = probabilities(ElmHead(ridge=ridge, search=QUICK, balanced=True).fit(data, seed=0), data)
    np.testing.assert_array_equal(p.argmax(axis=1), data.labels)
    assert p[:, 1].max() < 0.05
    assert p.max() < 0.999


@pytest.mark.parametrize("ridge", [0, 1])
@pytest.mark.parametrize(
    "data",
    [
        blobs(2),
        blobs(9, classes=1),
        FeatureSet(np.ones((9, 3), np.float32), np.arange(9) % 2, np.arange(9), 2),
    ],
    ids=["one patient", "one class", "constant features"],
)
def test_degenerate_data_gives_finite_results(data, ridge):
    fit = ElmHead(ridge=ridge, search=QUICK).fit(data, seed=0)
    assert np.isfinite(probabilities(fit, data)).all()
    json.dumps([fit.details, fit.history], allow_nan=False)


def test_the_seed_decides_and_the_arrays_rebuild_the_model():
    data, before = blobs(60), torch.get_rng_state()
    a, b, c = (ElmHead(search=QUICK).fit(data, seed).module for seed in (0, 0, 1))
    x = torch.from_numpy(data.features)
    assert torch.equal(Elm(**a.state_dict())(x), b(x))
    assert not torch.equal(a(x), c(x))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("settings", [{"hidden": 0}, {"ridge": -1}, {"search": "poa"}, {"units": 3}])
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        ElmHead(**settings)
