"""What a run chooses on a GPU, tried on the CPU under each launcher."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from commands import tiny
from training.test_distributed import free_port

CHOICES = (
    "data.workers=1",
    "trainer.precision=bf16-mixed",
    "trainer.accumulate_grad_batches=2",
    "trainer.gradient_clip_val=1",
    "model.compile=true",
    "model.network.widths=[4,4]",
    "data.batch_size=2",
    "imf.band=none",
    "report.images=false",
    "+callbacks.record._target_=record_weights.RecordWeights",
)
TORCHRUN = ("-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2")


@pytest.mark.parametrize(
    ("settings", "torchrun", "ranks"),
    [
        pytest.param("", False, 1, id="single", marks=pytest.mark.extended),
        pytest.param(
            "-m hydra/launcher=joblib hydra.launcher.n_jobs=2", False, 1, id="joblib", marks=pytest.mark.extended
        ),
        pytest.param("trainer.devices=2", False, 2, id="ddp"),
        pytest.param("trainer.devices=2", True, 2, id="torchrun", marks=pytest.mark.extended),
    ],
)
def test_all_ranks_learn_and_end_with_equal_weights(tmp_path, settings, torchrun, ranks):
    launcher = (*TORCHRUN, f"--master-port={free_port()}") if torchrun else ()
    command = [sys.executable, *launcher, "-m", "retinalab", "train", *settings.split(), *tiny(*CHOICES)]
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0, done.stderr
    assert "cpu in bf16-mixed precision" in done.stdout + done.stderr

    records = [json.loads(path.read_text()) for path in tmp_path.rglob("rank-*.json")]
    assert records == records[:1] * ranks
    assert records[0].pop("first") != records[0].pop("last")
    chosen = {"precision": "bf16-mixed", "workers": 1, "fused": True, "batches_per_step": 2, "compiled": True}
    assert records[0] == chosen
