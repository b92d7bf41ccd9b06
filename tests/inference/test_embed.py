import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

import retinalab
from commands import refusal
from commands import retinalab as command
from inference.made import NETWORKS, fundus, random_model, run_of, saved
from retinalab.imaging.recipe import Recipe, Transforms
from retinalab.imaging.source import Source


@pytest.fixture
def images(tmp_path):
    return [saved(tmp_path / f"images/{n}.png", fundus(n).image) for n in range(3)]


def features(table):
    return torch.tensor(table.filter(like="feature_").to_numpy())


@pytest.mark.parametrize("name", ["lightcnn", "resnet", "vit", "probe", "curvelets"])
def test_a_runs_features_are_what_its_last_layer_classifies(tmp_path, images, name):
    models = [random_model(NETWORKS[name], seed=seed) for seed in (0, 1)]
    run = run_of(tmp_path / "run", *models)
    for fold, model in enumerate(models):
        last = model.steps or [each for each in model.modules() if isinstance(each, torch.nn.Linear)][-1]
        found = last(features(retinalab.embed(run, images, fold=fold or None))).softmax(dim=1)[:, 1].detach()
        np.testing.assert_allclose(found, retinalab.load(run, fold).predict(images).p_ill, atol=1e-4)


def test_a_backbones_features_are_timms_own_in_every_format(tmp_path, images):
    network = timm.create_model("test_resnet", num_classes=0).eval()
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    pixels = np.stack([Recipe(transforms=Transforms(64)).prepare(Source(path)) for path in images]) / 255
    normalised = (pixels - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    expected = network(torch.tensor(normalised).float().permute(0, 3, 1, 2)).detach()
    settings = ("transforms.size=64", f"model.network.weights={tmp_path}/weights.safetensors")
    for suffix in ("parquet", "csv", "npz"):
        command("embed", "test_resnet", tmp_path / "images", *settings, "--out", tmp_path / f"features.{suffix}")
    archive = np.load(tmp_path / "features.npz")
    assert list(archive["image"]) == list(map(str, images))
    tables = pd.read_parquet(tmp_path / "features.parquet"), pd.read_csv(tmp_path / "features.csv")
    for found in (archive["features"], *map(features, tables)):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_an_image_that_cannot_be_used_keeps_its_row(tmp_path, images):
    (tmp_path / "images/1.png").write_bytes(b"broken")
    saved(tmp_path / "images/3.png", np.full((90, 90, 3), 200, np.uint8))
    assert "1 of 4" in refusal("embed", "logreg", tmp_path / "images", "--out", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table.status) == ["ok", "failed", "ok", "not_a_retina"]
    assert list(table.feature_0.isna()) == [False, True, False, True]
    np.testing.assert_allclose(features(table)[2], features(retinalab.embed("logreg", images[2]))[0], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("lightcnn", "no pretrained weights"),
        ("resnet8", "Did you mean resnet18"),
        ("runs/absent", "holds no trained model"),
        ("logreg model.head.c=1", "no use for model.head.c"),
        ("logreg --fold 1", "only from a run"),
        ("logreg --out features.txt", ".parquet or .csv or .npz"),
    ],
)
def test_mistakes(tmp_path, images, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    source, *others = arguments.split()
    assert expected in refusal("embed", source, images[0], *others)
