import cv2
import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.datasets.synthetic.widefield import draw_widefield
from retinalab.errors import InputError
from retinalab.imaging.bands import ImfFilter
from retinalab.imaging.capture import Source
from retinalab.imaging.emd import decompose
from retinalab.imaging.recipe import Geometry, Recipe, Transforms, grey_levels
from retinalab.imaging.widefield import Widefield

FUNDUS = draw_fundus(1, "left", grade=3, size=256)
PAIR = draw_widefield(1, "left", disease="stargardt", size=600)
LUMINANCE = [0.2989, 0.5870, 0.1140]


@pytest.fixture
def saved(tmp_path):
    def save(pixels, name="a.png"):
        Image.fromarray(pixels).save(tmp_path / name)
        return tmp_path / name

    return save


def test_the_crop_ignores_borders_and_what_is_printed_on_them(saved):
    framed = np.pad(FUNDUS.image, ((40, 10), (5, 90), (0, 0)))
    cv2.putText(framed, "J. DOE", (2, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1)
    plain, other = (Recipe().prepare(Source(saved(image))).astype(int) for image in (FUNDUS.image, framed))
    assert np.abs(plain - other).mean() < 1.5
    assert (plain[..., 0] > 0).mean() > 0.7


def test_a_disc_crop_is_centred_on_the_given_or_located_disc(saved):
    recipe, (x, y, _) = Recipe(transforms=Transforms(crop="disc", size=64)), FUNDUS.disc
    for given, centre, tolerance in (((100, 120), (100, 120), 0.01), (None, (x, y), 6)):
        window = recipe.view(Source(saved(FUNDUS.image), disc=given)).window
        found = (window.left + window.width / 2) * 320, (window.top + window.height / 2) * 256
        assert found == pytest.approx(centre, abs=tolerance)
    with pytest.raises(InputError, match="disc centre"):
        recipe.view(Source(saved(FUNDUS.image), disc=(4000, 120)))


def test_ready_disc_crops_are_left_alone(saved):
    crop = np.ascontiguousarray(FUNDUS.image[90:154, 90:154])
    recipe = Recipe(Geometry(disc_crops=True), Transforms(crop="disc", size=64))
    np.testing.assert_array_equal(recipe.prepare(Source(saved(crop))), crop)


def test_grey_scaling_and_clahe_follow_the_paper(saved):
    crop = np.ascontiguousarray(FUNDUS.image[64:192, 96:224])
    grey = np.rint(crop @ LUMINANCE)
    scaled = np.rint(255 * (grey - grey.min()) / np.ptp(grey)).astype(np.uint8)
    recipe = Recipe(Geometry(disc_crops=True), Transforms(128, colour="grey", stretch=True, clahe=2.0))
    expected = cv2.createCLAHE(2.0, (8, 8)).apply(scaled).astype(int)
    assert np.abs(recipe.prepare(Source(saved(crop)))[..., 0] - expected).mean() < 0.7


def test_a_band_is_the_sum_of_its_modes_in_each_channel(saved):
    recipe = Recipe(transforms=Transforms(96), imf=ImfFilter(band="2-4", working_size=96))
    view = recipe.view(source := Source(saved(FUNDUS.image)))
    expected = [decompose(view.pixels[..., c].astype(float), 4, view.inside)[1:4].sum(axis=0) for c in range(3)]
    np.testing.assert_allclose(grey_levels(recipe.prepare(source)), np.dstack(expected), atol=0.01)


def test_evened_light_hardly_depends_on_exposure(saved):
    recipe = Recipe(transforms=Transforms(128, even_light=True))
    bright, dim = (recipe.view(Source(saved((FUNDUS.image * gain).astype(np.uint8)))) for gain in (1, 0.6))
    both = bright.inside & dim.inside
    assert np.abs(bright.pixels[both].astype(int) - dim.pixels[both]).mean() < 2 < bright.pixels[both].std()


@pytest.mark.parametrize("band", ["0-2", "5-3", "3-40", "a", "3-", 2.5])
def test_an_impossible_band_is_refused(band):
    with pytest.raises(ValidationError, match="such as 3-5"):
        ImfFilter(band=band)


def widefield(**settings):
    return Recipe(Geometry(widefield=Widefield(crop=128, stride=4, **settings)), Transforms(32))


def test_a_left_pair_is_cropped_at_the_disc_mirrored_strided_and_fused(saved):
    source = Source(saved(PAIR.colour), saved(PAIR.faf, "faf.png"), "left", (250, 300))
    crop = np.dstack([PAIR.colour[..., :2], PAIR.faf])[236:364, 186:314]
    np.testing.assert_allclose(widefield(faf_clahe=None).prepare(source), crop[:, ::-1][::4, ::4], atol=1)
    equalised = cv2.createCLAHE(2.0, (8, 8)).apply(np.ascontiguousarray(crop[:, ::-1][::4, ::4, 2]))
    np.testing.assert_allclose(widefield().prepare(source)[..., 2], equalised, atol=1)


def test_a_missing_modality_falls_back_as_in_the_paper(saved):
    colour, faf, where = saved(PAIR.colour), saved(PAIR.faf, "faf.png"), ("right", (250, 300))
    without_faf = widefield().prepare(Source(colour, None, *where))
    np.testing.assert_allclose(without_faf[..., 2], PAIR.colour[236:364:4, 186:314:4] @ LUMINANCE, atol=1)
    both, faf_alone = (widefield().prepare(Source(first, faf, *where)) for first in (colour, None))
    np.testing.assert_array_equal(faf_alone, np.dstack([both[..., 2]] * 3))
    for kept, expected in (("colour", without_faf), ("faf", faf_alone)):
        np.testing.assert_array_equal(widefield(modalities=kept).prepare(Source(colour, faf, *where)), expected)


def test_the_faf_is_cropped_at_its_own_disc(saved):
    colour, faf, moved = saved(PAIR.colour), saved(PAIR.faf, "f.png"), saved(np.roll(PAIR.faf, 12, 1), "g.png")
    expected = widefield().prepare(Source(colour, faf, "left", (250, 300)))
    np.testing.assert_array_equal(widefield().prepare(Source(colour, moved, "left", (250, 300), (262, 300))), expected)


@pytest.mark.parametrize("eye", ["left", "right"])
def test_an_unknown_eye_is_told_from_the_disc(saved, eye):
    view = widefield().view(Source(saved(draw_widefield(2, eye, size=600).colour)))
    assert view.window.mirrored == (eye == "left")
