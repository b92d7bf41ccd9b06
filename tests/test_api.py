import logging
import os
import random
import subprocess
import sys
import warnings
from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import pytest
import torch
from hydra.core.global_hydra import GlobalHydra
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pytorch_lightning import Callback

import layouts
import retinalab
from commands import metrics_of, refusal, tiny
from commands import retinalab as command
from own_data import pairs, table
from retinalab.configuration.composing import composed
from retinalab.configuration.overrides import as_argument
from retinalab.datasets.demo import Demo

QUICK = ("report.images=false",)
OWN = tiny("data=csv", "model=knn", *QUICK)


def own(*without):
    return [word for word in OWN if word.partition("=")[0] not in ("data", *without)]


def test_python_gives_what_the_command_gives(trained, tmp_path):
    run = retinalab.train("demo", "lightcnn", overrides=tiny(), out=tmp_path / "a run, (new)")
    assert run.path == tmp_path / "a run, (new)"
    assert run.metrics["pooled"] == metrics_of(trained())["pooled"]
    pd.testing.assert_frame_equal(run.predictions, pd.read_csv(trained() / "predictions.csv"))
    assert retinalab.load(run).classes == run.metrics["classes"]
    (run.path / "metrics.json").unlink()
    command("resume", run.path)
    assert metrics_of(run.path)["pooled"] == run.metrics["pooled"]


def test_a_dataset_object_equals_its_config(trained, tmp_path):
    settings = [word for word in tiny() if not word.startswith("data.")]
    run = retinalab.train(Demo(patients=12, size=128), overrides=settings, out=tmp_path / "run")
    pd.testing.assert_frame_equal(run.predictions, pd.read_csv(trained() / "predictions.csv"))
    assert "started from Python" in refusal("resume", run.path)
    with pytest.raises(retinalab.InputError, match="your own Trainer"):
        retinalab.train(Demo(fold=1), out=tmp_path / "other")


@pytest.mark.parametrize("form", ["below the root", "absolute", "relative", "indexed"])
def test_a_dataframe_equals_its_file(tmp_path, monkeypatch, form):
    root = table(tmp_path / "d", patient=pairs(), age=[61.0, np.nan, 70.5])
    expected = retinalab.train("csv", overrides=[*own(), f"data.root={root}"], out=tmp_path / "file").predictions
    rows, settings = pd.read_csv(root / "labels.csv"), own()
    monkeypatch.chdir(tmp_path)
    if form in ("below the root", "indexed"):
        rows, settings = rows.set_index("patient") if form == "indexed" else rows[::-1], [*settings, "data.root=d"]
    else:
        rows["image"] = [root / name if form == "absolute" else f"d/{name}" for name in rows.image]
    before = rows.copy()
    found = retinalab.train(rows, overrides=settings, out=tmp_path / "frame").predictions
    pd.testing.assert_frame_equal(found, expected)
    pd.testing.assert_frame_equal(rows, before)


def test_an_ordered_categorical_gives_the_order_of_the_classes(tmp_path):
    rows = pd.read_csv(table(tmp_path / "d", label=["mid", "low", "high"]) / "labels.csv")
    rows["label"] = pd.Categorical(rows.label, ["low", "mid", "high", "absent"], ordered=True)
    run = retinalab.train(rows, overrides=[*own(), f"data.root={tmp_path}/d"], out=tmp_path / "run")
    assert (run.metrics["classes"], run.metrics["ordered"]) == (["low", "mid", "high"], True)
    found = retinalab.load(run, check=False).predict(rows, root=tmp_path / "d")
    assert list(found.image) == [str(tmp_path / "d" / name) for name in rows.image]


