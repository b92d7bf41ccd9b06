"""Running a model on prepared images, for its recorded scores."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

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
