"""Starting from an earlier run's weights."""

import pandas as pd
import pytest
from safetensors.torch import load_file

from commands import metrics_of, refusal, retinalab, tiny

QUICK = ("imf.band=none", "report.images=false")
STILL = ("model.lr=1e-12", "model.schedule=constant")  # so that the starting weights can be seen afterwards
MORE = ("data.patients=30", "split=cv5", "split.n_folds=2", "split.val_share=0.4")  # the first 12 are the same people
RESNET = ("model=timm", "model.network.name=test_resnet")


def learned(run):
    splits = pd.read_csv(run / "splits.csv")
    return set(splits.patient[splits.role != "test"])


def scored(run):
    return {
        patient for name in ("predictions", "val_predictions") for patient in pd.read_csv(run / f"{name}.csv").patient
    }


@pytest.mark.parametrize(("task", "fresh"), [("referable", 0), ("glaucoma", 2), ("grade", 2)])
def test_all_weights_are_taken_but_the_last_layer_for_other_classes(trained, task, fresh):
    first = trained(*QUICK)
    second = trained(*QUICK, *STILL, "data.seed=1", "data.patients=30", f"data.task={task}", f"model.init={first}")
    before, after = (load_file(run / "fold_0/model.safetensors") for run in (first, second))
    trainable = [key for key in before if key.endswith(("weight", "bias"))]
    changed = [k for k in trainable if before[k].shape != after[k].shape or (before[k] - after[k]).abs().max() > 1e-6]
    assert changed == [key for key in trainable if before[key].shape[0] == 2][:fresh]


def test_the_earlier_runs_patients_are_never_scored_nor_are_those_of_its_own_ancestor(trained, tmp_path):
    first = trained(*QUICK)
    second = trained(*QUICK, *MORE, f"model.init={first}")
    everyone = {f"p{n:04}" for n in range(30)}
    assert set(pd.read_csv(second / "predictions.csv").patient) == scored(second) == everyone - learned(first)
    assert any("20 images here are of patients that it learned from" in note for note in metrics_of(second)["notes"])

    elsewhere = trained(*QUICK, "data.seed=1", f"model.init={first}/fold_0")
    data = ("data=demo", "data.patients=12", "data.size=128", "logger=csv", "report.images=false")
    retinalab("evaluate", f"run={elsewhere}", *data, f"hydra.run.dir={tmp_path}")
    assert set(pd.read_csv(tmp_path / "predictions.csv").patient) == {f"p{n:04}" for n in range(12)} - learned(first)


def test_a_runs_weights_named_as_a_file_keep_its_patients_out_too(trained):
    first = trained(*QUICK, *RESNET, "model.network.pretrained=false")
    weights = f"features.network.weights={first}/fold_0/model.safetensors"
    probe = trained(*QUICK, *MORE, "model=probe", "features.network.name=test_resnet", weights)
    assert scored(probe) == {f"p{n:04}" for n in range(30)} - learned(first)
    retinalab("resume", probe)  # its folds are still the same


def test_it_needs_no_download_and_resumes(trained, tmp_path, monkeypatch):
    first = trained(*QUICK, *RESNET, "model.network.pretrained=false")
    retinalab("train", *tiny(*QUICK, *RESNET, "data.seed=1"), f"model.init={first}", f"hydra.run.dir={tmp_path}")
    before = metrics_of(tmp_path)
    retinalab("resume", tmp_path)
    (tmp_path / "metrics.json").unlink()
    retinalab("resume", tmp_path)
    assert metrics_of(tmp_path) == before


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("", "", "learned from all the validation patients"),
        ("", "model=cnn data.seed=1", "layers differ"),
        ("model=knn", "data.seed=1", "no trained network"),
    ],
)
def test_what_cannot_work_is_refused(trained, tmp_path, first, second, expected):
    init = f"model.init={trained(*QUICK, *first.split())}"
    assert expected in refusal("train", *tiny(*QUICK, *second.split()), init, f"hydra.run.dir={tmp_path}/run")
    assert not (tmp_path / "run").exists()
