"""The peers of train.py: a plain loop that decodes every file in every epoch, and a bare one on ready tensors.

Run as `loops.py plain|bare NAME BATCH IMAGES [FOLDER]`; prints the seconds per image of its best epoch.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

EPOCHS = 5
PLAIN_EPOCHS = 2  # each is long, and the second is as fast as any later one


def plain_transform() -> Any:
    from timm.data import create_transform

    return create_transform(
        224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", re_prob=0.25
    )


def plain(name: str, batch: int, count: int, folder: str) -> Callable[[], None]:
    import timm
    import torch
    from torchvision.datasets import ImageFolder

    device = "cuda" if torch.cuda.is_available() else "cpu"
    files = torch.utils.data.Subset(ImageFolder(folder, plain_transform()), range(count))
    workers = min(os.cpu_count() or 1, 10)
    # Persistent, or each epoch would also pay for every worker's imports, as Python no longer forks by default.
    loader = torch.utils.data.DataLoader(
        files, batch, shuffle=True, num_workers=workers, persistent_workers=True, pin_memory=device == "cuda"
    )
    network = timm.create_model(name, num_classes=2).to(device)
    optimiser, scaler = torch.optim.AdamW(network.parameters()), torch.GradScaler(enabled=device == "cuda")
    torch.backends.cudnn.benchmark = True

    def epoch() -> None:
        for images, labels in loader:
            with torch.autocast(device, torch.float16, enabled=device == "cuda"):
                loss = torch.nn.functional.cross_entropy(network(images.to(device)), labels.to(device))
            loss.item()
            scaler.scale(loss).backward()
            scaler.unscale_(optimiser)
            torch.nn.utils.get_total_norm([parameter.grad for parameter in network.parameters()]).item()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()

    return epoch


def bare(name: str, batch: int, count: int) -> Callable[[], None]:
    """With every speed-up that train.py has, so that what is left is the cost of data and of Lightning."""
    from retinalab.process import tune_process

    tune_process()
    import timm
    import torch

    from retinalab.inference.backend import Backend
    from retinalab.models.networks.lightcnn import LightCnn

    backend = Backend.named()
    device, channels = backend.device, 1 if name == "lightcnn" else 3
    network = LightCnn().build(2, 1, 224) if name == "lightcnn" else timm.create_model(name, num_classes=2)
    network.to(device, memory_format=torch.channels_last)
    images = torch.randn(batch, 224, 224, channels, device=device).permute(0, 3, 1, 2)
    labels = torch.arange(batch, device=device) % 2
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True

    def epoch() -> None:
        for _ in range(count // batch):
            with backend.autocast():
                loss = torch.nn.functional.cross_entropy(network(images), labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        loss.item()

    return epoch


if __name__ == "__main__":
    kind, name, batch, count, *folder = sys.argv[1:]
    epoch = {"plain": plain, "bare": bare}[kind](name, int(batch), int(count), *folder)
    seconds = []
    for _ in range(PLAIN_EPOCHS if kind == "plain" else EPOCHS):
        started = time.perf_counter()
        epoch()
        seconds.append(time.perf_counter() - started)
    print(min(seconds) / int(count))
