"""Grad-CAM (Selvaraju et al. 2017): a network's last maps, each weighted by its mean gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.inference.saliency.score import NoMeaning, Score
from retinalab.models.features.curvelets import CurveletFeatures
from retinalab.models.features.fixed import PooledFeatures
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
    """(1, 1, size, size). The folds' maps are summed before the negative part is dropped.

    Each curvelet subband counts as a layer with a map of its own. Magnitudes are never negative, so one subband
    that speaks against the class would otherwise blank the whole image.
    """
    members: list[Any] = list(score.ensemble.members)
    taps = [_tap(member.network, image) for member in (members[:1] if score.ensemble.frozen else members)]
    logits = torch.stack([member.steps(taps[n % len(taps)].output) for n, member in enumerate(members)])
    tapped = [(tap, activation) for tap in taps for activation in tap.activations]
    gradients = torch.autograd.grad(score.of_logits(logits).sum(), [activation for _, activation in tapped])
    maps = []
    for (tap, activation), gradient in zip(tapped, gradients, strict=True):
        # The sum, not the mean, puts subbands of different sizes on one scale.
        weights = tap.as_maps(gradient).sum(dim=(2, 3), keepdim=True)
        weighted = (weights * tap.as_maps(activation.detach())).sum(dim=1, keepdim=True)
        maps.append(_enlarged(weighted, image.shape[-1], tap.periodic))
    return torch.stack(maps).unflatten(0, (len(taps), -1)).sum(dim=0).relu().sum(dim=0)


def _tap(network: Network, image: Tensor) -> _Tap:
    """Gradients start at the activations, so the layers below them need no backward pass."""
    body, image = network.body, network.normalise(image)
    if isinstance(body, CurveletFeatures):
        subbands = [maps.requires_grad_() for maps in body.subbands(image)]
        return _Tap(body.flatten(subbands), subbands, periodic=True)
    if isinstance(body, nn.Sequential):
        for layer, following in pairwise(body):
            if isinstance(following, nn.AdaptiveAvgPool2d):
                return _Tap(*_leaving(layer, body, image))
    inner: Any = body.network if isinstance(body, PooledFeatures) else body
    prefix = getattr(inner, "num_prefix_tokens", 0)
    if prefix and (inner is not body or inner.global_pool != "avg"):
        # What leaves the last block for a patch never reaches the class token; what enters its attention does.
        norm = getattr(getattr(inner, "blocks", [None])[-1], "norm1", None)
        if norm is None:
            raise NoMeaning("Grad-CAM is not defined here: the model has a class token, but not a ViT's blocks.")
        return _Tap(*_leaving(norm, body, image), lambda tokens: _grid(tokens[:, prefix:]))
    features = inner.forward_features(image) if hasattr(inner, "forward_head") else None
    if not isinstance(features, Tensor) or features.ndim < 3:
        raise NoMeaning(f"Grad-CAM has no meaning here: {NO_MAPS}.")
    output = inner.forward_head(features.requires_grad_().clone())
    if features.ndim == 3 or getattr(inner, "output_fmt", "") == "NHWC":
        return _Tap(output, [features], lambda tokens: _grid(tokens.flatten(1, -2)[:, prefix:]))
    return _Tap(output, [features])


def _leaving(layer: nn.Module, body: nn.Module, image: Tensor) -> tuple[Tensor, list[Tensor]]:
    seen: list[Tensor] = []
    with layer.register_forward_hook(lambda _, inputs, output: seen.append(output.requires_grad_())):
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
