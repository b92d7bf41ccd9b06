"""Scores of several structures, checked against masks that are compared pixel by pixel."""

from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

import layouts
from own_data import load
from retinalab.data.prepared import prepare
from retinalab.datasets.glaucoma import Origa
from retinalab.datasets.own_table import OwnTable
from retinalab.errors import InputError
from retinalab.evaluation.summary import summarise
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.imaging.window import Window
from retinalab.inference.structure_maps import StructureMaps
from retinalab.run_files import read_run_table
from retinalab.targets.cup_ratio import CupRatio
from retinalab.targets.kinds import target_of
from retinalab.targets.masks import Masks
from retinalab.targets.pixel_metrics import histograms
from retinalab.targets.structures import in_common
from retinalab.training.mask_comparison import compare_with_masks
from retinalab.training.mask_transfer import for_segmenter

SHAPE, SIZE, ROWS = (240, 300), 48, np.arange(4)
DISC_CUP = Masks.of(("disc", "cup"))


def parts(n):
    """A disc of 1s round a cup of 2s. The last is too tall for the crop."""
    disc = cv2.ellipse(np.zeros(SHAPE, np.uint8), (130 + 9 * n, 120), (22, 60 if n == 3 else 24), 0, 0, 360, 1, -1)
    return cv2.ellipse(disc, (130 + 9 * n, 120), (12, 8 + 2 * n), 0, 0, 360, 2, -1)


def prepared(root, **values):
    root.mkdir()
    field = cv2.circle(np.zeros(SHAPE, np.uint8), (150, 120), 115, 1, -1)[..., None]
    for n in ROWS:
        noise = np.random.default_rng(n).integers(20, size=(*SHAPE, 3))
        Image.fromarray((field * (noise + np.array([170, 80, 30]))).astype(np.uint8)).save(root / f"z{n}.png")
        Image.fromarray(parts(n)).save(root / f"m{n}.png")
    rows = [(f"z{n}.png", f"m{n}.png", 130 + 9 * n, 120) for n in ROWS]
    pd.DataFrame(rows, columns=["image", "mask", "disc_x", "disc_y"]).to_csv(root / "labels.csv", index=False)
    recipe = Recipe(transforms=Transforms(size=SIZE, crop="disc"))
    return prepare(load(root, masks=True, mask_values=values), recipe, root.parent / "cache", ROWS)


def nearly_right(data, target, row):
    """The output of a model that draws the cached masks a little too low."""
    layers = np.roll(data.targets[row], 1, axis=1).astype(np.float32) * 8 - 4
    return StructureMaps.of(target, np.stack([cv2.blur(layer, (3, 3)) for layer in layers]), data.images[row])


def test_anatomy_is_scored_on_whole_masks_at_their_own_size(tmp_path):
    data = prepared(tmp_path / "d", disc=[1, 2], cup=[2])
    found = [nearly_right(data, DISC_CUP, row) for row in ROWS]
    found[0] = StructureMaps.of(DISC_CUP, np.full((2, SIZE, SIZE), -5.0), data.images[0])
    compare_with_masks(found, data, ROWS, DISC_CUP).to_csv(tmp_path / "predictions.csv", index=False)
    table = read_run_table(tmp_path / "predictions.csv")
    metrics = summarise(table, target_of(table))
    for least, name in enumerate(DISC_CUP.structures, 1):
        truth = np.array([parts(n).ravel() >= least for n in ROWS])
        drawn = np.array([found[n].mask(name, data.targets.window(n), SHAPE).ravel() for n in ROWS])
        dice = [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in zip(truth, drawn, strict=True)]
        np.testing.assert_allclose(table[f"dice_{name}"], dice)
        assert dice[1] > 0.8
        assert metrics["structures"][name]["dice"] == pytest.approx(np.mean(dice))
        assert metrics["structures"][name]["f1"] == pytest.approx(f1_score(truth.ravel(), drawn.ravel()))
    reference = np.array([17 / 49, 21 / 49, 25 / 49, 29 / 121])
    np.testing.assert_allclose(table.vcdr_reference, reference)
    np.testing.assert_allclose(table.vcdr[1:3], reference[1:3], atol=0.04)
    assert (np.isnan(table.vcdr[0]), table.vcdr_reason[0], metrics["no_ratio"]) == (True, "no disc was found", 2)
    assert metrics["pooled"]["vcdr_mae"] == pytest.approx(np.abs(table.vcdr.fillna(0) - reference).mean())


def test_a_speck_or_a_ragged_mark_gives_no_ratio():
    speck, cross = np.full((2, 2, SIZE, SIZE), -5.0)
    speck[:, 20:23, 20:23] = cross[:, 20:26, 4:44] = cross[:, 4:44, 20:26] = 5
    recipe, image = Recipe(transforms=Transforms(size=SIZE, crop="disc")), np.ones((SIZE, SIZE, 1))
    for logits, word in ((speck, "small"), (cross, "ragged")):
        vcdr, reason = StructureMaps.of(DISC_CUP, logits, image).ratio(recipe)
        assert vcdr is None and word in reason


