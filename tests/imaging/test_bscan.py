import cv2
import numpy as np
import pytest

from retinalab.imaging.recipe import Geometry, Recipe, Transforms
from retinalab.imaging.source import Source

RECIPE = Recipe(Geometry(modality="oct"), Transforms(size=96))


def view(folder, top=60, thickness=40, floor=10, gain=1.0, wedge=False, recipe=RECIPE):
    scan = np.zeros((300, 500))
    scan[top : top + thickness], scan[top + thickness : top + thickness + 10] = 90, 200
    scan = (floor + gain * scan).astype(np.uint8)
    if wedge:
        cv2.fillConvexPoly(scan, np.array([[0, 0], [400, 0], [0, 40]]), 255)
    cv2.imwrite(str(folder / "scan.png"), scan)
    return recipe.view(Source(folder / "scan.png"))


@pytest.mark.parametrize("change", [{"top": 150}, {"floor": 45, "gain": 0.5}, {"wedge": True}])
def test_a_scan_looks_the_same_at_any_depth_gain_and_padding(tmp_path, change):
    first, second = (view(tmp_path, **({"top": 80} | each)).pixels.astype(float) for each in ({}, change))
    assert np.abs(first - second).mean() < 2
    assert (second.min(), second.max()) == (1, 255)


def test_a_thick_retina_stays_thick_and_a_tall_one_stays_whole(tmp_path):
    thin, thick = ((view(tmp_path, thickness=each).pixels[:, 48, 0] > 60).sum() for each in (40, 90))
    assert thick / thin == pytest.approx(2, abs=0.1)
    window = view(tmp_path, top=30, thickness=190).window
    assert window.top <= 30 / 300
    assert window.top + window.height >= 230 / 300


def test_crop_none_keeps_the_frame(tmp_path):
    whole = Recipe(Geometry(modality="oct"), Transforms(size=96, crop="none"))
    assert (view(tmp_path, recipe=whole).window.height, view(tmp_path).window.height) == (1, 0.6)
