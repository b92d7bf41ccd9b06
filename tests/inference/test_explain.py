"""Maps as users get them: over the photograph, in the right place."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import retinalab as package
from commands import refusal, retinalab
from inference.made import NETWORKS, fundus, random_model, run_of, saved
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import Geometry, Recipe, Transforms
from retinalab.imaging.widefield import Widefield
from retinalab.imaging.window import Window
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.preprocessed_image import PreprocessedImage, placed
from retinalab.inference.saliency.examples import report_example
from retinalab.inference.saliency.names import METHODS
from retinalab.models.heads.sklearn_layers import Neighbours
from retinalab.models.network import Model
from retinalab.models.networks.lightcnn import LightCnn

MIRRORING = Recipe(Geometry(widefield=Widefield(crop=96, stride=1)), Transforms(size=48))
CENTRE = (104, 76)  # of the crop, and off the photograph's own


def planted(path, seed, eye, spot):
    image = fundus(seed, eye).image.copy()
    if spot:
        cv2.circle(image, spot, 5, (255, 255, 150), -1)
    return Source(saved(path, image), eye=eye, disc=CENTRE)


def spot_finder(folder, architecture, steps=60):
    """A network trained to tell whether a lesion was planted, anywhere in the crop."""
    rng, images = np.random.default_rng(0), []
    for number in range(48):
        spot = tuple((CENTRE + rng.integers(-38, 39, 2)).tolist()) if number % 2 else None
        source = planted(folder / "train.bmp", number // 4 % 6, ("left", "right")[number // 2 % 2], spot)
        images.append(PreprocessedImage.of(source, MIRRORING).batch())
    model, batch = random_model(architecture, MIRRORING).train(), torch.cat(images)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(steps):
        rows = torch.randperm(48)[:16]
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(batch[rows]), rows % 2).backward()
        optimiser.step()
    return run_of(folder / "run", model)


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    return spot_finder(tmp_path_factory.mktemp("spots"), LightCnn(widths=(8, 8, 8), stem_stride=1))


@pytest.mark.parametrize(("eye", "spot"), [("left", (76, 56)), ("right", (76, 100)), ("left", (128, 98))])
def test_every_picture_points_at_the_planted_lesion(finder, tmp_path, eye, spot):
    source = planted(tmp_path / "eye.png", 9, eye, spot)
    options = ("--method", "all", "--steps", 16, "--out", tmp_path)
    retinalab("explain", finder, source.image, "--eye", eye, "--disc", *CENTRE, *options)
    photograph = np.asarray(Image.open(source.image))
    for method in METHODS.keys() - {"patches"}:
        picture = np.asarray(Image.open(tmp_path / f"eye.{method}.png"))
        assert picture.shape == photograph.shape
        added_blue = picture[..., 2] - 0.75 * photograph[..., 2]
        assert np.abs(added_blue[:, :50]).max() < 1, "the map reaches beyond the crop"
        peak = cv2.minMaxLoc(cv2.GaussianBlur(added_blue, (0, 0), 5))[3]
        assert np.hypot(*np.subtract(peak, spot)) < (24 if method == "gradcam" else 8), method  # a cell is 16 px


@settings(max_examples=60)
@given(st.floats(-0.3, 0.4), st.floats(-0.3, 0.4), st.floats(0.3, 1.2), st.floats(0.3, 1.2), st.booleans())
def test_placing_undoes_cutting(left, top, width, height, mirrored):
    window = Window(left, top, width, height, mirrored)
    for coordinate in np.mgrid[:90, :130].astype(np.float32):
        back = placed(window.cut(coordinate + 10, 200), window, coordinate.shape)
        covered = placed(np.ones((200, 200)), window, coordinate.shape) > 0
        share = (min(left + width, 1) - max(left, 0)) * (min(top + height, 1) - max(top, 0))
        assert covered.mean() == pytest.approx(share, abs=0.025)
        inner = cv2.erode(covered.view(np.uint8), np.ones((5, 5)), borderValue=0).view(bool)
        assert np.abs(back - coordinate - 10)[inner].max(initial=0) < 0.3


def test_pictures_replace_neither_each_other_nor_an_input(finder, tmp_path):
    for folder, seed in (("a", 0), ("b", 1)):
        saved(tmp_path / "in" / folder / "eye.png", fundus(seed).image)
    for _ in range(2):  # the second time, the first time's pictures lie among the inputs
        retinalab("explain", finder, tmp_path / "in", "--out", tmp_path / "in/maps")
    written = sorted((tmp_path / "in/maps").rglob("*.png"))
    assert [path.parts[-2:] for path in written] == [("a", "eye.gradcam.png"), ("b", "eye.gradcam.png")]
    clash = saved(tmp_path / "in/a/eye.gradcam.png")
    assert "would replace the input" in refusal("explain", finder, clash.parent, "--out", clash.parent)


def test_a_bad_file_loses_no_other_picture(finder, tmp_path):
    assert "1 of 2" in refusal("explain", finder, tmp_path / "absent.png", saved(tmp_path / "a.png"), "--out", tmp_path)
    assert (tmp_path / "a.gradcam.png").exists()


def test_a_method_without_meaning_is_named_and_draws_nothing(tmp_path, capsys):
    run, image = run_of(tmp_path / "run", random_model(NETWORKS["pixels"])), saved(tmp_path / "a.png")
    command = ("explain", run, image, "--out", tmp_path / "maps", "--steps", 2)
    assert "Grad-CAM has no meaning" in refusal(*command, "--method", "gradient,gradcam")
    assert "no class or label 'sick'" in refusal(*command, "--class", "sick")
    assert not (tmp_path / "maps").exists()
    retinalab(*command, "--method", "all")
    drawn = {path.suffixes[0][1:] for path in (tmp_path / "maps").glob("*.png")}
    assert drawn == {"gradient", "integrated_gradients", "guided_ig", "smoothgrad"}
    assert capsys.readouterr().err.count("has no meaning") == 3


def test_the_class_is_the_predicted_one_unless_named(finder, tmp_path):
    predictor, source = package.load(finder), planted(tmp_path / "eye.png", 9, "left", (90, 60))
    predicted, other = predictor.explain(source, "gradient"), predictor.explain(source, "gradient", "healthy")
    assert predicted.label == "ill"
    np.testing.assert_allclose(predicted.values, -other.values, atol=1e-7)


def test_the_report_gets_the_cheapest_map_that_has_meaning(tmp_path):
    source, pixels = Source(saved(tmp_path / "a.png", fundus(size=400).image)), random_model(NETWORKS["pixels"])
    neighbours = Model(pixels.network, [*pixels.steps, Neighbours(points=torch.eye(2), votes=torch.eye(2), ranks=[0])])
    found = [
        report_example(Ensemble.load(run_of(tmp_path / name, model)), source, ["ill"])
        for name, model in {"cnn": random_model(), "pixels": pixels, "knn": neighbours}.items()
    ]
    assert [(name, picture.shape) for name, picture in found[:2]] == [
        ("Grad-CAM", (256, 320, 3)),
        ("Vanilla gradient", (256, 320, 3)),
    ]
    assert found[2] is None
    assert report_example(Ensemble.load(tmp_path / "cnn"), source, []) is None
    assert "gradient is zero" in refusal("explain", tmp_path / "knn", source.image)
