import numpy as np
import pytest
import torch
from pydantic import ValidationError
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

from retinalab.models.fitted import FeatureSet
from retinalab.models.heads import reduction
from retinalab.models.heads.reduction import Reduction


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reduction, "BLOCK", 500)


def examples(n, d, classes=3):
    rng = np.random.default_rng(0)
    labels = np.arange(n) ** 2 % 7 % classes  # of unequal sizes
    latent = (rng.normal(size=(n, d)) + rng.normal(size=(classes, d))[labels]) * 0.8 ** np.arange(d)
    x = (latent @ rng.normal(size=(d, d)) + 0.05 * rng.normal(size=(n, d))) * rng.uniform(0.1, 5, d) + 7
    return FeatureSet(x.astype(np.float32), labels, np.arange(n), classes)


def apply(step, x):
    return step(torch.from_numpy(x)).numpy()


def reduced(data, **settings):
    return apply(Reduction(**settings).fit(data, seed=0), data.features)


def assert_same_up_to_signs_and_one_factor(ours, theirs):
    assert ours.shape == theirs.shape
    factor = np.sign((ours * theirs).sum(axis=0)) * np.linalg.norm(ours) / np.linalg.norm(theirs)
    np.testing.assert_allclose(ours, theirs * factor, atol=2e-3)


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("components", [6, 0.9])
@pytest.mark.parametrize("shape", [(120, 20), (40, 150)])
def test_pca_agrees_with_scikit_learn_on_new_samples(shape, components, standardise):
    data = examples(*shape)
    train, new = data.take(np.arange(10, shape[0])), data.features[:10]
    scaler = StandardScaler(with_std=standardise).fit(train.features.astype(float))
    pca = PCA(components, svd_solver="full").fit(scaler.transform(train.features.astype(float)))
    step = Reduction(standardise, components).fit(train, seed=0)
    assert_same_up_to_signs_and_one_factor(apply(step, new), pca.transform(scaler.transform(new)))


def test_the_solver_for_large_data_agrees_with_the_exact_one(monkeypatch):
    data = examples(80, 60)
    exact = reduced(data, components=5)
    monkeypatch.setattr(reduction, "EXACT_UP_TO", 10)
    monkeypatch.delattr(reduction, "_eigen")
    assert_same_up_to_signs_and_one_factor(reduced(data, components=5), exact)


def test_without_pca_it_gives_z_scores():
    data = examples(50, 12)
    expected = StandardScaler().fit_transform(data.features)
    np.testing.assert_allclose(reduced(data, components=None), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("components", [8, None])
def test_discriminants_come_first_then_principal_directions_across_them(classes, components):
    data = examples(200, 12, classes)
    scores = PCA(components).fit_transform(StandardScaler().fit_transform(data.features.astype(float)))
    lda = LinearDiscriminantAnalysis().fit(scores, data.labels)
    ours, found = reduced(data, components=components, lda_features=6), classes - 1
    for column, expected in enumerate(lda.transform(scores).T):
        assert abs(np.corrcoef(ours[:, column], expected)[0, 1]) > 0.99999
    across = scores - scores @ lda.scalings_ @ np.linalg.pinv(lda.scalings_)
    assert_same_up_to_signs_and_one_factor(ours[:, found:], PCA(6 - found).fit_transform(across))
    assert ours.std(axis=0).argmax() == 0


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize(
    ("components", "lda_features", "outputs"),
    [(200, None, 9), (200, 28, 9), (4, 28, 4), (None, 3, 3), (1, 1, 1), (None, None, 30)],
)
def test_few_samples_constant_features_and_an_absent_class(standardise, components, lda_features, outputs):
    data = examples(10, 30, classes=2)
    data.features[:, :2] = [0, 0.1]
    data = FeatureSet(data.features, 2 * data.labels, data.patients, n_classes=3)
    step = Reduction(standardise, components, lda_features).fit(data, seed=0)
    out = apply(step, data.features)
    assert out.shape == (10, outputs)
    np.testing.assert_allclose(out.mean(axis=0), 0, atol=1e-3)
    assert out.var(axis=0)[out.any(axis=0)].mean() == pytest.approx(1, abs=1e-3)

    data.features[:, :2] = 5  # what never varied in training must not count later
    np.testing.assert_array_equal(apply(type(step)(**step.state_dict()), data.features), out)


@pytest.mark.parametrize("components", [3, None])
def test_nothing_varies(components):
    data = FeatureSet(np.full((6, 4), 0.3, np.float32), np.arange(6) % 2, np.arange(6), 2)
    assert not reduced(data, components=components).any()


def test_one_class_leaves_the_principal_components():
    data = examples(30, 10, classes=1)
    np.testing.assert_allclose(reduced(data, lda_features=4), reduced(data, components=4), atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"components": 0}, {"components": 1.0}, {"components": 2.5}, {"lda_features": 0}, {"pca": 3}]
)
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        Reduction(**settings)
