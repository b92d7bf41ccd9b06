"""torch.compile, where it pays."""

import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor, nn

# Compiling takes about a minute. A GPU needs several times that for so many images.
_WORTH_IT = 500_000
Forward = Callable[[nn.Module, Tensor], Tensor]


def forward_pass(wish: bool | str, device: torch.device, images: int) -> Forward:
    """How to apply a network in a training that will see this many images."""
    if wish == "auto":
        wish = device.type == "cuda" and images >= _WORTH_IT and bool(find_spec("triton") and shutil.which("cc"))
    return _compiled() if wish else _apply


def _apply(network: nn.Module, images: Tensor) -> Tensor:
    return network(images)


@cache
def _compiled() -> Forward:
    """The network is an argument, so that each fold's new one reuses the first one's code."""
    return torch.compile(_apply)
