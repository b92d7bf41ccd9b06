from functools import cache

import cv2
import numpy as np
import pytest

from retinalab.datasets.synthetic.canvas import FOVEA
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.datasets.synthetic.oct import draw_scan
from retinalab.datasets.synthetic.vessels import grow_tree
from retinalab.datasets.synthetic.widefield import DISEASES, draw_widefield

fundus, widefield = cache(draw_fundus), cache(draw_widefield)
LESIONS = ("microaneurysms", "haemorrhages", "exudates", "soft_exudates")


def grown(mask, pixels):
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def distance_from(x, y, shape):
    rows, columns = np.indices(shape)
    return np.hypot(columns - x, rows - y)


@pytest.mark.parametrize("size", [96, 225, 512])
def test_fundus_is_a_round_field_on_black_with_every_mask(size):
    drawn = fundus(0, "left", grade=4, size=size)
    assert drawn.image.shape == (size, round(1.25 * size), 3)
    assert drawn.image.dtype == np.uint8
    assert set(drawn.masks) == {"fov", "disc", "cup", "vessels", "artery", "vein", *LESIONS}
    fov = drawn.masks["fov"]
    assert not drawn.image[~fov].any()
    assert fov.sum() == pytest.approx(np.pi * size**2 / 4, rel=0.06)
    for mask in drawn.masks.values():
        assert mask.dtype == bool and mask.any() and not mask[~fov].any()


def test_pictures_depend_on_their_arguments_alone():
    first = draw_fundus(1, "left", grade=4, size=96), draw_widefield(1, "left", disease="best", size=256)
    other = draw_fundus(2, "left", grade=4, size=96), draw_widefield(2, "left", disease="best", size=256)
    again = draw_fundus(1, "left", grade=4, size=96), draw_widefield(1, "left", disease="best", size=256)
    assert (first[0].image == again[0].image).all() and (first[0].image != other[0].image).any()
    assert (first[1].faf == again[1].faf).all() and (first[1].faf != other[1].faf).any()
    assert (first[1].colour == again[1].colour).all()


@pytest.mark.parametrize("seed", range(3))
def test_disc_is_on_the_side_of_the_eye(seed):
    assert fundus(seed, "left").disc[0] < 0.4 * 640 < 0.6 * 640 < fundus(seed, "right").disc[0]
    assert widefield(seed, "left", size=256).disc[0] < 120 < 136 < widefield(seed, "right", size=256).disc[0]


def test_fellow_eyes_share_pigment_but_not_vessels():
    def hue(drawn):
        red, green, blue = drawn.image[drawn.masks["fov"]].mean(axis=0)
        return np.array([green, blue]) / red

    left, right = ([fundus(seed, eye) for seed in range(3)] for eye in ("left", "right"))
    fellows = np.mean([abs(hue(left[i]) - hue(right[i])) for i in range(3)])
    strangers = np.mean([abs(hue(left[i]) - hue(right[i - 1])) for i in range(3)])
    assert fellows < strangers / 2
    assert correlation(left[0].masks["vessels"], right[0].masks["vessels"][:, ::-1]) < 0.3


@pytest.mark.parametrize("eye", ["left", "right"])
def test_anatomy_masks_match_the_picture(eye):
    drawn = fundus(0, eye)
    x, y, radius = drawn.disc
    disc, cup, vessels, fov = (drawn.masks[name] for name in ("disc", "cup", "vessels", "fov"))
    assert np.argwhere(disc).mean(axis=0) == pytest.approx((y, x), abs=0.5)
    assert disc.sum() == pytest.approx(np.pi * radius**2, rel=0.03)
    green, beside = drawn.image[..., 1], grown(vessels, 3) & fov & ~vessels
    assert green[cup & ~vessels].mean() > 1.1 * green[disc & ~cup & ~vessels].mean()
    assert green[disc & ~cup & ~vessels].mean() > 1.3 * green[fov & ~disc].mean()
    assert green[vessels].mean() < 0.85 * green[beside].mean()
    assert 0.05 < vessels[fov].mean() < 0.16


@pytest.mark.parametrize("seed", range(3))
def test_glaucoma_enlarges_the_cup_and_nothing_else(seed):
    healthy, ill = fundus(seed, "left"), fundus(seed, "left", glaucoma=True)
    for drawn, low, high in ((healthy, 0.25, 0.5), (ill, 0.6, 0.85)):
        assert low <= np.sqrt(drawn.masks["cup"].sum() / drawn.masks["disc"].sum()) <= high
        assert not drawn.masks["cup"][~drawn.masks["disc"]].any()
    assert (healthy.image == ill.image)[~grown(ill.masks["disc"], 5)].all()


@pytest.mark.parametrize("grade", [1, 2, 3, 4])
def test_grades_differ_only_at_their_lesions(grade):
    healthy, ill = fundus(1, "right"), fundus(1, "right", grade=grade)
    assert not any(healthy.masks[name].any() for name in LESIONS)
    assert [name for name in LESIONS if ill.masks[name].any()] == list(LESIONS[: (1, 3, 4, 4)[grade - 1]])
    tufts = ill.masks["vessels"] & ~healthy.masks["vessels"]
    assert tufts.any() == (grade == 4)

    change = ill.image[..., 1].astype(int) - healthy.image[..., 1]
    lesions = np.any([tufts, *(ill.masks[name] for name in LESIONS)], axis=0)
    assert not change[~grown(lesions, 12)].any()
    for name, sign in zip(LESIONS, (-1, -1, 1, 1), strict=True):
        if ill.masks[name].any():
            assert sign * np.median(change[ill.masks[name]]) > 15


