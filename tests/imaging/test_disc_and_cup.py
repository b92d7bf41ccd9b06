import numpy as np
import pytest
from scipy import ndimage

from retinalab.imaging.disc_and_cup import cup_within, one_region, vertical_diameter, vertical_ratio

Y, X = np.mgrid[:96, :96]


def ellipse(x, y, width, height):
    """Logits that cross 0 on an ellipse with these diameters."""
    return (6 * (1 - np.hypot(2 * (X - x) / width, 2 * (Y - y) / height))).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_the_ratio_is_finer_than_a_pixel(seed):
    random = np.random.default_rng(seed)
    x, y, disc, ratio = *random.uniform(40, 56, 2), random.uniform(30, 60), random.uniform(0.3, 0.9)
    assert vertical_diameter(ellipse(x, y, 50, disc)) == pytest.approx(disc, abs=0.05)
    assert vertical_ratio(ellipse(x, y, 20, disc * ratio), ellipse(x, y, 50, disc)) == pytest.approx(ratio, abs=0.003)


def test_masks_give_the_ratio_of_their_longest_columns():
    disc, cup = ellipse(48, 48, 40, 60.5) > 0, ellipse(48, 48, 50, 20.5) > 0
    assert vertical_ratio(cup, disc) == pytest.approx(21 / 61)
    assert vertical_ratio(cup.repeat(2, axis=0), disc) == pytest.approx(21 / 61)  # files of two sizes
    assert vertical_diameter(np.where(disc, 3.0, -3.0)) == 61
    assert (vertical_ratio(cup & False, disc), vertical_ratio(cup, disc & False)) == (0, None)


@pytest.mark.parametrize("seed", range(5))
def test_one_filled_disc_is_kept_with_one_cup_inside_it(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 96, 96)), (0, 2, 2)).astype(np.float32)

    def largest_filled(mask):
        regions = ndimage.label(mask, np.ones((3, 3)))[0]
        return ndimage.binary_fill_holes(regions == 1 + np.bincount(regions.ravel())[1:].argmax())

    disc = one_region(noise[0])
    assert np.array_equal(disc > 0, largest_filled(noise[0] > 0))
    assert np.array_equal(cup_within(noise[1], disc) > 0, largest_filled((noise[1] > 0) & (disc > 0)))
    unchanged = (disc > 0) == (noise[0] > 0)
    assert np.array_equal(disc[unchanged], noise[0][unchanged])
