"""Bundles hold a run's model and nothing of its patients."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import retinalab as package
from commands import refusal, retinalab, tiny
from inference.made import fundus, random_model, run_of, saved
from retinalab.data.covariates import Covariate, Covariates
from retinalab.imaging.source import Source
from retinalab.inference import bundle
from retinalab.models.branches import Branches
from retinalab.models.fitted import FeatureSet
from retinalab.models.heads.classical import EstimatorHead, KnnHead, MlpHead, SvmHead
from retinalab.models.network import Model
from retinalab.models.networks.backbones import Timm
from retinalab.reporting.model_card import export_bundle, model_card

RELEASED = sorted(path.parent for path in (Path(__file__).parents[1] / "fixtures").glob("format-*/*/metrics.json"))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder with a clinic's data, a `run` on it and that run's `bundle`."""
    top, numbers = tmp_path_factory.mktemp("study"), np.arange(24)
    rows = pd.DataFrame(
        {
            "image": [f"Ward_Q/Scan-{n}-Xylo.png" for n in numbers],
            "patient": [f"Zebedee{n // 2}" for n in numbers],
            "label": np.where(numbers // 2 % 2, "glaucoma", "normal"),
            "hospital": np.where(numbers < 12, "Quarrytown", "Wexborough"),
        }
    )
    for number, name in enumerate(rows.image):
        saved(top / "St_Ignatius" / name, fundus(number, size=96).image)
    rows.to_csv(top / "St_Ignatius" / "Gradings.csv", index=False)
    data = ["data=csv", f"data.root={top / 'St_Ignatius'}", "data.labels=Gradings.csv", "report.images=false"]
    settings = ["model=logreg", "transforms.size=16", "split=group", "split.column=hospital"]
    retinalab("train", *tiny(*data, *settings), f"hydra.run.dir={top / 'run'}")
    retinalab("export", top / "run", "--bundle", top / "bundle")
    return top


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_its_bytes_hold_no_id_name_path_or_signature(study):
    files = contents(study / "bundle")
    folds = {f"fold_{number}/model.{suffix}" for number in (0, 1) for suffix in ("json", "safetensors")}
    assert set(files) == folds | {"features.safetensors", "bundle.json", "MODEL_CARD.md"}
    words = ["Zebedee", "Xylo", "Ward_Q", "Ignatius", "Gradings", "Quarrytown", "Wexborough", study.name]
    signatures = [array.tobytes()[:16] for array in load_file(study / "run" / "seen.safetensors").values()]
    for secret in [word.encode() for word in words] + [each for each in signatures if len(set(each)) > 8]:
        assert secret in b"".join(contents(study / "run").values())
        assert secret.lower() not in b"".join(files.values()).lower()


def test_it_predicts_and_explains_exactly_as_the_run_does(study):
    run, given = package.load(study / "run"), package.load(study / "bundle")
    images = sorted(study.glob("St_Ignatius/*/*.png"))[:4]
    pd.testing.assert_frame_equal(given.predict(images), run.predict(images), check_exact=True)
    assert np.array_equal(given.explain(images[0]).values, run.explain(images[0]).values)
    assert given.threshold == run.threshold is not None
    assert given.threshold_for(0.95) == run.threshold_for(0.95)
    assert package.load(study / "bundle", 1).threshold == package.load(study / "run", 1).threshold
    with pytest.raises(package.InputError, match=r"0\.9, 0\.95"):
        given.threshold_for(0.93)


def test_its_card_gives_the_runs_score_and_threshold(study):
    text, given = (study / "bundle" / "MODEL_CARD.md").read_text("utf-8"), package.load(study / "bundle")
    auroc = json.loads((study / "run" / "metrics.json").read_text("utf-8"))["pooled"]["auroc"]
    assert f"| AUROC | {auroc:.3f} |" in text
    assert float(text.split("| glaucoma | ")[1].split()[0]) == pytest.approx(given.threshold, abs=1e-3)
    assert "12 images of 6 patients" in text
    assert model_card(given.run, given.ensemble).summary.startswith(f"AUROC {auroc:.3f}")


def test_one_fold_is_bundled_alone_and_a_lost_fold_is_noticed(study, tmp_path):
    export_bundle(study / "run", tmp_path / "one", 1)
    assert package.load(tmp_path / "one").threshold == package.load(study / "run", 1).threshold
    shutil.copytree(study / "bundle", tmp_path / "cut", ignore=shutil.ignore_patterns("fold_1"))
    assert "2 folds" in refusal("predict", tmp_path / "cut", saved(tmp_path / "a.png"), "--out", tmp_path / "a.csv")


def test_no_file_is_overwritten_and_a_failure_leaves_nothing(study, tmp_path, monkeypatch):
    saved(tmp_path / "mine" / "a.png")
    before = contents(tmp_path)
    for folder in (tmp_path / "mine", tmp_path / "mine" / "a.png", study / "run"):
        with pytest.raises(package.InputError, match="not an empty folder"):
            export_bundle(study / "run", folder)
    monkeypatch.setattr(bundle, "write_json", lambda *_: 1 / 0)
    (tmp_path / "empty").mkdir()
    for name in ("empty", "new"):
        with pytest.raises(ZeroDivisionError):
            export_bundle(study / "run", tmp_path / name)
    assert contents(tmp_path) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "mine"]


