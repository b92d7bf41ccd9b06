import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PyEMD import EMD
from skimage import data

from retinalab.imaging.emd import decompose
from retinalab.imaging.line_emd import line_modes

Y, X = np.mgrid[:192, :192]
MIDDLE = np.s_[40:-40, 40:-40]


def wave(period, angle=0.0):
    return np.sin(2 * np.pi * (X * np.cos(angle) + Y * np.sin(angle)) / period + 0.3)


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.fixture(scope="module")
def retina():
    return cv2.resize(data.retina()[..., 1], (224, 224), interpolation=cv2.INTER_AREA) / 255


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 999), st.sampled_from([np.float32, np.float64]))
def test_layers_sum_to_the_image_and_transpose_with_it(height, width, seed, dtype):
    image = np.random.default_rng(seed).random((height, width)).astype(dtype)
    layers = decompose(image)
    assert layers.dtype == dtype
    np.testing.assert_allclose(layers.sum(axis=0), image, atol=1e-5)
    np.testing.assert_allclose(decompose(image.T), layers.transpose(0, 2, 1), atol=1e-5)


def test_a_retina_has_five_modes_each_coarser_than_the_last(retina):
    layers = decompose(retina)
    assert len(layers) == 6
    roughness = [np.linalg.norm(np.gradient(mode)) / np.linalg.norm(mode) for mode in layers[:-1]]
    assert (np.diff(roughness) < 0).all()
    np.testing.assert_allclose(decompose(retina.T), layers.transpose(0, 2, 1), atol=1e-5)


@pytest.mark.parametrize(("fine", "coarse"), [(6, 40), (8, 48), (14, 64)])
def test_plane_waves_come_apart_as_in_emd_signal(fine, coarse):
    signal = sum(np.sin(2 * np.pi * np.arange(-192, 384) / period + 0.3) for period in (fine, coarse))
    # The oracle gets a longer line, so that its own end effects lie outside the image.
    ours, theirs = decompose(wave(fine) + wave(coarse)), EMD()(signal)[:, 192:384]
    for mode in (0, 1):
        assert correlation(ours[mode, 96, 40:-40], theirs[mode, 40:-40]) > 0.97
    assert np.abs(ours[0, 96] - theirs[0])[40:-40].mean() < 0.08


def test_oblique_waves_come_apart():
    fine, coarse = wave(7, 0.5), wave(44, 2.0)
    layers = decompose(fine + coarse)
    assert correlation(layers[0][MIDDLE], fine[MIDDLE]) > 0.99
    assert correlation(layers[1][MIDDLE], coarse[MIDDLE]) > 0.97


@pytest.mark.parametrize("period", [5, 17, 41])
def test_the_first_mode_takes_whatever_scale_the_image_has(period):
    np.testing.assert_allclose(decompose(wave(period))[0][MIDDLE], wave(period)[MIDDLE], atol=0.1)


def test_a_black_surround_makes_no_ring():
    radius = np.hypot(X - 96, Y - 96)
    image = (0.6 + 0.01 * np.random.default_rng(0).standard_normal(X.shape)) * (radius < 90)
    rim = (radius > 78) & (radius < 87)
    unaware = decompose(image, inside=np.ones(X.shape, bool))
    assert np.abs(unaware[2:5].sum(axis=0)[rim]).mean() > 0.02
    assert np.abs(decompose(image)[2:5].sum(axis=0)[rim]).mean() < 0.003


@pytest.mark.parametrize("image", [np.zeros((9, 9)), np.full((30, 20), 0.7), np.ones((1, 1)), X / 192])
def test_an_image_with_nothing_that_oscillates_is_all_residue(image):
    np.testing.assert_array_equal(decompose(image), image[None])


@pytest.mark.parametrize("image", [np.zeros((4, 4, 3)), np.zeros((0, 3)), np.full((4, 4), np.nan)])
def test_what_is_no_image_is_refused(image):
    with pytest.raises(ValueError, match="2-D array"):
        decompose(image)


def test_the_line_engine_sees_both_directions():
    across, down = wave(6)[:48, :48], wave(6, np.pi / 2)[:48, :48]
    layers = decompose(across + down, engine=line_modes)
    np.testing.assert_allclose(layers.sum(axis=0), across + down, atol=1e-5)
    assert correlation(layers[0], across + down) > 0.95
