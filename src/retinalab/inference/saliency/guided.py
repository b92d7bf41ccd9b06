"""Guided backpropagation (Springenberg et al. 2015): only positive gradients pass back through a rectifier.

captum guides `nn.ReLU` alone, and so returns the plain gradient for most of our models. Here the rule also holds
for ReLU's smooth relatives, for the max-feature-map, and for curvelet magnitudes, which rectify a linear filter.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.models.features.curvelets import CurveletFeatures
from retinalab.models.networks.lightcnn import MaxFeatureMap

NO_RECTIFIER = "the model has no rectifier to guide, so the map would be the plain gradient"
# ReLU6 reaches torch as hardtanh.
_RECTIFIERS = {"relu", "relu6", "hardtanh", "leaky_relu", "prelu", "elu", "gelu", "silu", "mish", "hardswish"}


def guided_backprop(score: Score, image: Tensor) -> Tensor:
    """Return the guided gradient, shaped like `image`. Raise `NoMeaning` if the model has no rectifier."""
    guide = _GuidedMode()
    with ExitStack() as stack:
        for module in score.ensemble.modules():
            if isinstance(module, MaxFeatureMap | CurveletFeatures):
                stack.enter_context(module.register_forward_hook(lambda _, inputs, output: guide.gate(output)))
        with guide:
            values = score.gradient(image)
    if not guide.gates:
        raise NoMeaning(f"Guided backpropagation has no meaning here: {NO_RECTIFIER}.")
    return values


class _GuidedMode(TorchFunctionMode):
    """Intercepts functions, not modules, since timm has its own activation classes and calls some directly."""

    gates = 0

    def gate(self, values: Tensor) -> Tensor:
        self.gates += 1
        values = values.clone()  # so that other uses of the values, such as a skip connection, are left alone
        if values.requires_grad:
            values.register_hook(lambda gradient: gradient.clamp(min=0))
        return values

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if getattr(func, "__name__", "") not in _RECTIFIERS:
            return func(*args, **(kwargs or {}))
        # On both sides, since GELU and SiLU slope downwards below zero.
        return self.gate(func(self.gate(args[0]), *args[1:], **(kwargs or {})))
