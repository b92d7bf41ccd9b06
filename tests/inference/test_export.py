import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import retinalab as package
from commands import refusal, retinalab
from families import FAMILIES, SVM
from inference.made import NETWORKS, fundus, random_model, run_of, saved
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import Recipe, grey_levels
from retinalab.models.fitted import Affine
from retinalab.outputs import RECORD, Outputs


@pytest.mark.parametrize("family", ["lightcnn", "probe", "elm", "layers"])
def test_the_file_and_its_description_alone_give_the_predictions(trained, tmp_path, family):
    if family in NETWORKS:
        run = run_of(tmp_path / "run", *(random_model(NETWORKS[family], seed=seed) for seed in (0, 1)))
    else:
        run = trained(*FAMILIES[family])
    retinalab("export", run, "--out", tmp_path / "out/model.onnx")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [RECORD, "model.onnx", "model.onnx.json"]
    assert str(Path(package.__file__).parent).encode() not in (tmp_path / "out/model.onnx").read_bytes()

    about = json.loads((tmp_path / "out/model.onnx.json").read_text())
    files = [saved(tmp_path / f"{seed}.png", fundus(seed).image) for seed in range(5)]
    images = np.stack([grey_levels(Recipe(**about["recipe"]).prepare(Source(file))) for file in files])
    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    (found,) = session.run(None, {about["input"]["name"]: images.transpose(0, 3, 1, 2).astype(np.float32)})
    expected = package.load(run).predict(files)[[f"p_{name}" for name in about["classes"]]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_exudate_svm_is_refused_with_the_reason(trained, tmp_path):
    assert "NumPy" in refusal("export", trained(*SVM), "--out", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_that_onnx_does_not_match_is_refused_and_replaces_nothing(tmp_path, monkeypatch):
    run, out = run_of(tmp_path / "run", random_model(NETWORKS["pixels"])), tmp_path / "model.onnx"
    with Outputs().replacing(out) as scratch:
        scratch.write_text("an earlier export")
    monkeypatch.setattr(Affine, "forward", lambda self, x: x @ self.weight / (1 + torch.compiler.is_exporting()))
    assert "differ from torch's" in refusal("export", run, "--out", out)
    assert out.read_text() == "an earlier export"
    assert sorted(path.name for path in tmp_path.iterdir()) == [RECORD, "model.onnx", "run"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("retinalab.cli.predict.find_spec", lambda name: None)
    assert ".[onnx]" in refusal("export", "run")
    assert ".[serve]" in refusal("serve", "run")