def test_a_lesion_beyond_the_crop_is_missed(tmp_path):
    data = prepared(tmp_path / "d", scar=[1, 2])
    target = data.samples.target
    found = [StructureMaps.of(target, np.ones((1, SIZE, SIZE)), data.images[row]) for row in ROWS]
    table = compare_with_masks(found, data, ROWS, target)
    shown = [data.targets.window(n).crop(parts(n) > 0).sum() / (parts(n) > 0).sum() for n in ROWS]
    assert shown[3] < 0.85
    np.testing.assert_allclose(table.tp / (table.tp + table.fn), shown, atol=0.01)


def test_arteries_and_veins_score_a_model_of_vessels(tmp_path):
    data, vessels = prepared(tmp_path / "d", arteries=[1], veins=[2]), Masks.of(["vessels"])
    assert in_common(("vessels",), data.samples.target.structures) == in_common(("artery", "vein"), ("Vessel",))
    assert (in_common(("disc", "cup"), ("cup", "artery")), in_common(("vessels",), ("vein",))) == (["cup"], [])
    found = [StructureMaps.of(vessels, np.ones((1, SIZE, SIZE)), data.images[row]) for row in ROWS]
    table = compare_with_masks(found, data, ROWS, vessels)
    assert list(table.tp_vessels + table.fn_vessels) == [(parts(n) > 0).sum() for n in ROWS]


@pytest.mark.parametrize("window", [Window(0.1, -0.2, 0.8, 1.0), Window(0.3, 0.3, 0.4, 0.5, mirrored=True)])
def test_a_mask_goes_back_to_where_it_was_cut(window):
    truth = np.roll(parts(0) > 0, 8, axis=1)
    logits = window.cut(truth.astype(np.float32), 96)[None] - 0.5
    back = StructureMaps.of(Masks.of(["vessels"]), logits, np.ones((96, 96, 1))).mask("vessels", window, SHAPE)
    assert (back != truth).sum() < 0.03 * truth.sum()


def test_mean_dice_leaves_out_empty_references_and_is_jackknifed_by_patient():
    random, target = np.random.default_rng(0), Masks.of(("a", "b"))
    truth = random.random((12, 2, 9, 9)) < 0.3
    truth[:3, 1] = False
    logits = random.normal(size=truth.shape) + truth
    counts = np.stack([histograms(*each, np.ones((9, 9), bool)) for each in zip(logits, truth, strict=True)])
    table, patients = target.prediction_table(pd.DataFrame(index=range(12)), counts), np.arange(12) // 2
    estimate = target.estimates(table, np.arange(12) // 6, patients, 6)["dice/b"]
    dice = np.array([f1_score(a.ravel(), b.ravel() > 0) for a, b in zip(truth[3:, 1], logits[3:, 1], strict=True)])
    assert estimate.value == pytest.approx(dice.mean())
    np.testing.assert_allclose(estimate.shifts + dice.mean(), [dice[patients[3:] != n].mean() for n in range(6)])


def test_the_ratio_ranks_glaucoma_and_calls_no_eye_positive():
    random = np.random.default_rng(0)
    ill = random.random(40) < 0.4
    ratios = np.where(np.arange(40) < 3, np.nan, random.uniform(0.2, 0.7, 40) + 0.2 * ill)
    table = pd.DataFrame({"id": range(40), "patient": range(40), "repeat": 0, "fold": 0, "vcdr": ratios})
    table = table.assign(label=np.where(ill, "glaucoma", "normal"), vcdr_reason="")
    metrics = summarise(table, target_of(table))
    assert (metrics["target"], list(metrics["pooled"]), metrics["no_ratio"]) == (CupRatio.kind, ["auroc", "aupr"], 3)
    assert metrics["pooled"]["auroc"] == pytest.approx(roc_auc_score(ill, np.nan_to_num(ratios)))


def test_a_disc_model_is_scored_on_masks_where_there_are_some_and_else_by_its_ratio(tmp_path):
    def chosen(data, target=DISC_CUP):
        return for_segmenter(SimpleNamespace(target=target), data, None)

    layouts.origa(bare := tmp_path / "bare")
    layouts.origa_kaggle(whole := tmp_path / "whole")
    assert [chosen(Origa(root=root)).task for root in (bare, whole)] == ["glaucoma", "disc_cup"]
    assert chosen(OwnTable(root=bare, mask_values={"cup": 2, "fovea": 3})).task == "cup"
    with pytest.raises(InputError, match="marks vessels, and ORIGA has no masks of them"):
        chosen(Origa(root=whole), Masks.of(["vessels"]))
    # The model must find the disc itself, though the reference masks say where it is.
    by_ratio = chosen(data := Origa(root=whole, task="glaucoma"))
    samples = data.sample_table(tmp_path / "cache", by_ratio.kind)
    assert samples.sources[0].disc and not by_ratio.inputs(samples).sources[0].disc
