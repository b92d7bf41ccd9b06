"""5,000 and 50,000 images through train.py: time per image, memory, and a warm start. For Linux."""

import math
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from common import Row, photographs, train_command

# A small network on small images, so that our own costs are not hidden behind the network's.
SETTINGS = ("transforms.size=32", "imf.band=none", "imf.working_size=32", "trainer.max_epochs=1", "data.batch_size=64")


def rows() -> Iterator[Row]:
    for count in (5_000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            photographs(folder := Path(scratch, "data"), count, (160, 128))
            time.sleep(2)  # the digests of files that are still new are not remembered
            _, cold, memory = _watch(train_command(folder, Path(scratch, "cold"), *SETTINGS))
            start, _, _ = _watch(train_command(folder, Path(scratch, "warm"), *SETTINGS), until_ready=True)
            epoch = pd.read_csv(Path(scratch, "cold/fold_0/history.csv")).train_seconds[0] / (0.7 * count)
            print(f"{count} images, peak memory outside mapped files: {memory / 1024:.0f} MB")
            for what, seconds in (
                ("a whole cold run, per image", cold / count),
                ("training, per image", epoch),
                ("a warm start", start),
            ):
                yield f"{count} images, {what}", seconds, "", math.nan


def _watch(command: list[str], until_ready: bool = False) -> tuple[float, float, int]:
    """Seconds until the first fold can begin and until the end, and the peak of private memory in kB."""
    splits = Path(next(part for part in command if part.startswith("hydra.run.dir=")).partition("=")[2], "splits.csv")
    started, ready, peak = time.perf_counter(), math.inf, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("RssAnon"))])
            if splits.exists():
                ready = min(ready, time.perf_counter() - started)
                if until_ready:
                    process.kill()
            time.sleep(0.05)
    if ready == math.inf or (process.returncode and not until_ready):
        raise RuntimeError(f"This failed: {' '.join(command)}")
    return ready, time.perf_counter() - started, peak