def test_hard_cases_have_fewer_and_fainter_lesions():
    def signal(subtle):
        healthy, ill = (draw_fundus(1, "left", grade=grade, subtle=subtle, size=192) for grade in (0, 3))
        marked = ill.masks["exudates"] | ill.masks["haemorrhages"]
        return marked.sum(), cv2.absdiff(ill.image, healthy.image)[marked].mean()

    assert (np.divide(signal(True), signal(False)) < 0.6).all() and signal(True)[1] > 3


def test_age_fades_the_sheen_and_narrows_the_vessels_and_drusen_keep_to_the_macula():
    young, old, ill = (draw_fundus(1, "left", size=192, **signs) for signs in ({"age": 30}, {}, {"drusen": True}))
    x, y, radius = young.disc
    beside = grown(young.masks["disc"], 8) & ~young.masks["disc"]
    assert young.image[beside].mean() > 1.1 * old.image[beside].mean()
    assert young.masks["vessels"].sum() > 1.1 * old.masks["vessels"].sum()
    changed = (ill.image != old.image).any(axis=2)
    assert changed.sum() > 100 and distance_from(x + 5 * radius, y, changed.shape)[changed].max() < 4 * radius


@pytest.mark.parametrize("seed", range(3))
def test_oedema_thickens_the_retina_round_dark_cysts(seed):
    healthy, ill = (draw_scan(seed, "left", edema=edema, size=128) for edema in (False, True))
    assert ill.image.shape == (128, 192) and not healthy.fluid.any()
    assert ill.image[ill.fluid].mean() < 0.6 * ill.image[grown(ill.fluid, 2) & ~ill.fluid].mean()
    rise = (healthy.image > 50).argmax(axis=0) - (ill.image > 50).argmax(axis=0)
    assert np.median(rise[ill.fluid.any(axis=0)]) > 5


def test_sizes_show_the_same_scene():
    small, large = fundus(0, "left", grade=4, size=96), fundus(0, "left", grade=4, size=512)
    shrunk = cv2.resize(large.image, (120, 96), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(small.image, shrunk)[~grown(~small.masks["fov"], 2)].mean() < 3

    small, large = (widefield(0, "left", disease="rod_cone", size=size) for size in (256, 1024))
    shrunk = cv2.resize(large.faf, (256, 256), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(small.faf, shrunk).mean() < 3


@pytest.mark.parametrize("seed", range(6))
def test_vessels_taper_and_spare_the_fovea(seed):
    rng = np.random.default_rng(seed)
    for vessel in grow_tree(rng, rng, artery=seed % 2 == 0, reach=9, branches=54):
        assert abs(vessel.points - FOVEA).min() > 0.4
        assert (np.diff(vessel.flow) < 0).all()
        if vessel.parent is not None:
            assert vessel.points[0] == vessel.parent.points[vessel.fork]
            assert vessel.flow[0] < vessel.parent.flow[vessel.fork]


def test_widefield_disc_is_bright_in_colour_and_dark_in_faf():
    drawn = widefield(0, "right", size=512)
    assert drawn.colour.shape == (512, 512, 3) and drawn.faf.shape == (512, 512)
    assert drawn.colour.dtype == drawn.faf.dtype == np.uint8
    assert drawn.colour[..., 2].max() < 10
    assert not drawn.colour[:20].any() and not drawn.faf[:20].any()
    x, y, radius = drawn.disc
    assert radius == pytest.approx(0.013 * 512, rel=0.06)
    distance = distance_from(x, y, drawn.faf.shape) / radius
    disc, around = distance < 0.9, (distance > 1.3) & (distance < 2.5)
    assert drawn.colour[disc].mean() > 1.3 * drawn.colour[around].mean()
    assert drawn.faf[disc].mean() < 0.4 * drawn.faf[around].mean()


@pytest.mark.parametrize("seed", range(2))
def test_each_disease_shows_its_signs_near_the_disc(seed):
    drawn = {disease: widefield(seed, "left", disease=disease, size=512) for disease in DISEASES}
    assert len({pair.disc for pair in drawn.values()}) == 1
    x, y, radius = drawn["normal"].disc
    to_fovea = distance_from(x + 5 * radius, y + 0.5 * radius, (512, 512)) / radius
    seen = distance_from(x, y, (512, 512)) < 512 / 8

    def gain(disease, near, far):
        ring = seen & (to_fovea >= near) & (to_fovea < far)
        return drawn[disease].faf[ring] / drawn["normal"].faf[ring]

    assert gain("best", 0, 1).mean() > 1.5 and (gain("best", 4, 15) == 1).all()
    assert gain("choroideremia", 0, 1).mean() > 0.9 and gain("choroideremia", 7, 15).mean() < 0.5
    assert gain("rod_cone", 1.5, 2.7).mean() > 1.2 and gain("rod_cone", 9, 15).mean() < 0.8
    assert gain("stargardt", 0, 0.6).mean() < 0.5 and (gain("stargardt", 2, 7) > 1.25).mean() > 0.02


@pytest.mark.parametrize(
    ("draw", "name", "value"),
    [
        (draw_fundus, "eye", "both"),
        (draw_fundus, "grade", -1),
        (draw_fundus, "grade", 5),
        (draw_fundus, "size", 95),
        (draw_widefield, "disease", "amd"),
        (draw_widefield, "size", 255),
    ],
)
def test_bad_arguments_are_named(draw, name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        draw(**{"seed": 0, "eye": "left", name: value})
