"""Real processes under DDP, started as they are on GPUs."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import layouts
from commands import in_own_process, metrics_of, tiny
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import grey_levels
from retinalab.inference.ensemble import Ensemble


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done


def test_a_sweep_of_two_jobs_with_two_folds_on_two_processes(tmp_path):
    for n in range(23):
        layouts.picture(tmp_path / f"data/{n % 2}/{n}.png", n)
    data = ("data=folder", f"data.root={tmp_path}/data", "data.batch_size=2", "data.balanced_sampler=true")
    folds = ("split=cv5", "split.n_folds=2", "split.val_share=0.25", "trainer.max_epochs=2", "report.images=false")
    arguments = tiny(*data, *folds, "model=lightcnn,logreg", "trainer.devices=2", "logger=wandb")
    done = succeeded(in_own_process("train", "-m", *arguments, f"cache_dir={tmp_path}/cache", cwd=tmp_path))

    (sweep,) = tmp_path.glob("outputs/*/*")
    assert sorted(path.name for path in sweep.iterdir()) == ["0", "1", "multirun.yaml"]
    assert done.stderr.count("Preparing 23 images") == 2  # once for each job's recipe
    for run in (sweep / "0", sweep / "1"):
        predictions = pd.read_csv(run / "predictions.csv")
        assert len(predictions) == predictions.id.nunique() == 23
        assert len(list(run.glob("wandb/offline-run-*"))) == 3
    # The two processes' validation loss is that of the saved model on one process, with each sample counted once.
    validation = pd.read_csv(sweep / "0/fold_0/val_predictions.csv")
    assert len(validation) % 2
    model = Ensemble.load(sweep / "0", 0)
    images = [model.recipe.prepare(Source(tmp_path / "data" / name)) for name in validation.image]
    alone = model(torch.tensor(grey_levels(np.stack(images))).permute(0, 3, 1, 2)).numpy()
    np.testing.assert_allclose(alone, validation[["p_0", "p_1"]], atol=1e-5)
    loss = -np.log(np.where(validation.label == 0, *alone.T)).mean()
    assert pd.read_csv(sweep / "0/fold_0/history.csv").val_loss.iloc[-1] == pytest.approx(loss, rel=1e-4)


@pytest.mark.extended
def test_two_nodes_under_slurm_sweep_a_segmenter_in_one_folder_past_a_failed_job(tmp_path):
    slurm = {
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NUM_NODES": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
    }
    unet = ("model=unet", "model.network.encoder.pretrained=false", "model.patch=32", "model.patches=8")
    command = [sys.executable, "-m", "retinalab", "train", "-m", *tiny(*unet), "model.lr=1e30,1e-3"]
    nodes = [
        subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | slurm | {"SLURM_PROCID": rank}, stdout=subprocess.PIPE, text=True
        )
        for rank in "01"
    ]
    printed = [node.communicate(timeout=400)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [1, 1]
    assert ["Report:" in text for text in printed] == [True, False]
    (sweep,) = tmp_path.glob("outputs/*/*")
    assert metrics_of(sweep / "1")["images"] == 4


@pytest.mark.parametrize(
    ("launcher", "folds"), [("joblib", "0,2"), pytest.param("submitit_local", "0,2", marks=pytest.mark.extended)]
)
def test_a_fold_per_job_through_hydras_launchers_equals_one_run(trained, tmp_path, launcher, folds):
    settings = ("split=cv5", "split.n_folds=3", "imf.band=none", "report.images=false")
    arguments = [*tiny(*settings), f"split.folds={folds}", f"hydra/launcher={launcher}", f"hydra.sweep.dir={tmp_path}"]
    succeeded(in_own_process("train", "-m", *arguments))
    for job, fold in enumerate(folds.split(",")):
        expected = pd.read_csv(trained(*settings) / f"fold_{fold}/predictions.csv")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / f"{job}/predictions.csv")[expected.columns], expected)


def test_a_rank_that_fails_alone_in_a_fit_ends_the_run_with_one_message(tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2", f"--master-port={free_port()}"]
    settings = tiny("trainer.max_epochs=2", "trainer.devices=2", "imf.band=none", f"hydra.run.dir={tmp_path}")
    script = Path(__file__).with_name("failing_rank.py")
    command = [sys.executable, *torchrun, script, "train", *settings]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 1
    assert done.stderr.count("Error: broken.file: Input/output error") == 1
    assert "src/retinalab" not in done.stderr  # torchrun adds a traceback of its own
