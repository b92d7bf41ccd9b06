"""Users' own networks, heads and datasets: what is saved, what is loaded, and what is refused before training."""

import io
import json
import sys
import time
import zipfile
from importlib.metadata import EntryPoint

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file, save_file
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, StackingClassifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from torch import nn

import layouts
import retinalab
from commands import refusal, tiny
from inference.made import fundus, random_model, run_of, saved
from retinalab import registry
from retinalab.configuration.building import as_dict, build
from retinalab.configuration.composing import composed
from retinalab.datasets.synthetic.cohort import FundusCohort
from retinalab.inference import batching
from retinalab.models.fitted import FeatureSet
from retinalab.models.heads.classical import EstimatorHead
from retinalab.models.network import Architecture
from retinalab.models.networks.registered import RegisteredNetwork
from retinalab.settings import settings
from retinalab.training.wandb_tracker import shareable


@pytest.fixture(autouse=True)
def _empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "PLUGINS", {})


class Small(nn.Module):
    input_mean, input_std = (0.4, 0.3, 0.2), (0.2, 0.2, 0.2)

    def __init__(self, num_classes, in_chans, widths=(4, 6)):
        super().__init__()
        assert isinstance(widths, tuple)
        self.first, self.second = nn.Conv2d(in_chans, widths[0], 3, 4), nn.Conv2d(*widths, 3, 4)
        self.again, self.head = self.second, nn.LazyLinear(num_classes)  # tied and lazy

    def forward(self, images):
        maps = self.second(self.first(images).relu_()).relu_()
        return self.head(maps.view(len(maps), -1))


class Pixelwise(nn.Conv2d):
    def __init__(self, num_classes, in_chans):
        super().__init__(in_chans, num_classes, 3, padding=1)


