"""A whole run of five LightCNN folds on a warm cache, beside the same folds in turn; and its prediction."""

import math
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from common import Row, best_of, output_of, photographs, train_command


def rows() -> Iterator[Row]:
    count = 1000 if torch.cuda.is_available() else 200
    with tempfile.TemporaryDirectory() as scratch:
        photographs(data := Path(scratch, "data"), count, (640, 512))

        def train(name: str, *settings: str) -> float:
            return best_of(partial(output_of, train_command(data, Path(scratch, name), *settings)), 1)

        train("warming", "trainer.max_epochs=1")
        folds = ("split=cv5", "trainer.max_epochs=10")
        ours, in_turn = train("ours", *folds), train("in_turn", *folds, "trainer.parallel_folds=1")
        yield f"`train.py`: five LightCNNs, ten epochs, {count} images", ours, "One fold at a time", in_turn
        predict = [sys.executable, "-m", "retinalab", "predict", f"{scratch}/ours", str(data), "--no-check"]
        seconds = best_of(partial(output_of, [*predict, "--out", f"{scratch}/predicted.csv"]), 1)
        yield f"`predict` of those {count} files", seconds, "", math.nan
