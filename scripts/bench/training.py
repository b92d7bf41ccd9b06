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
# The network, its batch size, the training images in an epoch, and the files that the plain loop reads.
ON_A_CPU = [("lightcnn", 16, 96, []), ("resnet18", 16, 96, ["full-size"])]
ON_A_GPU = [("resnet50", 64, 1536, list(SIZES)), ("vit_large_patch16_224", 32, 768, list(SIZES))]


def rows() -> Iterator[Row]:
    gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as scratch:
        for name, batch, count, files in ON_A_GPU if gpu else ON_A_CPU:
            folders = {kind: Path(scratch, name, kind) for kind in files or ["pre-cropped"]}
            for kind, folder in folders.items():
                photographs(folder, count * 4 // 3, SIZES[kind])  # a quarter is held out
            what = f"Training {name} on {torch.cuda.get_device_name() if gpu else 'the CPU'}, per image"
            ours = _through_train_py(name, batch, next(iter(folders.values())))
            yield what, ours, "a bare loop on ready tensors", _loop("bare", name, batch, count)
            for kind in files:
                yield what, ours, f"the plain loop on {kind} files", _loop("plain", name, batch, count, folders[kind])


def _through_train_py(name: str, batch: int, folder: Path) -> float:
    timm = ("model=timm", f"model.network.name={name}", "model.network.pretrained=false")
    settings = (
        f"data.batch_size={batch}",
        f"trainer.max_epochs={EPOCHS}",
        "split.test_share=0.125",
        "split.val_share=0.125",
    )
    run = folder.parent / "run"
    output_of(train_command(folder, run, *settings, *(() if name == "lightcnn" else timm)))
    images = (pd.read_csv(run / "splits.csv").role == "train").sum()
    return pd.read_csv(run / "fold_0/history.csv").train_seconds.min() / images


def _loop(*arguments: object) -> float:
    return float(output_of([sys.executable, str(Path(__file__).with_name("loops.py")), *map(str, arguments)]))
