import json
import shlex
import subprocess
import sys
from unittest import mock

import pytest
import requests
import wandb

import layouts
from commands import metrics_of, retinalab, tiny
from retinalab.cli import train
from retinalab.configuration.building import invocation
from retinalab.training import wandb_tracker
from retinalab.training.shareable import shareable


def test_a_group_of_runs_that_holds_nothing_private(tmp_path, monkeypatch):
    root = tmp_path / "ward-seven"
    layouts.csv(root)
    (root / "labels.csv").write_text((root / "labels.csv").read_text().replace(",P", ",Surname"))
    runs, finish = [], wandb.Run.finish

    def noting(run, *arguments):
        runs.append({"group": run.group, "name": run.name, "config": dict(run.config), "keys": set(run.summary.keys())})
        runs[-1]["auroc"] = run.summary["test/auroc"]
        finish(run, *arguments)

    monkeypatch.setattr(wandb.Run, "finish", noting)
    settings = (
        "data=csv",
        f"data.root={root}",
        "data.labels=labels.csv",
        "split=cv5",
        "split.n_folds=3",
        "logger=wandb",
    )
    retinalab("train", *tiny(*settings), f"hydra.run.dir={tmp_path}/run")

    assert [run["name"].rpartition("/")[2] for run in runs] == ["fold_0", "fold_1", "fold_2", "summary"]
    assert len({run["group"] for run in runs}) == 1
    assert {"train_loss", "val_loss", "roc_table", "confusion_matrix_table"} <= runs[0]["keys"]
    assert runs[-1]["auroc"] == metrics_of(tmp_path / "run")["pooled"]["auroc"]
    assert runs[-1]["config"]["model"]["lr"] == 1e-3
    queued = [*tmp_path.glob("run/wandb/offline-*/*.wandb"), *tmp_path.glob("run/wandb/offline-*/files/**/*.*")]
    content = b"".join(path.read_bytes() for path in queued)
    assert b"train_loss" in content
    for private in (
        str(tmp_path),
        "wandb-client-artifact",
        "ward-seven",
        "Surname",
        "img3",
        "labels.csv",
        "Run folder",
        "took",
    ):
        assert private.encode() not in content
    assert not [path for path in queued if path.suffix in (".png", ".jpg", ".html")]


@pytest.mark.parametrize(
    ("logged_in", "listening", "mode"), [(False, True, "offline"), (True, False, "offline"), (True, True, "online")]
)
def test_online_only_when_logged_in_and_reachable(monkeypatch, logged_in, listening, mode):
    monkeypatch.setattr(
        wandb, "setup", lambda: mock.Mock(settings=mock.Mock(mode="online", base_url="http://w.invalid"))
    )
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: logged_in and not prompt)
    with mock.patch("requests.head", side_effect=None if listening else requests.ConnectTimeout) as reach:
        assert wandb_tracker._usual_mode.__wrapped__() == mode
    assert reach.called == logged_in


@pytest.mark.extended
def test_parallel_folds_make_one_group_which_the_advised_command_finds(tmp_path, capfd):
    settings = tiny("split=cv5", "split.n_folds=2", "trainer.parallel_folds=2", "logger=wandb", "report.images=false")
    retinalab("train", *settings, f"hydra.run.dir={(run := tmp_path / 'a run')}")
    (advice,) = [line for line in "".join(capfd.readouterr()).splitlines() if "W&B" in line]
    command = shlex.split(advice.partition(": ")[2])
    listed = subprocess.run([sys.executable, "-m", *command, "--dry-run"], capture_output=True, text=True, check=True)
    assert "3 run(s)" in listed.stderr
    group = json.loads((run / "run.json").read_text())["group"]
    records = list(run.glob("wandb/offline-run-*/*.wandb"))
    assert [group.encode() in record.read_bytes() for record in records] == [True] * 3
    assert len(list(run.glob("wandb/offline-run-*/files/media/table/*"))) == 6


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        (["imf.band=none,3-5", "seed=4"], ["lightcnn-demo-imf.band=none", "lightcnn-demo-imf.band=3-5"]),
        (["model=cnn,svm", "split=cv5"], ["cnn-demo", "svm-demo"]),
        (["augment=none,standard"], ["lightcnn-demo-augment=none", "lightcnn-demo-augment=standard"]),
        (["data=folder", "data.root=smith,jones"], ["lightcnn-folder-job=0", "lightcnn-folder-job=1"]),
    ],
)
def test_a_sweeps_runs_are_named_by_the_swept_values_unless_they_are_private(tmp_path, monkeypatch, settings, labels):
    found = []
    monkeypatch.setattr(train, "_train", lambda job: found.append(invocation(job, "model", "data").label))
    retinalab("train", "-m", *settings, f"hydra.sweep.dir={tmp_path}")
    assert found == labels


def test_a_slash_is_kept_in_names_but_no_path_column_or_site_is_sent():
    kept = {
        "model": {"name": "ViT-B/16", "network": {"name": "hf-hub:timm/resnet18", "weights": "RETFound_mae_meh"}},
        "data": {"classes": ["none", "mild/moderate"], "relabel": {"path": "mild/moderate"}},
        "split": {"folds": [0]},
    }
    private = {
        "model": {"init": "earlier", "notes": "smith/left", "network": {"name": "local-dir:smith"}},
        "features": {"network": {"weights": "smith/weights", "name": "/home/smith"}},
        "data": {"root": "smith", "columns": {"label": "smith"}, "other": ["C:\\smith", "~/smith"]},
        "split": {"column": "smith", "folds": ["St Smith's"]},
    }
    assert shareable(kept) == kept
    assert "smith" not in json.dumps(shareable(private)).lower()
