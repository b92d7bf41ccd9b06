"""Frozen features from raw files, beside timm's own forward pass in 32 bits on ready tensors. Weights are random."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import timm
import torch
from common import Row, best_of, photographs

import retinalab
from retinalab.process import tune_process

NETWORKS = {"vit_small_patch14_dinov2": {"img_size": 448}, "convnext_tiny": {}, "resnet50": {}}


def rows() -> Iterator[Row]:
    tune_process()
    device, count, batch = ("cuda", 2048, 32) if torch.cuda.is_available() else ("cpu", 32, 4)
    with tempfile.TemporaryDirectory() as scratch:
        files = photographs(Path(scratch), count, (640, 512))
        for name, options in NETWORKS.items():
            settings = {"features.network.name": name, "features.network.pretrained": False}
            ours = best_of(partial(retinalab.embed, "probe", files, overrides=settings, check=False), 2)
            network = timm.create_model(name, num_classes=0, **options).to(device).eval()
            theirs = best_of(partial(_forward, network, torch.randn(batch, 3, 448, 448, device=device), count), 2)
            yield f"`embed` with {name} at 448 px, per file", ours / count, "timm on ready tensors", theirs / count


@torch.no_grad()
def _forward(network: torch.nn.Module, images: torch.Tensor, count: int) -> None:
    for _ in range(count // len(images)):
        network(images).cpu()
