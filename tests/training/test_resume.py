import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import layouts
from commands import refusal, retinalab, tiny
from retinalab.methods import callbacks
from retinalab.methods.label_modules import ClassificationModule
from retinalab.training.folder import RunFolder

RUN = (
    "split=cv5",
    "split.n_folds=3",
    "trainer.max_epochs=4",
    "data.batch_size=4",
    "model.mixup=0.3",
    "model.monitor=loss",
)


def interrupted(monkeypatch, *arguments, at_step):
    """Run a command that gets a Ctrl-C at a training step, if it takes so many; returns the steps taken."""
    steps, loss = [], ClassificationModule.training_loss

    def counted(task, batch):
        if len(steps) == at_step:
            raise KeyboardInterrupt
        steps.append(1)
        return loss(task, batch)

    with monkeypatch.context() as patch:
        patch.setattr(ClassificationModule, "training_loss", counted)
        patch.setattr(callbacks, "_CHECKPOINT_SHARE", 10**6)
        try:
            retinalab(*arguments)
        except SystemExit as stop:
            assert stop.code == 130
    return len(steps)


@pytest.mark.parametrize("workers", [0, 1])
def test_after_ctrl_c_a_run_goes_on_from_its_last_epoch(trained, tmp_path, monkeypatch, workers):
    settings = tiny(*RUN, f"data.workers={workers}", *["callbacks=[model_checkpoint,early_stopping]"] * workers)
    interrupted(monkeypatch, "train", *settings, f"hydra.run.dir={tmp_path}", at_step=25)
    assert (tmp_path / "fold_1/last.ckpt").exists()
    # An epoch has four steps: fold 0 is done, and fold 1 has two epochs left.
    assert interrupted(monkeypatch, "resume", tmp_path, at_step=None) == 8 + 16
    assert (tmp_path / "predictions.csv").read_bytes() == (trained(*RUN) / "predictions.csv").read_bytes()
    assert not list(tmp_path.rglob("last.ckpt"))


def test_killed_at_ten_random_moments_it_ends_as_if_left_alone(trained, tmp_path):
    settings = (*RUN[:2], "trainer.max_epochs=16", *RUN[3:], "report.images=false")
    script = Path(__file__).with_name("killed_runs.py")
    command = [sys.executable, script, str(tmp_path), *tiny(*settings)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("10 kills\n")
    retinalab("resume", tmp_path)
    assert (tmp_path / "predictions.csv").read_bytes() == (trained(*settings) / "predictions.csv").read_bytes()


def test_changed_settings_or_data_are_refused(tmp_path, monkeypatch):
    layouts.csv(tmp_path / "data")
    settings = tiny("data=csv", f"data.root={tmp_path}/data", "trainer.max_epochs=3")
    interrupted(monkeypatch, "train", *settings, f"hydra.run.dir={tmp_path}/run", at_step=2)
    assert "model.lr was 0.001, now 0.1" in refusal("resume", tmp_path / "run", "model.lr=0.1")
    shutil.copytree(tmp_path / "data", tmp_path / "moved")
    layouts.picture(tmp_path / "data/images/img0.png", 99)
    assert "have changed" in refusal("resume", tmp_path / "run")
    retinalab("resume", tmp_path / "run", f"data.root={tmp_path}/moved")
    assert (tmp_path / "run/metrics.json").exists()


def test_a_folder_in_use_is_refused(tmp_path):
    with RunFolder(tmp_path).lock():
        assert "Another run is at work" in refusal("train", *tiny(), f"hydra.run.dir={tmp_path}")


def test_a_sweep_keeps_other_results_when_a_job_fails_and_resumes_just_that_job(tmp_path, capsys):
    layouts.csv(tmp_path / "a")
    layouts.csv(tmp_path / "c")
    roots = ",".join(str(tmp_path / name) for name in "abc")
    sweep = tmp_path / "sweep"
    assert "Some jobs failed" in refusal(
        "train", "-m", *tiny("data=csv", f"data.root={roots}"), f"hydra.sweep.dir={sweep}"
    )
    assert "Error in job 1: Did not find" in capsys.readouterr().err
    done = {path: path.stat().st_mtime_ns for path in sweep.glob("*/metrics.json")}
    assert len(done) == 2
    layouts.csv(tmp_path / "b")
    retinalab("resume", sweep)
    assert {path: path.stat().st_mtime_ns for path in done} == done
    assert pd.read_csv(sweep / "1/predictions.csv").equals(pd.read_csv(sweep / "0/predictions.csv"))
