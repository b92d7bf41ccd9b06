"""Running a model on prepared images, for its recorded scores."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from retinalab.errors import InputError
from retinalab.inference.backend import REFERENCE, Backend


def outputs(
    module: nn.Module, batches: Iterable[Tensor | tuple[Tensor | None, ...]], backend: Backend = REFERENCE
) -> np.ndarray:
    """Return a module's outputs for all batches, computed in evaluation mode. A tuple holds several arguments."""
    module.to(backend.device).eval()
    arguments = (batch if isinstance(batch, tuple) else (batch,) for batch in batches)
    return torch.cat([backend.run(module, *batch) for batch in arguments]).numpy()


def apply(step: nn.Module, values: np.ndarray) -> np.ndarray:
    """Return a fitted step's outputs for the rows of a matrix."""
    return outputs(step, torch.from_numpy(values).split(512))


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of (samples, classes), in double precision."""
    return torch.from_numpy(logits).double().softmax(dim=1).numpy()


def lesion_logits(
    model: nn.Module, images: Any, rows: Iterable[int], backend: Backend = REFERENCE
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Run a segmenter on one prepared image at a time, and yield its row, logits and field of view."""
    for row in tqdm(rows, "Segmenting", leave=False, unit="image", disable=None):
        image = images[row]
        logits = outputs(model, [torch.tensor(image).permute(2, 0, 1)[None]], backend)[0, 0]
        if not np.isfinite(logits).all():
            raise InputError("Training diverged: the outputs are not finite. Lower model.lr.")
        yield row, logits, image[..., 0] > 0
