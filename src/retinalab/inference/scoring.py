"""Running a model for its recorded scores, in full 32-bit precision, whatever it was trained in."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from retinalab.errors import InputError


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32, which GPUs use for convolutions by default."""
    matmul: Any = torch.backends.cuda.matmul
    cudnn: Any = torch.backends.cudnn
    # Reading `allow_tf32` fails once a user has set `fp32_precision`, while Lightning needs the former to be set.
    backends = [each for each, state in ((matmul, matmul), (cudnn, cudnn.conv)) if state.fp32_precision == "tf32"]
    with ExitStack() as stack:
        for backend in backends:
            backend.allow_tf32 = False
            stack.callback(setattr, backend, "allow_tf32", True)
        yield


def outputs(module: nn.Module, batches: Iterable[Tensor], device: torch.device | str = "cpu") -> np.ndarray:
    """Return a module's outputs for all batches, computed in evaluation mode."""
    module.to(device).eval()
    with torch.no_grad(), full_precision():
        return torch.cat([module(batch.to(device)).cpu() for batch in batches]).numpy()


def apply(step: nn.Module, values: np.ndarray) -> np.ndarray:
    """Return a fitted step's outputs for the rows of a matrix."""
    return outputs(step, torch.from_numpy(values).split(512))


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of (samples, classes), in double precision."""
    return torch.from_numpy(logits).double().softmax(dim=1).numpy()


def lesion_logits(
    model: nn.Module, images: Any, rows: Iterable[int], device: torch.device | str = "cpu"
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Run a segmenter on one prepared image at a time, and yield its row, logits and field of view."""
    for row in tqdm(rows, "Segmenting", leave=False, unit="image", disable=None):
        image = images[row]
        logits = outputs(model, [torch.tensor(image).permute(2, 0, 1)[None]], device)[0, 0]
        if not np.isfinite(logits).all():
            raise InputError("Training diverged: the outputs are not finite. Lower model.lr.")
        yield row, logits, image[..., 0] > 0


def usable_device(device: str) -> torch.device:
    """Return the device of this name, or refuse one that this machine lacks."""
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"There is no device '{device}' here. Name one such as cpu, cuda or cuda:1.") from error
