from unittest import mock

import pytest
import requests
import wandb

import layouts
from commands import metrics_of, retinalab, tiny
from retinalab.training import wandb_tracker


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
    for private in ("ward-seven", "Surname", "img3", "labels.csv", "Run folder", "took"):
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
