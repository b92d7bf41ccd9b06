"""Running a model for the record: in full 32-bit precision, whatever it was trained in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, which GPUs use for convolutions by default."""
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before


def outputs(module: nn.Module, batches: Iterable[Tensor], device: torch.device | str = "cpu") -> np.ndarray:
    module.to(device).eval()
    with torch.no_grad(), full_precision():
        return torch.cat([module(batch.to(device)).cpu() for batch in batches]).numpy()


def apply(step: nn.Module, values: np.ndarray) -> np.ndarray:
    """A fitted step's outputs for the rows of a matrix."""
    return outputs(step, torch.from_numpy(values).split(512))


def probabilities(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits).double().softmax(dim=1).numpy()
