"""A model accepts the kind of image that it learned from, and marks other kinds."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest

import layouts
import retinalab
from commands import metrics_of, refusal, tiny
from commands import retinalab as command
from retinalab.datasets.synthetic.fundus import draw_fundus


def fundus(seed):
    return draw_fundus(seed, ("left", "right")[seed % 2], size=256).image


def mean_subtracted(seed):
    return cv2.addWeighted(image := fundus(seed), 4, cv2.GaussianBlur(image, (0, 0), 8), -4, 128)


def scan(seed):
    """Bright, speckled layers that bend across a dark frame."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:160, :384]
    depth = y - random.uniform(50, 80) - random.uniform(5, 20) * np.sin(x / 120 + random.uniform(0, 6))
    layers = sum(np.exp(-(((depth - level) / 3) ** 2)) for level in (0, random.uniform(12, 20), 35))
    return np.dstack([(20 + 150 * layers) * random.gamma(8, 1 / 8, y.shape)] * 3).clip(0, 255)


def screenshot(seed):
    screen = np.full((540, 960, 3), 28, np.uint8)
    screen[:24], screen[150:406, 400:656] = 70, cv2.resize(fundus(seed), (256, 256))
    return cv2.putText(screen, "Viewer", (20, 80), cv2.FONT_HERSHEY_SIMPLEX, 1, (230, 230, 230))


KINDS = {
    "fundus": fundus,
    "infrared": lambda seed: fundus(seed)[..., [1, 1, 1]],
    "crop": lambda seed: cv2.resize(fundus(seed)[80:176, 80:176], (256, 256)),
    "two eyes": lambda seed: np.hstack([fundus(seed), fundus(seed + 1)]),
    "screenshot": screenshot,
    "mean subtracted": mean_subtracted,
    "scan": scan,
    "noise": lambda seed: np.dstack([np.random.default_rng(seed).integers(256, size=(200, 200))] * 3),
    "blank": lambda seed: np.zeros((256, 256, 3)),
}


def training_command(folder, kind, *overrides):
    for seed in range(12):
        layouts.save(folder / "data" / str(seed % 2) / f"z{seed}.png", KINDS[kind](seed))
    data = ("data=folder", f"data.root={folder / 'data'}")
    return "train", *tiny("model=knn", *data, *overrides), f"hydra.run.dir={folder / 'run'}"


@pytest.mark.parametrize("kind", ["fundus", "infrared", "crop", "mean subtracted", "scan"])
def test_a_model_accepts_new_images_of_its_own_kind_and_no_others(tmp_path, kind):
    command(*training_command(tmp_path, kind, *["data.modality=oct"] * (kind == "scan")))
    files = {(name, seed): tmp_path / f"{name}{seed}.png" for name in KINDS for seed in (50, 51, 52)}
    for (name, seed), path in files.items():
        layouts.save(path, KINDS[name](seed))
    status = retinalab.load(tmp_path / "run").predict(files.values()).status.set_axis(pd.Index(list(files)))
    assert list(status[status == "ok"].index.get_level_values(0)) == [kind] * 3
    assert set(status["blank"]) == {"not_a_retina"}
    assert "unlike_training" in set(status) and "failed" not in set(status)
    assert set(retinalab.load(tmp_path / "run", check=False).predict(files.values()).status) == {"ok"}


def test_only_a_few_ranges_are_stored(trained):
    stored = json.loads((trained() / "fold_0/model.json").read_text())["training_images"]["image"]
    assert stored["waived"] == []
    assert np.shape(list(stored["ranges"].values())) == (8, 2)


def test_scans_are_noticed_and_then_need_no_fundus(tmp_path):
    assert "data.modality=oct" in refusal(*training_command(tmp_path, "scan"))
    assert "transforms.crop=none" in refusal(*training_command(tmp_path, "scan", "data.modality=oct", "model=elm"))
    command(*training_command(tmp_path, "scan", "data.modality=oct"))
    assert not [note for note in metrics_of(tmp_path / "run")["notes"] if "retina" in note or "same eye" in note]
    assert "data.modality=oct" in refusal(
        "evaluate",
        f"run={tmp_path / 'run'}",
        "data=demo",
        "data.patients=6",
        "data.size=96",
        f"hydra.run.dir={tmp_path / 'e'}",
    )


@pytest.mark.parametrize("model", ["model=lightcnn", "model=elm"])
def test_a_black_frame_is_used_and_named_as_the_audit_says(tmp_path, model):
    layouts.save(tmp_path / "data/0/black.png", KINDS["blank"](0))
    command(*training_command(tmp_path, "fundus", model))
    assert "black" in (tmp_path / "run/splits.csv").read_text()
    assert any("They are used all the same" in note for note in metrics_of(tmp_path / "run")["notes"])
    assert retinalab.load(tmp_path / "run").predict(tmp_path / "data/0/black.png").status[0] == "not_a_retina"
