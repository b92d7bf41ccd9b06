"""An epoch through train.py, beside the bare and the plain loop. Weights are random."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch
from common import Row, output_of, photographs, train_command
from loops import EPOCHS

SIZES = {"full-size": (4288, 2848), "pre-cropped": (640, 512)}
# The network, its batch size, and the files that the plain loop reads.
ON_A_CPU = [("lightcnn", 16, []), ("resnet18", 16, ["full-size"])]
ON_A_GPU = [("lightcnn", 16, []), ("resnet50", 64, list(SIZES)), ("vit_large_patch16_224", 32, list(SIZES))]
PLAIN_BATCHES = 20  # two for each of its workers


def rows() -> Iterator[Row]:
    networks, count = (ON_A_GPU, 1536) if torch.cuda.is_available() else (ON_A_CPU, 192)
    with tempfile.TemporaryDirectory() as scratch:
        for kind, size in SIZES.items():
            photographs(Path(scratch, kind), count * 4 // 3, size)  # a quarter is held out
        for name, batch, files in networks:
            what, ours = f"Training {name}, per image", _through_train_py(name, batch, Path(scratch, "full-size"))
            yield what, ours, "A bare loop on ready tensors", _loop("bare", name, batch, count)
            for kind in files:
                plain = _loop("plain", name, batch, min(count, PLAIN_BATCHES * batch), Path(scratch, kind))
                yield what, ours, f"The plain loop on {kind} files", plain


def _through_train_py(name: str, batch: int, folder: Path) -> float:
    timm = ("model=timm", f"model.network.name={name}", "model.network.pretrained=false")
    settings = (
        f"data.batch_size={batch}",
        f"trainer.max_epochs={EPOCHS}",
        "split.test_share=0.125",
        "split.val_share=0.125",
    )
    run = folder.parent / name
    output_of(train_command(folder, run, *settings, *(() if name == "lightcnn" else timm)))
    images = (pd.read_csv(run / "splits.csv").role == "train").sum()
    return pd.read_csv(run / "fold_0/history.csv").train_seconds.min() / images


def _loop(*arguments: object) -> float:
    return float(output_of([sys.executable, str(Path(__file__).with_name("loops.py")), *map(str, arguments)]))
