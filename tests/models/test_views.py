"""The views of model=auto, the plan that lists them, and the map of their patches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from inference.made import CLASSES, fundus, saved
from retinalab.imaging.recipe import Geometry, Recipe, Transforms
from retinalab.imaging.source import Source
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage
from retinalab.inference.saliency.maps import saliency_map
from retinalab.methods.auto_plan import Encoder, fine_tuning_plan, frozen_plan
from retinalab.models.features.view_statistics import View, ViewStatistics
from retinalab.models.features.views import coloured, framed
from retinalab.models.fitted import Affine
from retinalab.models.network import FrozenNetwork, Model
from retinalab.models.networks.backbones import Timm
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme

TINY = Timm("test_vit", pretrained=False)
ENCODERS = {"vit": Encoder("ViT", TINY, (5, 7, 9, 11), 1.0)}
MARKED = Recipe(transforms=Transforms(size=256, disc_share=0.25, mark_disc=True))


def batch(pixels):
    return torch.tensor(pixels).permute(2, 0, 1)[None] / 255


def test_the_disc_view_is_the_crop_that_a_recipe_makes_and_a_ready_crop_stays_whole(tmp_path):
    files = Source(saved(tmp_path / "eye.png", fundus(size=256).image), disc=(170.0, 110.0))
    crop = Recipe(transforms=Transforms(size=64, crop="disc", disc_share=0.25)).prepare(files)
    assert (framed(batch(MARKED.prepare(files)), "disc", 64)[0] - batch(crop)).abs().mean() < 0.01
    ready = replace(MARKED, geometry=Geometry(disc_crops=True)).prepare(Source(saved(tmp_path / "crop.png", crop)))
    assert (framed(batch(ready), "disc", 64)[0] - batch(crop)).abs().mean() < 0.01


@pytest.mark.parametrize("colour", ["even", "standard"])
def test_exposure_hardly_changes_a_normalised_view(colour):
    pixels, inside = framed(batch(fundus().image), "field", 112)
    usual, dark = (coloured(each, inside, colour) for each in (pixels, 0.7 * pixels))
    assert (usual - dark).abs().mean() < 0.1 * (usual - 0.5).abs().mean()


@given(st.integers(10, 60_000), st.floats(0.1, 300), st.booleans())
def test_a_plan_keeps_to_its_budget_unless_one_view_is_too_much(images, minutes, on_gpu):
    plan = frozen_plan(images, 2000, Recipe(), ENCODERS, 224, minutes, on_gpu)
    assert plan.minutes <= minutes + 0.05 or len(plan.views) == 1
    assert set(plan.views) <= set(frozen_plan(images, 2000, Recipe(), ENCODERS, 224, 2 * minutes, on_gpu).views)
    assert plan.recipe(Recipe()).transforms.size >= 224 * max(view.tiles for view in plan.views)


@pytest.mark.parametrize(
    ("geometry", "side", "expected"),
    [
        (Geometry(), 2000, [("field", 1), ("disc", 1), ("field", 2), ("field", 4)]),
        (Geometry(), 512, [("field", 1), ("disc", 1), ("field", 2)]),
        (Geometry(disc_crops=True), 2000, [("disc", 1)]),
        (Geometry(modality="oct"), 500, [("field", 1), ("field", 2)]),
    ],
)
def test_a_plan_has_the_views_that_the_images_can_show(geometry, side, expected):
    plan = frozen_plan(500, side, Recipe(geometry), ENCODERS, 224, 10, False)
    assert [(view.frame, view.tiles) for view in plan.views] == expected
    assert plan.recipe(Recipe(geometry)).transforms.mark_disc == (geometry == Geometry())


@pytest.mark.parametrize(
    ("count", "on_gpu", "expected"), [(3000, True, True), (3000, False, False), (500, True, False)]
)
def test_fine_tuning_takes_both_data_and_time(count, on_gpu, expected):
    assert bool(fine_tuning_plan(count, count, 2000, 1.0, 224, 60, on_gpu, 40)) == expected


@pytest.mark.parametrize("view", [View("vit", "field", "even", (0,), tiles=4), View("vit", "disc", "plain", (0,))])
def test_the_map_of_patches_peaks_on_the_spot_that_the_head_responds_to(tmp_path, view):
    torch.manual_seed(0)
    network, clean = FrozenNetwork(ViewStatistics({"vit": TINY}, (view,), 64), MARKED), fundus(size=256).image
    spotted = clean.copy()
    spotted[90:102, 150:162] = (20, 90, 250)
    without, sight = (
        PreprocessedImage.of(Source(saved(tmp_path / f"{n}.png", each), disc=(170.0, 110.0)), MARKED)
        for n, each in enumerate((clean, spotted))
    )
    change = (network(sight.batch()) - network(without.batch()))[0]
    head = Affine(weight=torch.stack([0 * change, change], dim=1), bias=torch.zeros(2))
    ensemble = Ensemble({0: Model(network, [head])}, Classes(LabelScheme.of("", *CLASSES)))
    heat = sight.placed(saliency_map(ensemble, sight, "patches", "ill").values[..., 0])
    assert np.hypot(*np.subtract(np.unravel_index(heat.argmax(), heat.shape), (96, 156))) < 14
