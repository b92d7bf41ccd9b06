"""Grad-CAM (Selvaraju et al. 2017): a network's last maps, each weighted by its mean gradient."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.inference.decisions import decision_rule
from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.models.features.curvelets import CurveletFeatures
from retinalab.models.features.fixed import PooledFeatures
from retinalab.models.network import Network

NO_MAPS = "the model has no layer of feature maps"


@dataclass(frozen=True)
class _Trace:
    """A network's output, and the activations that it was computed from."""

    output: Tensor
    activations: list[Tensor]
    as_maps: Callable[[Tensor], Tensor] = torch.clone  # to (1, channels, height, width)
    periodic: bool = False


def gradcam(score: Score, image: Tensor) -> Tensor:
    """Return the Grad-CAM map, (1, 1, size, size), of one image. The folds' maps are summed before the ReLU.

    Each curvelet subband counts as a layer with a map of its own. Magnitudes are never negative, so one subband
    with evidence against the class would otherwise blank the whole image. The map of a number keeps both signs.
    """
    traces = [_trace(network, image) for network in score.ensemble.networks]
    value = score.of_outputs([trace.output for trace in traces])
    traced = [(trace, activation) for trace in traces for activation in trace.activations]
    gradients = torch.autograd.grad(value.sum(), [activation for _, activation in traced])
    maps = []
    for (trace, activation), gradient in zip(traced, gradients, strict=True):
        # The sum, not the mean, puts subbands of different sizes on one scale.
        weights = trace.as_maps(gradient).sum(dim=(2, 3), keepdim=True)
        weighted = (weights * trace.as_maps(activation.detach())).sum(dim=1, keepdim=True)
        maps.append(_upsample(weighted, image.shape[-1], trace.periodic))
    summed = torch.stack(maps).unflatten(0, (len(traces), -1)).sum(dim=0)
    return (summed if decision_rule(score.ensemble).is_two_sided else summed.relu()).sum(dim=0)


def _trace(network: Network, image: Tensor) -> _Trace:
    """Run the network and keep its last feature maps. Gradients stop there, so earlier layers need no backward."""
    body, image = network.body, network.normalise(image)
    if isinstance(body, CurveletFeatures):
        subbands = [maps.requires_grad_() for maps in body.subbands(image)]
        return _Trace(body.flatten(subbands), subbands, periodic=True)
    if isinstance(body, nn.Sequential):
        for layer, following in pairwise(body):
            if isinstance(following, nn.AdaptiveAvgPool2d):
                return _Trace(*_capture_output(layer, body, image))
    inner: Any = body.network if isinstance(body, PooledFeatures) else body
    prefix = getattr(inner, "num_prefix_tokens", 0)
    if prefix and (inner is not body or inner.global_pool != "avg"):
        # The last block's patch outputs do not affect the class token, so use the input of its attention.
        norm = getattr(getattr(inner, "blocks", [None])[-1], "norm1", None)
        if norm is None:
            raise NoMeaning("Grad-CAM is not defined here: the model has a class token, but not a ViT's blocks.")
        return _Trace(*_capture_output(norm, body, image), lambda tokens: _tokens_to_grid(tokens[:, prefix:]))
    if not hasattr(inner, "forward_head"):
        return _trace_last_maps(body, image)
    features = inner.forward_features(image)
    if not isinstance(features, Tensor) or features.ndim < 3:
        raise NoMeaning(f"Grad-CAM has no meaning here: {NO_MAPS}.")
    output = inner.forward_head(features.requires_grad_().clone())
    if features.ndim == 3 or getattr(inner, "output_fmt", "") == "NHWC":
        return _Trace(output, [features], lambda tokens: _tokens_to_grid(tokens.flatten(1, -2)[:, prefix:]))
    return _Trace(output, [features])


def _trace_last_maps(body: nn.Module, image: Tensor) -> _Trace:
    """For a network of unknown structure, keep the last feature maps that any of its layers returns."""
    outputs: list[Any] = []
    with ExitStack() as hooks:
        for layer in body.modules():
            hooks.enter_context(layer.register_forward_hook(lambda _, inputs, output: outputs.append(output)))
        output = body(image.detach().requires_grad_().clone())
    maps = [each for each in outputs if isinstance(each, Tensor) and each.ndim == 4 and each.requires_grad]
    if not (maps := [each for each in maps if each.shape[2] == each.shape[3] > 1]):
        raise NoMeaning(f"Grad-CAM has no meaning here: {NO_MAPS}.")
    return _Trace(output, maps[-1:])


def _capture_output(layer: nn.Module, body: nn.Module, image: Tensor) -> tuple[Tensor, list[Tensor]]:
    outputs: list[Tensor] = []
    with layer.register_forward_hook(lambda _, inputs, output: outputs.append(output.requires_grad_())):
        return body(image), outputs


def _tokens_to_grid(tokens: Tensor) -> Tensor:
    side = math.isqrt(tokens.shape[1])
    if tokens.ndim != 3 or side**2 != tokens.shape[1]:
        raise NoMeaning("Grad-CAM has no meaning here: the model's tokens do not form a grid.")
    return tokens.mT.unflatten(2, (side, side))


def _upsample(maps: Tensor, size: int, periodic: bool) -> Tensor:
    if not periodic:
        return F.interpolate(maps, (size, size), mode="bilinear")
    # A curvelet coefficient lies at its cell's first pixel, not its middle, and the last is followed by the first.
    wrapped = F.pad(maps, (0, 1, 0, 1), mode="circular")
    return F.interpolate(wrapped, (size + 1, size + 1), mode="bilinear", align_corners=True)[..., :-1, :-1]
