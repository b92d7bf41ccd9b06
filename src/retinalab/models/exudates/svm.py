"""An RBF support vector machine's decision function as blocked matrix products."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_CLIP_FRACTION = 0.03  # the fraction of values at each end
_BLOCK = 2**18  # kernel values at a time: they stay in the processor's cache
_MIN_EXPONENT = -60.0  # far below this, results are denormal and slow


class Scaling(NamedTuple):
    """Clips and standardises features. Without clipping, the brightest exudates resemble no support vector."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> Scaling:
        low, high = np.quantile(features, [_CLIP_FRACTION, 1 - _CLIP_FRACTION], axis=0).astype(np.float32)
        return cls(low, high, features.mean(axis=0), features.std(axis=0) + 1e-3)

    def apply(self, features: np.ndarray) -> np.ndarray:
        return (features.clip(self.low, self.high) - self.mean) / self.scale


class PixelSvm(nn.Module):
    """Maps unscaled features (pixels, features) to decision values (pixels,), with the threshold at 0."""

    low: Tensor
    high: Tensor
    mean: Tensor
    scale: Tensor
    support: Tensor  # scaled
    weights: Tensor
    gamma: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in (*Scaling._fields, "support", "weights", "gamma", "bias"):
            self.register_buffer(name, torch.zeros(0))

    @classmethod
    def of(cls, svc: Any, scaling: Scaling) -> PixelSvm:
        """Convert a scikit-learn SVC that was fitted to features scaled by `scaling`."""
        arrays = scaling._asdict() | {"support": svc.support_vectors_, "weights": svc.dual_coef_[0]}
        arrays |= {"gamma": np.array([svc.gamma]), "bias": svc.intercept_}
        svm = cls()
        svm.load_state_dict({name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()})
        return svm

    @property
    def fitted(self) -> bool:
        return len(self.support) > 0

    def forward(self, features: Tensor) -> Tensor:
        x = (features.clamp(self.low, self.high) - self.mean) / self.scale
        # With two more columns, one product gives the whole exponent, in base 2.
        x = torch.cat([x, x.square().sum(1, keepdim=True), x.new_ones(len(x), 1)], dim=1)
        ones = x.new_ones(len(self.support), 1)
        support = torch.cat([2 * self.support, -ones, -self.support.square().sum(1, keepdim=True)], dim=1)
        support = (support * self.gamma / math.log(2)).T.contiguous()
        blocks = x.split(max(_BLOCK // len(self.support), 64))
        sums = [(block @ support).clamp_(min=_MIN_EXPONENT).exp2_() @ self.weights for block in blocks]
        return torch.cat(sums) + self.bias

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        # The number of support vectors is known only from the fit.
        for name, buffer in list(self.named_buffers()):
            if prefix + name in state_dict:
                setattr(self, name, buffer.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
