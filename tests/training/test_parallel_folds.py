"""Folds side by side in one run."""

import json

import pandas as pd
import pytest
import torch

from commands import in_own_process, metrics_of, tiny
from retinalab.inference.backend import Backend
from retinalab.methods.base import FoldCost
from retinalab.training import parallel_folds
from retinalab.training.parallel_folds import fold_layout

FOLDS = ("split=cv5", "split.n_folds=3", "data.patients=15", "report.images=false")
LONG = FoldCost(pixels=1e9, memory=5e8)


def test_parallel_folds_make_one_run_that_equals_folds_in_turn(trained, tmp_path):
    done = in_own_process("train", *tiny(*FOLDS, "trainer.parallel_folds=2", "logger=wandb"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "2 folds at a time" in done.stdout + done.stderr
    assert "leaked" not in done.stderr
    (run,), in_turn = tmp_path.glob("outputs/*/*"), trained(*FOLDS)
    pd.testing.assert_frame_equal(*(pd.read_csv(each / "predictions.csv") for each in (run, in_turn)))
    assert metrics_of(run)["pooled"] == metrics_of(in_turn)["pooled"]
    logged = [path.read_bytes() for path in run.glob("wandb/offline-run-*/*.wandb")]
    group = json.loads((run / "run.json").read_text())["group"].encode()
    assert [group in each for each in logged] == [True] * 4


@pytest.mark.extended
def test_a_fold_that_fails_in_its_process_gives_one_message(tmp_path):
    settings = tiny(*FOLDS, "trainer.parallel_folds=3", "model.lr=1e30", "trainer.max_epochs=3")
    done = in_own_process("train", *settings, f"hydra.run.dir={tmp_path}")
    assert done.stderr.endswith("Lower model.lr.\n")
    assert (done.returncode, done.stderr.count("Error")) == (1, 1)


@pytest.mark.parametrize(
    ("cores", "memory", "cost", "expected"),
    [
        (2, 16e9, LONG, (3, 1)),
        (16, 64e9, LONG, (5, 3)),
        (1, 64e9, LONG, (1, 1)),
        (16, 3e9, LONG, (1, 16)),
        (16, 64e9, FoldCost(pixels=1e6, memory=5e8), (1, 16)),
        (16, 64e9, None, (1, 16)),
    ],
)
def test_five_folds_are_parallel_where_cores_memory_and_length_allow(monkeypatch, cores, memory, cost, expected):
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    monkeypatch.setattr(parallel_folds.joblib, "cpu_count", lambda: cores)
    monkeypatch.setattr(parallel_folds, "_memory", lambda: memory)
    layout = fold_layout(None, 5, Backend(), cost)
    assert (layout.processes, layout.threads) == expected
