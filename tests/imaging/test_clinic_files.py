"""B-scans, disc crops and masks in the forms that devices and annotation tools save them."""

import cv2
import numpy as np
import pytest

import layouts
from own_data import load
from retinalab.data.masks import reference_masks
from retinalab.errors import InputError
from retinalab.imaging.appearance import looks_like_oct
from retinalab.imaging.capture import Photograph
from retinalab.imaging.recipe import Geometry, Recipe, Transforms
from retinalab.imaging.source import Source
from retinalab.inference.structure_maps import StructureMaps
from retinalab.targets.masks import Masks

OCT = Recipe(Geometry(modality="oct"), Transforms(size=96))
DISC = Transforms(size=96, crop="disc", disc_share=0.6, detect_crops=True)
NOISE = np.random.default_rng(0).integers(90, 150, (200, 200), np.uint8)


def scan():
    pixels = np.full((200, 312), 10, np.uint8)
    pixels[70:100], pixels[100:110], pixels[110:] = 90, 200, 40
    return pixels


def view(folder, pixels, recipe=OCT):
    cv2.imwrite(str(folder / "z.png"), pixels)
    return recipe.view(Source(folder / "z.png"))


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize("places", [(1,), (0, 1), (1, 0)])
def test_a_negative_or_a_scan_beside_its_infrared_picture_looks_like_the_plain_one(tmp_path, negative, places):
    plain, parts = view(tmp_path, scan()), (NOISE, 255 - scan() if negative else scan())
    found = view(tmp_path, np.hstack([parts[place] for place in places]))
    assert np.abs(found.pixels - plain.pixels.astype(int)).mean() < 2
    assert looks_like_oct(Photograph(tmp_path / "z.png"))
    bright = np.hstack([(NOISE < 0, scan() == 200)[place] for place in places])
    assert (found.window.cut_mask(bright, 96) != (found.pixels[..., 0] > 185)).mean() < 0.015


def test_a_shadow_is_not_the_edge_of_an_infrared_picture(tmp_path):
    pixels = scan()
    pixels[40:, :200] = NOISE[40:]
    assert view(tmp_path, pixels).window.width == 1


def test_a_scan_in_false_colours_keeps_them(tmp_path):
    coloured = cv2.applyColorMap(scan(), cv2.COLORMAP_JET)
    expected = cv2.resize(coloured[..., ::-1], (96, 96), interpolation=cv2.INTER_AREA)
    assert np.abs(view(tmp_path, coloured).pixels - expected.astype(int)).mean() < 3


def test_a_crop_is_seen_whole_and_alike_whether_declared_detected_or_in_a_border(tmp_path):
    crop = np.dstack([NOISE // 4, NOISE // 2, NOISE + 60])[:140]
    detected = view(tmp_path, crop, Recipe(transforms=DISC))
    np.testing.assert_array_equal(view(tmp_path, crop, Recipe(Geometry(disc_crops=True), DISC)).pixels, detected.pixels)
    bordered = view(tmp_path, np.pad(crop, ((50, 50), (20, 20), (0, 0))), Recipe(transforms=DISC))
    assert bordered.window.box((240, 240)) == pytest.approx((20, 20, 200, 200), abs=3)


@pytest.mark.parametrize(("row", "has_ratio"), [(20, True), (8, False), (88, False)])
def test_a_disc_that_is_cut_off_gives_no_ratio(row, has_ratio):
    distance = np.hypot(*(np.indices((96, 96)) - np.array([row, 48])[:, None, None]))
    maps = StructureMaps.of(Masks.of(("disc", "cup")), np.stack([20 - distance, 10 - distance]), np.ones((96, 96, 1)))
    vcdr, reason = maps.ratio(Recipe(transforms=DISC))
    assert vcdr == pytest.approx(0.5, abs=0.01) if has_ratio else vcdr is None and "cut off" in reason


def regions():
    """A rim of 1s round a cup of 2s."""
    return cv2.circle(cv2.circle(np.zeros((96, 128), np.uint8), (60, 48), 26, 1, -1), (60, 48), 12, 2, -1)


def read_back(root, pixels, **values):
    for n in range(3):
        layouts.picture(root / f"z{n}.png")
        cv2.imwrite(str(root / f"m{n}.png"), pixels)
    layouts.text(root / "labels.csv", "image,mask", *(f"z{n}.png,m{n}.png" for n in range(3)))
    return reference_masks(load(root, masks=True, mask_values=values), 0)


def test_a_disc_that_is_given_as_its_rim_includes_the_cup(tmp_path):
    masks = read_back(tmp_path, regions(), disc=[1], cup=[2])
    np.testing.assert_array_equal([masks["disc"], masks["cup"]], [regions() > 0, regions() > 1])


def test_a_blurred_edge_with_the_value_of_the_cup_is_no_cup(tmp_path):
    blurred = cv2.GaussianBlur(np.array([0, 255, 128], np.uint8)[regions()], (0, 0), 0.8)
    assert (read_back(tmp_path, blurred, disc=[255, 128], cup=[128])["cup"] != (regions() > 1)).sum() < 20


@pytest.mark.parametrize("disc", [[2], [1, 2]])
def test_a_cup_round_the_disc_is_refused(tmp_path, disc):
    with pytest.raises(InputError, match="cup surrounds the disc"):
        read_back(tmp_path, regions(), disc=disc, cup=[1])


def test_a_task_of_several_structures_asks_where_each_is(tmp_path):
    read_back(tmp_path, regions(), disc=[1], cup=[2])
    with pytest.raises(InputError, match=r"data\.mask_values=\{disc:.*data\.mask_columns"):
        load(tmp_path, masks=True, task="disc_cup")
