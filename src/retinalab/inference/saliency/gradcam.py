"""Grad-CAM (Selvaraju et al. 2017): a network's last maps, each weighted by its mean gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.models.curvelet_features import CurveletFeatures
from retinalab.models.features import PooledFeatures
from retinalab.models.network import Network

NO_MAPS = "the model has no layer of feature maps"


@dataclass(frozen=True)
class _Tap:
    """A network's output, and the activations that it was computed from."""

    output: Tensor
    activations: list[Tensor]
    as_maps: Callable[[Tensor], Tensor] = torch.clone  # to (1, channels, height, width)
    periodic: bool = False


def gradcam(score: Score, image: Tensor) -> Tensor:
    """(1, 1, size, size). The folds' maps are summed before the negative part is dropped."""
    members: list[Any] = list(score.ensemble.members)
    taps = [_tap(member.network, image) for member in (members[:1] if score.ensemble.frozen else members)]
    logits = torch.stack([member.steps(taps[n % len(taps)].output) for n, member in enumerate(members)])
    tapped = [(tap, activation) for tap in taps for activation in tap.activations]
    gradients = torch.autograd.grad(score.of_logits(logits).sum(), [activation for _, activation in tapped])
    total = torch.zeros_like(image[:, :1])
    for (tap, activation), gradient in zip(tapped, gradients, strict=True):
        # The sum, not the mean, puts subbands of different sizes on one scale.
        weights = tap.as_maps(gradient).sum(dim=(2, 3), keepdim=True)
        weighted = (weights * tap.as_maps(activation.detach())).sum(dim=1, keepdim=True)
        total += _enlarged(weighted, image.shape[-1], tap.periodic)
    return total.relu()


def _tap(network: Network, image: Tensor) -> _Tap:
    """Gradients start at the activations, so the layers below them need no backward pass."""
    body, image = network.body, network.normalise(image)
    if isinstance(body, CurveletFeatures):
        subbands = [maps.requires_grad_() for maps in body.subbands(image)]
        return _Tap(body.flatten(subbands), subbands, periodic=True)
    if isinstance(body, nn.Sequential):
        pools = [layer for layer in body if isinstance(layer, nn.AdaptiveAvgPool2d)]
        if pools:
            return _Tap(*_entering(pools[-1], body, image))
    inner: Any = body.network if isinstance(body, PooledFeatures) else body
    if (prefix := getattr(inner, "num_prefix_tokens", 0)) and hasattr(inner, "blocks"):
        # What leaves the last block for a patch never reaches the class token; what enters it does.
        return _Tap(*_entering(inner.blocks[-1], body, image), lambda tokens: _grid(tokens[:, prefix:]))
    if not hasattr(inner, "forward_head"):
        raise NoMeaning(f"Grad-CAM has no meaning here: {NO_MAPS}.")
    features = inner.forward_features(image)
    if prefix or not isinstance(features, Tensor) or features.ndim < 3:
        raise NoMeaning(f"Grad-CAM has no meaning here: {NO_MAPS} that is known to us.")
    output = inner.forward_head(features.requires_grad_().clone())
    if features.ndim == 3 or getattr(inner, "output_fmt", "") == "NHWC":
        return _Tap(output, [features], lambda tokens: _grid(tokens.flatten(1, -2)))
    return _Tap(output, [features])


def _entering(layer: nn.Module, body: nn.Module, image: Tensor) -> tuple[Tensor, list[Tensor]]:
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].requires_grad_())):
        return body(image), seen


def _grid(tokens: Tensor) -> Tensor:
    side = math.isqrt(tokens.shape[1])
    if tokens.ndim != 3 or side**2 != tokens.shape[1]:
        raise NoMeaning("Grad-CAM has no meaning here: the model's tokens do not form a grid.")
    return tokens.mT.unflatten(2, (side, side))


def _enlarged(maps: Tensor, size: int, periodic: bool) -> Tensor:
    if not periodic:
        return F.interpolate(maps, (size, size), mode="bilinear")
    # A curvelet coefficient lies at its cell's first pixel, not its middle, and the last is followed by the first.
    wrapped = F.pad(maps, (0, 1, 0, 1), mode="circular")
    return F.interpolate(wrapped, (size + 1, size + 1), mode="bilinear", align_corners=True)[..., :-1, :-1]
