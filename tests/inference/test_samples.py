"""Models of patients, covariates, several labels and numbers, against arithmetic on their own weights."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from scipy.special import expit

import retinalab as package
from commands import refusal, retinalab
from inference.made import RECIPE, fundus, read, run_of, saved
from retinalab.data.covariates import Covariate, Covariates
from retinalab.errors import InputError
from retinalab.inference.saved import SavedThreshold, save_threshold
from retinalab.models.covariates import ScaleCovariates, beside
from retinalab.models.features.fixed import NoImage, Pixels
from retinalab.models.fitted import Affine
from retinalab.models.network import FrozenNetwork, Model
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

LABELS, AGE = MultiLabel.named("DR", "AMD", "other"), Continuous.named("age")
CLINICAL = Covariates((Covariate("Years ill"), Covariate("sex", ("female", "male"))))
MEAN = np.array([4, 0.25])
LISTED = "File;MRN;years_ill;Sex\n1_a.png;007;3,5;F\n2_a.png;p2;;M\n1_b.png;007;;female\n"


def linear(target, unit="patient", features=None, seed=0):
    """A model whose outputs are linear in the pixels, and in the covariates less their `MEAN`."""
    network = FrozenNetwork(features or Pixels(), RECIPE)
    width = network(network.example()).shape[1] + 2
    weight = np.random.default_rng(seed).normal(size=(width, target.outputs)) / width**0.5
    weight[-2:] = 0.3
    joined = beside(torch.nn.Sequential(), ScaleCovariates(mean=MEAN, gain=np.ones(2)))
    model = Model(network, [joined, Affine(weight=weight, bias=np.zeros(target.outputs))])
    model.unit, model.covariates = unit, CLINICAL
    return model


def by_hand(model, files, covariates):
    pixels = np.mean([RECIPE.prepare(package.Source(file)).transpose(2, 0, 1).ravel() / 255 for file in files], axis=0)
    return np.append(pixels, np.subtract(covariates, MEAN)) @ model.steps[-1].weight.numpy()


@pytest.fixture
def eyes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.csv").write_text(LISTED)
    return [saved(tmp_path / f"{name}.png", fundus(seed).image) for seed, name in enumerate(["1_a", "1_b", "2_a"])]


@pytest.fixture
def run(eyes, tmp_path):
    return run_of(tmp_path / "run", linear(LABELS), linear(LABELS, seed=1), target=LABELS)


def test_a_patient_is_the_mean_of_their_images_however_they_are_named(run, eyes):
    samples = [(eyes[:2], [3.5, 0]), (eyes[2:], [MEAN[0], 1])]
    expected = np.mean([[expit(by_hand(linear(LABELS, seed=s), *each)) for each in samples] for s in (0, 1)], axis=0)
    model, columns = package.load(run), ["p_DR", "p_AMD", "p_other"]

    table = model.predict("list.csv")

    np.testing.assert_allclose(table[columns], expected, atol=1e-5)
    assert (list(table.patient), list(table.imputed)) == (["007", "p2"], ["", "Years ill"])
    assert table.image[0] == "1_a.png;1_b.png"
    pd.testing.assert_frame_equal(model.predict(pd.read_csv("list.csv", sep=";", dtype=str)), table)
    for layout in ("image,patient,years ill,sex\n1_a.png;1_b.png,1", "OS,OD,years ill,sex\n1_a.png,1_b.png"):
        Path("other.csv").write_text(f"{layout},3.5,F\n2_a.png,{2 if 'patient' in layout else ''},,M\n")
        np.testing.assert_allclose(model.predict("other.csv")[columns], expected, atol=1e-5)
    found = model.predict_one(eyes[:2], covariates={"years ill": 3.5, "sex": "F"})
    assert list(found.probabilities.values()) == pytest.approx(expected[0], abs=1e-5)
    for option in (["--patient", "1"], ["--patient-pattern", r"^(\d)_"]):
        retinalab("predict", run, *eyes[:2], *option, "--covariate", "Years ill=3.5", "--covariate", "sex=f")
        np.testing.assert_allclose(read("predicted.csv")[columns], expected[:1], atol=1e-5)


def test_a_patient_with_an_unusable_image_or_no_id_gets_no_prediction(run, tmp_path):
    (tmp_path / "list.csv").write_text(LISTED + "gone.png;007;;\n2_a.png;;1;M\n")
    table = package.load(run).predict("list.csv")
    assert list(table.status) == ["failed", "ok", "failed"]
    assert "row 5: 'gone.png'" in table.reason[0] and "no patient id" in table.reason[2]


@pytest.mark.parametrize(
    ("listed", "arguments", "words"),
    [
        (LISTED.replace("MRN", "who"), "list.csv", "nothing says which of these 3"),
        (LISTED, ". --covariate sex=F --covariate years_ill=", "nothing says which of these 3"),
        (LISTED, "list.csv list.csv", "Several tables have the patients 007"),
        (LISTED, "list.csv --patient 1", "the table has 007, p2"),
        (LISTED.replace("Sex", "gender_id"), "list.csv", "no column 'sex'"),
        (LISTED.replace(";M\n", ";diverse\n"), "list.csv", "'diverse'"),
        (LISTED, "1_a.png --covariate sex=F", "also needs Years ill"),
        (LISTED, "list.csv --covariate sex=F", "gives it too"),
        (LISTED, "list.csv --covariate height=2", "no covariate 'height'"),
        (LISTED, "list.csv --threshold dr=0.2", "no threshold for 'dr'"),
        (LISTED, "", "Name some images"),
    ],
)
def test_nothing_is_guessed(run, tmp_path, listed, arguments, words):
    (tmp_path / "list.csv").write_text(listed)
    assert words in refusal("predict", run, *arguments.split())
    assert not (tmp_path / "predicted.csv").exists()


def test_each_label_has_its_own_threshold(run):
    for fold in (0, 1):
        save_threshold(run / f"fold_{fold}", SavedThreshold("youden", None, [1.0, 1.0, 1.0], [0.0, 1.0, 0.0]))
    rows = "1,1,0,0,1,1,1,0,0,0,0.999,0.001,0.999\n2,2,0,0,0,0,0,0,0,0,0.5,0.5,0.5\n3,3,0,0,,,1,0,0,0,0,0,0.001\n"
    headings = [f"{part}_{name}" for part in ("label", "prediction", "p") for name in LABELS.scheme.classes]
    (run / "val_predictions.csv").write_text(f"id,patient,repeat,fold,{','.join(headings)}\n{rows}")

    def called(*options):
        retinalab("predict", run, "list.csv", *options)
        row = read("predicted.csv").iloc[0]
        assert row.prediction == (
            ";".join(name for name in ("DR", "AMD", "other") if row[f"prediction_{name}"]) or "none"
        )
        return row.prediction

    assert called() == "DR;other"
    assert called("--fold", 0) == "none"
    assert called("--threshold", "DR=1") == "other"
    assert called("--threshold", "AMD=0", "--threshold", 1) == "AMD"
    assert called("--sensitivity", 1) == "AMD;other"


def test_a_map_holds_the_other_eye_and_the_covariates_fixed(run, eyes, tmp_path):
    number = run_of(tmp_path / "number", model := linear(AGE), target=AGE)
    predictor, given = package.load(number), {"Years ill": 60, "sex": None}
    found = predictor.predict_one(eyes[:2], covariates=given)
    assert found.value == pytest.approx(by_hand(model, eyes[:2], [60, MEAN[1]]).item(), abs=1e-4)
    weights = model.steps[-1].weight[:-2, 0].view(3, 64, 64).permute(1, 2, 0).numpy()
    np.testing.assert_allclose(predictor.explain(found, which=1).values, weights / 255 / 2, rtol=1e-4)
    with pytest.raises(InputError, match="no threshold"):
        predictor.threshold_for(0.9)

    predictor, given = package.load(run), {"Years ill": 9, "sex": "M"}
    found = predictor.predict_one(eyes[:2], covariates=given)
    images = torch.cat([sight.batch() for sight in found.sights]).requires_grad_()
    probability = predictor.ensemble(images, torch.tensor([0, 0]), torch.tensor([[9.0, 1]]))[0, 1]
    expected = torch.autograd.grad(probability.logit(), images)[0][1].permute(1, 2, 0)
    np.testing.assert_allclose(predictor.explain(found, "gradient", "AMD", which=1).values, expected, atol=1e-8)
    retinalab("explain", run, "list.csv", "--label", "AMD")
    assert sorted(path.name for path in tmp_path.glob("maps/*.png")) == [f"{eye.stem}.gradient.png" for eye in eyes]


def test_covariates_alone_need_no_image(eyes, tmp_path):
    run = run_of(tmp_path / "alone", linear(AGE, "image", NoImage()), target=AGE)
    (tmp_path / "bare.csv").write_text("Years ill,sex\n14,M\n,F\n")
    table = package.load(run).predict("bare.csv")
    assert list(table.row) == [2, 3] and list(table.prediction) == pytest.approx([0.3 * 10.75, 0.3 * -0.25])
    retinalab("predict", run, "--covariate", "years_ill=14", "--covariate", "sex=male")
    assert list(read("predicted.csv").prediction) == pytest.approx([0.3 * 10.75])
    assert "covariates alone" in refusal("explain", run, "list.csv")
    assert "covariates alone" in refusal("embed", run, "list.csv")


@pytest.mark.parametrize(("target", "unit"), [(LABELS, "patient"), (AGE, "image")])
def test_the_onnx_file_takes_patients_and_covariates(eyes, tmp_path, target, unit):
    retinalab("export", run_of(tmp_path / "run", model := linear(target, unit), target=target))
    about = json.loads((tmp_path / "model.onnx.json").read_text())
    groups = [eyes] if unit == "patient" else [[eye] for eye in eyes]
    table = pd.DataFrame({"Years ill": [""] * len(groups), "sex": "M"})
    inputs = {
        "images": np.stack([RECIPE.prepare(package.Source(eye)) for eye in eyes]).transpose(0, 3, 1, 2).astype("f"),
        "covariates": Covariates(**about["covariates"]["encoding"]).encode(table),
    }
    (found,) = onnxruntime.InferenceSession("model.onnx").run([about["output"]["name"]], inputs)
    expected = np.array([by_hand(model, files, [MEAN[0], 1]) for files in groups])
    np.testing.assert_allclose(found, expit(expected) if target is LABELS else expected, atol=1e-4)
