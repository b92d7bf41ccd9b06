"""A raw test file gets what training recorded for it, whatever the model."""

import shutil

import numpy as np
import pytest
from PIL import Image

import retinalab as package
from commands import refusal, retinalab
from families import FAMILIES, SVM, UNET, raw_folder
from inference.made import read, saved


@pytest.mark.parametrize("family", FAMILIES)
def test_a_moved_run_gives_the_recorded_probabilities(trained, tmp_path, monkeypatch, family):
    run = trained(*FAMILIES[family])
    recorded, root = read(run / "predictions.csv"), raw_folder(run)
    listed = recorded[["image"]].assign(eye=recorded.id.str.partition("_")[2])
    if family == "pairs":
        listed["faf"] = [name if (root / name).exists() else "" for name in recorded.id + "_faf.jpg"]
        assert listed.faf.any()
    listed.to_csv(tmp_path / "listed.csv", index=False)
    moved = shutil.copytree(run, tmp_path / "moved", ignore=shutil.ignore_patterns("*.yaml", "*.csv"))
    monkeypatch.setenv("RETINALAB_CACHE", str(tmp_path / "no_cache"))

    retinalab("predict", moved, tmp_path / "listed.csv", "--root", root, "--fold", 0, "--out", tmp_path / "out.csv")

    found, columns = read(tmp_path / "out.csv"), [name for name in recorded if name.startswith("p_")]
    assert np.ptp(recorded[columns[0]]) > 1e-4
    np.testing.assert_allclose(found[columns], recorded[columns], atol=1e-5)
    assert list(found.prediction) == list(recorded.prediction)
    assert not (tmp_path / "no_cache").exists()


@pytest.mark.parametrize("segmenter", [UNET, SVM], ids=["unet", "svm"])
def test_a_segmenter_marks_the_recorded_pixels_and_writes_them_at_full_size(trained, tmp_path, segmenter):
    run = trained(*segmenter)
    recorded, root = read(run / "predictions.csv"), raw_folder(run)
    files = [root / name for name in recorded.image]
    predictor = package.load(run)
    assert [predictor.predict_one(file).lesions.sum() for file in files] == list(recorded.tp + recorded.fp)

    retinalab("predict", run, *files, "--out", tmp_path / "out.csv")

    table = read(tmp_path / "out.csv")
    field = recorded[["tp", "fp", "fn", "tn"]].sum(axis=1)
    np.testing.assert_allclose(table.lesion_share, (recorded.tp + recorded.fp) / field, atol=1e-6)
    for file, row in zip(files, table.itertuples(), strict=True):
        mask, photograph = np.asarray(Image.open(row.mask)), np.asarray(Image.open(file))
        assert mask.shape == photograph.shape[:2] == np.asarray(Image.open(row.overlay)).shape[:2]
        assert set(np.unique(mask)) <= {0, 255}
        assert (mask > 0).sum() / (photograph[..., 0] > 30).sum() == pytest.approx(row.lesion_share, abs=0.05)


def test_what_a_segmenter_cannot_do_is_refused(trained, tmp_path):
    run, image = trained(*UNET), saved(tmp_path / "a.png")
    assert "mask" in refusal("explain", run, image, "--out", tmp_path)
    assert "segmenter" in refusal("predict", run, image, "--sensitivity", 0.9, "--out", tmp_path / "out.csv")
