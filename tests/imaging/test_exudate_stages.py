import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import color, filters, measure

from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.imaging.exudates.clustering import fuzzy_centroids, mixed_threshold
from retinalab.imaging.exudates.enhance import RGB_TO_YIQ, adjust_luminance, enhance
from retinalab.imaging.exudates.features import pixel_features
from retinalab.imaging.exudates.filters import distance_to, median
from retinalab.imaging.exudates.regions import keep_regions
from retinalab.imaging.exudates.variation import augment
from retinalab.imaging.exudates.vessels import find_vessels, frangi


@pytest.fixture(scope="module")
def eye():
    fundus = draw_fundus(1, "left", grade=3, size=256)
    masks = {name: mask[:, 32:288].copy() for name, mask in fundus.masks.items()}
    return np.maximum(fundus.image[:, 32:288], 1) * masks["fov"][..., None], masks


def plain_fuzzy_c_means(values, clusters):
    centroids = np.quantile(values, np.linspace(0.1, 0.9, clusters)) + 0.01
    for _ in range(200):
        distances = np.abs(values[:, None] - centroids) + 1e-9
        memberships = 1 / ((distances[:, :, None] / distances[:, None, :]) ** 2).sum(axis=2)
        centroids = values @ memberships**2 / (memberships**2).sum(axis=0)
    return centroids


@pytest.mark.parametrize("clusters", [2, 3, 4])
def test_clustering_the_histogram_equals_clustering_the_pixels(clusters):
    rng = np.random.default_rng(clusters)
    values = rng.normal(rng.choice(np.linspace(50, 200, clusters), 1500), 14).round().clip(0, 255)
    ours = fuzzy_centroids(np.bincount(values.astype(int))[None], clusters)[0]
    np.testing.assert_allclose(ours, plain_fuzzy_c_means(values, clusters), atol=0.2)


def test_alpha_mixes_the_local_and_the_global_threshold():
    rng = np.random.default_rng(0)
    image = rng.integers(20, 60, (64, 64), np.uint8)
    image[:, 32:] += 100
    valid = rng.random(image.shape) < 0.8
    image[~valid] = 255
    overall, mixed, local = (mixed_threshold(image, valid, 32, 2, alpha) for alpha in (0, 0.25, 1))

    def expected(part):
        return plain_fuzzy_c_means(image[part][valid[part]].astype(float), 2).mean()

    np.testing.assert_allclose(overall, expected(np.s_[:]), atol=0.3)
    assert local[0, 0] == pytest.approx(expected(np.s_[:32, :32]), abs=0.3)
    assert local[0, -1] == pytest.approx(expected(np.s_[:32, 32:]), abs=0.3)
    np.testing.assert_allclose(mixed, 0.25 * local + 0.75 * overall, atol=1e-3)


def test_frangi_agrees_with_scikit_image(eye):
    green = eye[0][64:192, 64:192, 1] / np.float32(255)
    # scikit-image leaves the Hessian unscaled, which amounts to another gamma at each scale.
    theirs = np.max([filters.frangi(green, [sigma], gamma=0.03 / sigma**2) for sigma in (1.5, 3)], axis=0)
    inner = np.s_[14:-14, 14:-14]
    assert theirs[inner].max() > 0.5
    assert np.quantile(np.abs(frangi(green, (1.5, 3), gamma=0.03) - theirs)[inner], 0.999) < 0.01


def test_the_vessel_mask_holds_vessels_and_spares_exudates(eye):
    pixels, masks = eye
    green = enhance(pixels, 2).green
    _, vessels = find_vessels(green, 0.3, 40)
    assert vessels[masks["vessels"]].mean() > 0.5
    assert vessels[masks["exudates"]].mean() < 0.02
    assert vessels.sum() < find_vessels(green, 0.3, 0)[1].sum()


@pytest.mark.parametrize("seed", range(3))
def test_regions_are_kept_by_area_and_elongation(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(96, 96)), 1.2) > 0.25
    expected = np.zeros_like(mask)
    for region in measure.regionprops(measure.label(mask)):
        long, short = np.add(region.inertia_tensor_eigvals, 1 / 12)
        expected[tuple(region.coords.T)] = region.area >= 5 and np.sqrt(long / short) <= 2.1
    assert 0 < expected.sum() < keep_regions(mask, 5).sum() < mask.sum()
    np.testing.assert_array_equal(keep_regions(mask, 5, 2.1), expected)


def test_the_coded_median_is_close_to_the_exact_one():
    image = np.random.default_rng(0).normal(0.1, 0.3, (128, 128)).astype(np.float32)
    exact = ndimage.median_filter(image, 9, mode="nearest")
    np.testing.assert_allclose(median(image, 16), exact, atol=0.01)


def test_luminance_is_evened_and_chrominance_kept():
    np.testing.assert_allclose(RGB_TO_YIQ, color.rgb2yiq(np.eye(3)).T, atol=1e-3)
    image = np.tile(np.linspace(50, 150, 128, dtype=np.float32)[:, None], (128, 1, 3)) + np.float32([40, 0, -20])
    adjusted, luminance = adjust_luminance(image)
    assert np.ptp(luminance[:, 24:-24]) <= 3
    np.testing.assert_allclose(color.rgb2yiq(adjusted)[..., 1:], color.rgb2yiq(image / 255)[..., 1:], atol=0.005)


def test_the_edge_of_the_field_makes_no_contrast():
    inside = cv2.circle(np.zeros((128, 128), np.uint8), (64, 64), 60, 1, cv2.FILLED)
    picture = enhance(inside[..., None] * np.uint8([180, 90, 30]), 2)
    assert 0.9 * inside.sum() < picture.field.sum() < inside.sum()
    assert np.abs(picture.green[picture.field]).max() < 0.01


@pytest.mark.parametrize(("gains", "haze"), [((0.6, 0.6, 0.6), 0), ((0.7, 1.1, 1.1), 0), ((0.7, 0.7, 0.7), 0.25)])
def test_features_hardly_change_with_exposure_cast_or_haze(eye, gains, haze):
    pixels, masks = eye
    chosen = masks["exudates"] | (masks["fov"] & (np.random.default_rng(0).random((256, 256)) < 0.01))
    veil = haze * pixels[masks["fov"]].mean(axis=0)
    other = (pixels * gains + veil).round().clip(1, 255).astype(np.uint8) * masks["fov"][..., None]

    def features(view):
        picture = enhance(view, 2)
        return pixel_features(picture, find_vessels(picture.green, 0.3, 40)[0], distance_to(masks["disc"]), chosen)

    before, after = features(pixels), features(other)
    for name, values in before.items():
        assert np.abs(after[name] - values).mean() < 0.3 * values.std(), name


@pytest.mark.parametrize("seed", range(8))
def test_an_altered_copy_keeps_its_field_and_its_exudates(eye, seed):
    pixels, masks = eye
    altered, exudates = augment(pixels, masks["exudates"], masks["vessels"], np.random.default_rng(seed))
    assert altered.dtype == np.uint8
    assert np.abs(altered.astype(int) - pixels).mean() > 2
    np.testing.assert_array_equal(altered.min(axis=2) > 0, masks["fov"])
    assert not altered[~masks["fov"]].any()
    assert exudates[masks["exudates"]].all()
    assert np.median(enhance(altered, 2).green[exudates]) > 0.5
