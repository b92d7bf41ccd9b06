"""Every kind of target goes through every kind of model and every command, or is refused in a sentence."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import retinalab as package
from commands import metrics_of, refusal, retinalab, tiny
from families import SVM, UNET, raw_folder
from retinalab.app.results import Results
from retinalab.app.uploads import Eye, Submission, Upload
from tiny_auto import AUTO

LABELLED = {
    "classes": ("data.task=referable", "data.covariates=[age]"),
    "labels": ("data.task=diseases", "data.covariates=[age,sex]"),
    "number": ("data.task=age", "data.unit=patient", "data.covariates=[hba1c]"),
    "oct": ("data=demo_oct",),
}
MARKED = {name: (f"data.task={name}",) for name in ("disc_cup", "artery_vein", "lesions")}
TARGETS = LABELLED | MARKED
MODELS = {
    "network": ("model=cnn", "imf.band=none"),
    "head": ("model=logreg", "transforms.size=32"),
    "elm": ("model=elm", "search=none", "features.scales=[2]", "features.angles=8"),
    "covariates": ("model=covariates",),
    "auto": AUTO,
    "unet": (*UNET, "model.network.decoder=[8,8,8]"),
    "exudate_svm": SVM,
}
# Converting takes seconds, so each target and each new kind of network is exported once.
EXPORTED = {("labels", "network"), ("number", "auto"), ("oct", "head"), ("disc_cup", "unet"), ("artery_vein", "unet")}


def why_not(target, model):
    """Return words of the refusal, or None if the pair works."""
    if target == "oct":  # which has both labels and masks
        return {"elm": "optic disc", "covariates": "data.covariates", "exudate_svm": "use model=unet"}.get(model)
    if target in MARKED:
        return {"unet": None, "exudate_svm": "use model=unet"}.get(model, "image labels")
    return "masks" if model in ("unet", "exudate_svm") else None


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("target", TARGETS)
def test_a_pair_works_with_every_command_or_is_refused(trained, tmp_path, monkeypatch, target, model):
    monkeypatch.chdir(tmp_path)
    settings = (*TARGETS[target], *MODELS[model], "report.images=false")
    if words := why_not(target, model):
        message = refusal("train", *tiny(*settings))
        assert "\n" not in message
        assert words in message
        return

    run = trained(*settings)
    recorded, metrics = pd.read_csv(run / "predictions.csv"), metrics_of(run)
    root = raw_folder(run)
    main, predictor = metrics["main_metric"], package.load(run)

    # predict, also from a bundle, and evaluate repeat what the run recorded.
    found = predictor.predict(run / "predictions.csv", root=root)
    bundled = package.load(package.bundle(run, "bundle")).predict(run / "predictions.csv", root=root)
    pd.testing.assert_frame_equal(bundled, found)
    kept = [each for each in tiny(*settings) if each.startswith(("data.", "report.", "logger"))]
    again = package.evaluate(run, "demo_oct" if target == "oct" else "demo", overrides=kept)
    outputs = recorded.filter(regex="^p_|^vcdr$").columns.tolist() or ["prediction"] * (target == "number")
    np.testing.assert_allclose(found[outputs].astype(float), recorded[outputs], atol=2e-3)
    assert again.metrics["pooled"][main] == pytest.approx(metrics["pooled"][main], abs=2e-3)

    # report and compare score the same predictions.
    reported = package.report(run, "reported", overrides=["report.formats=[]"])
    assert reported.metrics["pooled"] == pytest.approx(metrics["pooled"], abs=1e-6, nan_ok=True)
    assert package.compare(run, shutil.copytree(run, "copy")).test.tolist() == pytest.approx(
        [metrics["pooled"][main]] * 2, abs=1e-6
    )

    image = root / recorded.image[0].partition(";")[0]
    blank = [part for name in predictor.covariates.headings for part in ("--covariate", f"{name}=")]
    eyes = [Eye({"image": Upload("a.jpg", image.read_bytes())})] * predictor.uses_images
    assert ("a.jpg" in Results(predictor, None, tmp_path).prediction(Submission(eyes), lambda: None)) == bool(eyes)
    if model in ("unet", "covariates"):
        assert "\n" not in refusal("explain", run, image, *blank, "--out", "maps")
    else:
        retinalab("explain", run, image, *blank, "--method", "gradient", "--out", "maps")
        assert list(tmp_path.glob("maps/*.png"))
    if model == "covariates":
        assert "\n" not in refusal("embed", run, image, "--out", "features.csv")
    else:
        assert np.isfinite(package.embed(run, image).select_dtypes("number").to_numpy()).all()
    if (target, model) in EXPORTED:
        retinalab("export", run, "--out", "model.onnx")
        assert json.loads((tmp_path / "model.onnx.json").read_text())["target"] == metrics["target"]