def test_questions_end_with_overrides_that_answer_them(tmp_path):
    rows = pd.read_csv(
        table(tmp_path / "d", label=["N", "N", "G", "G", "N", "N", "G", "n/a"], Wer=pairs()) / "labels.csv",
        keep_default_na=False,
    )
    settings = dict(word.split("=") for word in own()) | {"data.root": tmp_path / "d"}
    with pytest.raises(retinalab.InputError, match="3 things") as stop:
        retinalab.train(rows, overrides=settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    run = retinalab.train(rows, overrides=settings | eval(str(stop.value).splitlines()[-1]), out=tmp_path / "run")
    assert pd.read_csv(run.path / "splits.csv").patient.nunique() == 12


def test_evaluate_and_compare(trained, tmp_path):
    other = {"data.seed": 1, "data.patients": 6, "data.size": 128, "report.images": False}
    away = retinalab.evaluate(trained(), "demo", overrides=other, logger="csv", out=tmp_path / "away")
    assert len(away.predictions) == away.metrics["images"] == 12
    runs = [trained(), trained("model=knn")]
    ranked = retinalab.compare(runs, out=tmp_path / "ranked")
    assert sorted(ranked.test) == pytest.approx(sorted(metrics_of(run)["pooled"]["auroc"] for run in runs))
    assert list(ranked) == list(pd.read_csv(tmp_path / "ranked/comparison.csv"))


def process_state():
    loggers = [logging.getLogger(name) for name in ("", "retinalab", "pytorch_lightning", "torch")]
    return {
        "environment": dict(os.environ),
        "filters": list(warnings.filters),
        "logging": [(each.level, list(each.handlers), each.propagate) for each in loggers] + [logging.raiseExceptions],
        "random": (random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().numpy().tobytes()),  # noqa: NPY002
        "torch": (
            torch.are_deterministic_algorithms_enabled(),
            torch.backends.cudnn.benchmark,
            torch.is_grad_enabled(),
        ),
        "others": (
            Path.cwd(),
            list(sys.argv),
            Image.MAX_IMAGE_PIXELS,
            torch.get_num_threads(),
            GlobalHydra.instance().hydra,
        ),
    }


@pytest.mark.parametrize("fails", [False, True])
def test_the_process_is_left_as_it_was_found(tmp_path, monkeypatch, fails):
    monkeypatch.delenv("NO_ALBUMENTATIONS_UPDATE")
    logging.getLogger("retinalab").setLevel(logging.DEBUG)
    settings = tiny("trainer.deterministic=true", "logger=wandb", *QUICK, *["model.lr=1e30"] * fails)
    GlobalHydra.instance().clear()
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"), torch.no_grad():
        before = process_state()
        try:
            retinalab.train(overrides=settings, out=tmp_path / "run")
        except retinalab.InputError as error:
            assert fails and "diverged" in str(error)
        assert process_state() == before
    assert (tmp_path / "run/metrics.json").exists() != fails


def test_a_script_without_a_main_guard_trains_its_own_network_on_two_processes(tmp_path):
    script = f"""
import multiprocessing, os, sys, warnings, torch, retinalab
@retinalab.register("mine")
class Mine(torch.nn.Linear):
    def __init__(self, num_classes, in_chans):
        super().__init__(in_chans, num_classes)
    def forward(self, images):
        return super().forward(images.mean(dim=(2, 3)))
before = dict(os.environ), list(warnings.filters)
run = retinalab.train(model="mine", overrides={tiny("trainer.devices=2", *QUICK)}, out="run")
assert before == (dict(os.environ), list(warnings.filters))
print("rows:", len(run.predictions))
del sys.modules["__main__"].__file__  # or, with no guard, the pool would run this script again
with multiprocessing.Pool(1) as pool:
    print("own pool is clean:", pool.apply(eval, ["'torch' not in __import__('sys').modules"]))
"""
    layouts.text(tmp_path / "script.py", script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout.count("rows: 4") == 1, done.stderr
    assert "own pool is clean: True" in done.stdout


def test_each_fold_gets_its_own_copy_of_a_callback(tmp_path):
    counts = []

    class Counting(Callback):
        epochs = 0

        def on_train_epoch_end(self, trainer, module):
            self.epochs += 1
            counts.append(self.epochs)
            module.log("epochs_seen", float(self.epochs))

    settings = tiny("split=cv5", "split.n_folds=2", "trainer.max_epochs=2", *QUICK)
    run = retinalab.train(overrides=settings, callbacks=Counting(), out=tmp_path)
    assert counts == [1, 2, 1, 2]
    assert list(pd.read_csv(run.path / "fold_1/history.csv").epochs_seen) == [1, 2]


TEXT = st.text(st.sampled_from("a1 ,:;'\"\\?/é✓+-.[(="), min_size=1, max_size=6)


@settings(max_examples=30)
@given(TEXT, TEXT)
def test_any_text_survives_the_overrides(first, second):
    given = {"data.root": f"/{first}", "data.classes": [first, second], "data.relabel": {first: second, 9: None}}
    given |= {"logger.tags": [first], "model.name": f"a{first}"}
    with composed("config", ["data=csv", *(as_argument(*each) for each in given.items())]) as job:
        data = job.config.data
        assert (data.root, data.classes, data.relabel) == (f"/{first}", [first, second], [[first, second], ["9", None]])
        assert (job.config.logger.tags, job.config.model.name) == ([first], f"a{first}")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"model": "resnet8"}, "Did you mean resnet18"),
        ({"model": torch.nn.Linear}, "retinalab.register"),
        ({"data": "clinic/labels.csv"}, "data.root"),
        ({"data": [1, 2]}, "RetinaData"),
        ({"data": pd.DataFrame({"image": ["nowhere.jpg"], "label": [1]})}, "Give their folder as data.root"),
        ({"epochs": 3}, "There is no setting epochs"),
        ({"overrides": {"model.loss": torch.nn.CrossEntropyLoss()}}, "_target_"),
        ({"callbacks": ["early"]}, "pytorch_lightning.Callback"),
        ({"config_dir": "nowhere"}, "does not exist"),
    ],
)
def test_mistakes_are_explained(tmp_path, arguments, expected):
    with pytest.raises(retinalab.InputError, match=expected):
        retinalab.train(**arguments, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