class NearestMean(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.classes_ = np.unique(y)
        self.means_ = np.stack([x[y == label].mean(axis=0) for label in self.classes_])
        return self

    def decision_function(self, x):
        return -np.linalg.norm(x[:, None] - self.means_, axis=2)


@settings
class Linear(Architecture):
    bias: bool = True

    def build(self, outputs, channels, size):
        return nn.Sequential(nn.Flatten(), nn.Linear(channels * size**2, outputs, self.bias))


def train(value, folder, *overrides, **options):
    retinalab.register("mine", **options)(value)
    return retinalab.train(model="mine", overrides=tiny("report.images=false", *overrides), out=folder / "run")


@pytest.mark.parametrize(
    "value",
    [Small, Linear, NearestMean, RidgeClassifier, make_pipeline(StandardScaler(), ExtraTreesClassifier(5))],
    ids=["module", "architecture", "own estimator", "class", "pipeline"],
)
def test_what_is_registered_predicts_its_recorded_probabilities_after_loading(tmp_path, shared_dir, value):
    run = train(value, tmp_path)
    images = FundusCohort(12, 128, 0).write(shared_dir / "cache/generated")
    found = retinalab.load(run).predict(images / name for name in run.predictions.image)
    np.testing.assert_allclose(found.p_referable, run.predictions.p_referable, atol=1e-4)
    assert np.ptp(found.p_referable) > 1e-4


def test_a_registered_network_is_explained_and_needs_its_code_to_load(tmp_path, shared_dir):
    run = train(Small, tmp_path, "transforms.colour=grey", "model.network.widths=[3,5]")
    image = FundusCohort(12, 128, 0).write(shared_dir / "cache/generated") / run.predictions.image[0]
    maps = [retinalab.load(run).explain(image, "gradcam", label).values for label in run.metrics["classes"]]
    assert max(map(np.max, maps)) > 0
    assert retinalab.embed(run, image).filter(like="feature_").shape == (1, 5 * 4 * 4)
    registry.PLUGINS.clear()
    assert "'mine' is not registered" in refusal("predict", run.path, image, "--out", tmp_path / "out.csv")


class KeepsItsInput(nn.Linear):
    def __init__(self, num_classes, in_chans):
        super().__init__(in_chans, num_classes)

    def forward(self, images):
        self.colours = images.mean(dim=(2, 3))
        time.sleep(0.1)  # as if other layers ran
        return super().forward(self.colours)


def test_a_network_that_keeps_activations_in_attributes_never_mixes_up_images(tmp_path, monkeypatch):
    retinalab.register("mine")(KeepsItsInput)
    monkeypatch.setattr(batching, "cpu_count", lambda: 3)
    model = retinalab.load(run_of(tmp_path / "run", random_model(RegisteredNetwork("mine"))), check=False)
    files = [saved(tmp_path / f"{level}.png", fundus().image // level) for level in (1, 2, 3)]
    alone = [model.predict_one(file).probabilities["ill"] for file in files]
    assert np.ptp(alone) > 1e-3
    np.testing.assert_allclose(model.predict(files).p_ill, alone, atol=1e-6)


def test_a_registered_segmenter(tmp_path, shared_dir):
    run = train(Pixelwise, tmp_path, "model.patch=32", "model.patches=8", target="masks")
    image = FundusCohort(12, 128, 0).write(shared_dir / "cache/generated") / run.predictions.image[0]
    assert retinalab.load(run).predict_one(image).lesions.sum() == run.predictions.tp[0] + run.predictions.fp[0]


def test_a_module_can_be_the_target_of_a_yaml_file(tmp_path):
    layouts.text(
        tmp_path / "conf/model/other.yaml",
        "# @package _global_",
        "defaults: [_network, _self_]",
        "model: {name: Other, network: {_target_: torch.nn.Identity}}",
    )
    arguments = ("train", "--config-dir", tmp_path / "conf", *tiny("model=other"), f"hydra.run.dir={tmp_path}/run")
    assert "Identity is not registered" in refusal(*arguments)
    retinalab.register("same")(nn.Identity)
    assert "must return logits of shape (2, 2)" in refusal(*arguments)


class Forgetful(Small):
    def __init__(self, num_classes, in_chans):
        super().__init__(num_classes, in_chans)
        self.offset = torch.randn(num_classes)

    def forward(self, images):
        return super().forward(images) + self.offset


class TwoHeads(Small):
    def forward(self, images):
        logits = super().forward(images)
        return (logits, logits) if self.training else logits


class NoClasses(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)


class WrongSize(nn.Linear):
    def __init__(self, num_classes):
        super().__init__(5, num_classes)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Forgetful, "neither a parameter nor a buffer"),
        (TwoHeads, "in training mode it returns tuple"),
        (KNeighborsClassifier(30), "cannot be fitted to 24 samples"),
        (NoClasses, "must take num_classes"),
        (WrongSize, r"fails on a batch of shape \(2, 3, 64, 64\)"),
        (LinearRegression, "Use a classifier as its head"),
        (make_pipeline(StandardScaler(), NearestMean()), "NearestMean, which a saved model may not name"),
        (make_pipeline(FunctionTransformer(lambda x: x), RidgeClassifier()), "which a saved model may not name"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_training(tmp_path, value, expected):
    with pytest.raises(retinalab.InputError, match=expected):
        train(value, tmp_path)
    assert not (tmp_path / "run").exists()


def test_an_unregistered_architecture_is_refused_before_training(tmp_path):
    network = {"_target_": f"{__name__}.Linear"}
    layouts.text(
        tmp_path / "model/other.yaml",
        "# @package _global_",
        "defaults: [_network, _self_]",
        f"model: {json.dumps({'name': 'x', 'network': network})}",
    )
    with pytest.raises(retinalab.InputError, match="Linear is not registered"):
        retinalab.train(model="other", overrides=tiny(), config_dir=tmp_path, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("present", [[0, 1], [0, 1, 2], [0, 2]])
def test_an_estimator_head_gives_scikit_learns_probabilities(present):
    random = np.random.default_rng(0)
    labels = np.resize(present, 60)
    x = (random.normal(size=(60, 4)) + labels[:, None] / 2).astype(np.float32)
    module = EstimatorHead(LinearDiscriminantAnalysis()).fit(FeatureSet(x, labels, np.arange(60), 3), 0).module
    expected = LinearDiscriminantAnalysis().fit(x, labels).predict_proba(x)
    np.testing.assert_allclose(module(torch.from_numpy(x)).softmax(dim=1)[:, present], expected, atol=1e-5)


def test_loading_imports_nothing_that_a_file_names(tmp_path, monkeypatch):
    run = train(RidgeClassifier, tmp_path).path
    layouts.text(tmp_path / "unwanted.py", "class RidgeClassifier: ...")
    monkeypatch.syspath_prepend(tmp_path)
    tensors = load_file(run / "fold_0/model.safetensors")
    (key,) = (key for key in tensors if key.endswith("content"))
    with (
        zipfile.ZipFile(io.BytesIO(tensors[key].tobytes())) as old,
        zipfile.ZipFile(changed := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"sklearn.linear_model._ridge", b"unwanted"))
    save_file(tensors | {key: np.frombuffer(changed.getvalue(), np.uint8)}, run / "fold_0/model.safetensors")
    with pytest.raises(retinalab.InputError, match=r"unwanted\.RidgeClassifier"):
        retinalab.load(run)
    description = json.loads((run / "fold_0/model.json").read_text())
    for kind in ("unwanted.RidgeClassifier", "plugin:unwanted.RidgeClassifier", "plugin:unwanted"):
        (run / "fold_0/model.json").write_text(json.dumps(description | {"steps": [kind]}))
        with pytest.raises(retinalab.InputError):
            retinalab.load(run)
    assert "unwanted" not in sys.modules


def test_an_estimator_that_behaves_differently_after_loading_is_refused(tmp_path, monkeypatch):
    run = train(RidgeClassifier, tmp_path)
    assert "runs outside torch" in refusal("export", run.path, "--out", tmp_path / "model.onnx")
    monkeypatch.setattr(RidgeClassifier, "decision_function", lambda self, x: x.sum(axis=1))
    with pytest.raises(retinalab.InputError, match="does not repeat its saved output"):
        retinalab.load(run)


def test_a_dataset_class_is_asked_what_a_table_is_asked(tmp_path):
    class Study(retinalab.RetinaData):
        def read(self, files):
            rows = range(len(files.paths))
            return pd.DataFrame(
                {"image": files.paths, "label": [n // 2 % 2 for n in rows], "who": [f"P{n // 2}" for n in rows]}
            )

    for n in range(24):
        layouts.picture(tmp_path / f"d/z{n}.png", n)
    with pytest.raises(retinalab.InputError, match=r"data\.columns\.patient=who"):
        Study(root=tmp_path / "d").sample_table(tmp_path / "cache")
    data = Study(root=tmp_path / "d", columns={"patient": "who"})
    before = dict(vars(data.reader))
    samples = data.sample_table(tmp_path / "cache")
    assert (samples.info.title, samples.table.patient.nunique()) == ("Study", 12)
    assert vars(data.reader) == before


def test_an_entry_point_registers_its_class(monkeypatch):
    point = EntryPoint("from_package", "torch.nn:Identity", registry.ENTRY_POINTS)
    monkeypatch.setattr(registry, "entry_points", lambda group: [point] * (group == "retinalab.plugins"))
    registry._load_entry_points.__wrapped__()
    assert registry.lookup("from_package").value is nn.Identity


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("resnet18", Small, "retinalab's own"), ("my net", Small, "letters"), ("mine", nn.ReLU(), "instance of ReLU")],
)
def test_what_cannot_be_registered(name, value, expected):
    with pytest.raises(retinalab.InputError, match=expected):
        retinalab.register(name)(value)


def test_a_datasets_own_arguments_are_settings_and_are_not_sent():
    @retinalab.register("study")
    class Study(retinalab.RetinaData):
        def __init__(self, *, excluded=("Smith",), **common):
            super().__init__(**common)
            self.excluded = excluded

    with composed("config", ["data=study", "data.root=x", "data.excluded=[Jones]"]) as job:
        assert build(job.config, "data").excluded == ["Jones"]
        sent = shareable(as_dict(job.config))
    assert "Jones" not in str(sent) and sent["data"]["batch_size"] == 16


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(decision_function_shape="ovo"),
        GridSearchCV(SVC(), {"C": [1, 2]}, cv=2, scoring="balanced_accuracy"),
        StackingClassifier([("svm", SVC()), ("lda", LinearDiscriminantAnalysis())], cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimators_scores_belong_to_the_right_classes(estimator):
    labels = np.arange(60) % 3
    x = (np.random.default_rng(0).normal(size=(60, 3)) + 8 * np.eye(3)[labels]).astype(np.float32)
    module = EstimatorHead(estimator).fit(FeatureSet(x, labels, np.arange(60), 3), 0).module
    assert module(torch.from_numpy(x)).argmax(dim=1).tolist() == labels.tolist()


def test_a_changed_forward_is_noticed_on_loading_and_on_resuming(tmp_path, monkeypatch):
    settings, forward = ("split=cv5", "split.n_folds=2"), Small.forward
    run = train(Small, tmp_path, *settings)
    monkeypatch.setattr(Small, "forward", lambda self, images: forward(self, -images))
    with pytest.raises(retinalab.InputError, match="Its code has changed"):
        retinalab.load(run)
    (run.path / "fold_1/fold.json").unlink()
    assert "Its code has changed" in refusal("resume", run.path)


class Cosine(nn.Module):
    def __init__(self, num_classes, in_chans, weights=None):
        super().__init__()
        self.first, self.directions = nn.Conv2d(in_chans, 8, 3), nn.Parameter(torch.randn(8, num_classes))
        if weights:
            self.first.load_state_dict(torch.load(weights))

    def forward(self, images):
        return self.first(images).mean(dim=(2, 3)) @ self.directions


def test_starting_weights_are_not_needed_again_and_unknown_features_are_not_guessed(tmp_path, monkeypatch):
    torch.save(nn.Conv2d(3, 8, 3).state_dict(), tmp_path / "start.pt")
    run, image = train(Cosine, tmp_path, f"model.network.weights={tmp_path}/start.pt"), saved(tmp_path / "eye.png")
    (tmp_path / "start.pt").unlink()
    with pytest.raises(retinalab.InputError, match=r"embed\(images\)"):
        retinalab.embed(run, image)
    monkeypatch.setattr(Cosine, "embed", lambda self, images: self.first(images).mean(dim=(2, 3)), raising=False)
    assert retinalab.embed(run, image).filter(like="feature_").shape == (1, 8)


def test_a_network_gets_the_same_input_in_a_plain_trainer():
    network, images = Small(2, 3), torch.rand(2, 3, 64, 64)
    expected = network((images - torch.tensor(Small.input_mean).view(3, 1, 1)) / 0.2)
    torch.testing.assert_close(retinalab.ClassificationModule(network)(255 * images), expected)
