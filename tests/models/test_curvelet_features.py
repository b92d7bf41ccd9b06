import pytest
import torch

from retinalab.errors import InputError
from retinalab.imaging.curvelet import Curvelet
from retinalab.models.features.curvelets import CurveletFeatures


def images(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def test_features_are_the_magnitudes_of_the_kept_scales():
    x, transform = images(2, 3, 72, 72), Curvelet(72, 72)
    kept = [c for band, c in zip(transform.bands, transform(x), strict=True) if band.scale in (2, 3)]
    features = CurveletFeatures(size=72, channels=3, scales=[2, 3])
    torch.testing.assert_close(features.subbands(x), [c.abs().flatten(1, 2) for c in kept])
    torch.testing.assert_close(features(x), torch.cat([c.abs().flatten(1) for c in kept], dim=1))
    assert not features.state_dict()


def test_all_scales_keep_the_energy():
    x = images(2, 1, 40, 40)
    torch.testing.assert_close(CurveletFeatures(40, 1)(x).norm(dim=1), x.flatten(1).norm(dim=1))


@pytest.mark.parametrize("pool", [1, 2, 5, 1000])
@pytest.mark.parametrize("size", [12, 45, 64])
def test_n_features(size, pool):
    features = CurveletFeatures(size, 2, pool=pool)
    assert features(images(3, 2, size, size)).shape == (3, features.n_features)


def test_pooling_averages_partial_cells_too_and_comes_before_the_logarithm():
    maps, means = [torch.arange(9.0).reshape(1, 1, 3, 3)], torch.tensor([[2, 3.5, 6.5, 8]])
    torch.testing.assert_close(CurveletFeatures(32, 1, pool=2).flatten(maps), means)
    logged = CurveletFeatures(32, 1, pool=2, log=True).flatten(maps)
    torch.testing.assert_close(logged, torch.log(1 + 100 * means))


@pytest.mark.parametrize("level", [0.0, 0.5])
def test_gradients_are_finite_on_blank_images(level):
    x = torch.full((1, 1, 48, 48), level, requires_grad=True)
    CurveletFeatures(48, 1, log=True)(x).sum().backward()
    assert x.grad.isfinite().all()


def test_gradients_are_right():
    x = images(1, 1, 36, 36).double().requires_grad_()
    assert torch.autograd.gradcheck(CurveletFeatures(36, 1, pool=2, log=True), x, fast_mode=True)


def test_the_path_for_exported_graphs_agrees(monkeypatch):
    features, x = CurveletFeatures(45, 2), images(3, 2, 45, 45)
    expected = features(x)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    monkeypatch.delattr(torch.fft, "fft2")
    monkeypatch.delattr(torch.fft, "ifft2")
    torch.testing.assert_close(features(x), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scales": [2, 3]}, r"have scales \[1, 2\]"),
        ({"scales": [0]}, "Choose among"),
        ({"scales": []}, "Choose among"),
        ({"pool": 0}, "at least 1"),
        ({"channels": 0}, "one channel"),
        ({"size": 0}, "positive"),
    ],
)
def test_impossible_settings(settings, message):
    with pytest.raises(InputError, match=message):
        CurveletFeatures(**{"size": 32, "channels": 1} | settings)


def test_refuses_other_channels():
    with pytest.raises(ValueError, match="batch, 1, 32, 32"):
        CurveletFeatures(32, 1)(images(1, 3, 32, 32))
