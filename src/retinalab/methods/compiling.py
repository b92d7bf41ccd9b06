"""torch.compile, where it pays."""

import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn

# Compiling takes about a minute. A GPU needs several times that for so many images.
_WORTH_IT = 500_000


def is_worth_compiling(trainer: Trainer, epoch_size: int, batch_size: int) -> bool:
    """Return whether a training is on a GPU with a compiler, and long enough to repay it."""
    images = epoch_size * (trainer.max_epochs or 1)
    if trainer.max_steps > 0:
        images = min(images, trainer.max_steps * trainer.accumulate_grad_batches * batch_size * trainer.world_size)
    on_gpu = trainer.strategy.root_device.type == "cuda"
    return on_gpu and images >= _WORTH_IT and bool(find_spec("triton") and shutil.which("cc"))


@cache
def forward_pass(compiled: bool) -> Callable[[nn.Module, Tensor], Tensor]:
    """Return a function that applies a network to images. Each fold's new network reuses its compiled code."""
    return torch.compile(_apply) if compiled else _apply


def _apply(network: nn.Module, images: Tensor) -> Tensor:
    return network(images)