@pytest.mark.parametrize("run", RELEASED, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_released_run_bundles(run, tmp_path):
    export_bundle(run, tmp_path)
    first = pd.read_csv(run.with_suffix(".csv")).reindex(columns=["image", "faf"]).iloc[0].dropna()
    source = Source(*(run.parent / name for name in first))
    expected = package.load(run).predict(source)
    pd.testing.assert_frame_equal(package.load(tmp_path).predict(source), expected, check_exact=True)
    assert not [id for id in pd.read_csv(run / "splits.csv").id if id.encode() in b"".join(contents(tmp_path).values())]


@pytest.mark.parametrize(
    ("head", "keeps_samples"),
    [
        (KnnHead(), True),
        (SvmHead(), True),
        (MlpHead(epochs=1), False),
        (EstimatorHead(SVC(kernel="linear")), True),
        (EstimatorHead(make_pipeline(KernelPCA(2), LogisticRegression())), True),
        (EstimatorHead(BaggingClassifier(KNeighborsClassifier(), 2)), True),
        (EstimatorHead(make_pipeline(StandardScaler(), LinearSVC())), False),
        (EstimatorHead(ExtraTreesClassifier(2)), False),
    ],
)
def test_a_head_that_keeps_training_samples_is_refused(head, keeps_samples, tmp_path):
    features, numbers = np.random.default_rng(0).normal(size=(12, 2)).astype(np.float32), np.arange(12)
    fitted = head.fit(FeatureSet(features, numbers % 2, numbers, 2), 0).module
    run = run_of(tmp_path / "run", Model(random_model().network, [Branches.of([(slice(None), fitted)])]))
    stored = b"".join(contents(run).values())
    assert any(row.tobytes() in stored or row.astype(float).tobytes() in stored for row in features) == keeps_samples
    if keeps_samples:
        with pytest.raises(package.InputError, match="features of training images"):
            export_bundle(run, tmp_path / "bundle")
    else:
        export_bundle(run, tmp_path / "bundle")
    assert (tmp_path / "bundle").exists() != keeps_samples


def test_a_covariate_of_ids_and_a_path_in_a_networks_settings_are_refused(study, tmp_path):
    model = random_model()
    model.covariates = Covariates((Covariate("name", ("zebedee3", "other")),))
    shutil.copy(study / "run" / "splits.csv", run_of(tmp_path / "ids", model))
    with pytest.raises(package.InputError, match="covariate 'name' holds the ids"):
        export_bundle(tmp_path / "ids", tmp_path / "bundle")
    options = {"pretrained_cfg_overlay": {"file": "/data/St_Ignatius/start.pth"}}
    run_of(tmp_path / "path", random_model(Timm("test_resnet", pretrained=False, options=options)))
    with pytest.raises(package.InputError, match="St_Ignatius"):
        export_bundle(tmp_path / "path", tmp_path / "bundle")
