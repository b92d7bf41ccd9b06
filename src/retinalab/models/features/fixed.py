"""Fixed features, for a head that is fitted in the fold."""

from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.models.features.curvelets import CurveletFeatures
from retinalab.models.network import Architecture
from retinalab.models.networks.backbones import Pooling, Timm
from retinalab.models.networks.retfound import Retfound
from retinalab.settings import settings


@settings
class NoImage(Architecture):
    """One feature that is always 0, for a head that is to see only the covariates."""

    uses_images = False

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        return _Zero()


class _Zero(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return 0 * images[:, :1, 0, 0]


@settings
class Pixels(Architecture):
    """The prepared image itself, flattened."""

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        return nn.Flatten()


@settings
class Curvelets(Architecture):
    """The magnitudes of the curvelet coefficients, as `CurveletFeatures` computes them."""

    scales: list[PositiveInt] | None = None
    angles: PositiveInt = 16
    pool: PositiveInt = 1
    log: bool = False

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        return CurveletFeatures(
            size=size, channels=channels, scales=self.scales, angles=self.angles, pool=self.pool, log=self.log
        )


@settings
class Backbone(Architecture):
    """A frozen pretrained network."""

    network: Timm | Retfound
    pooling: Pooling | None = None  # of a ViT; by default its authors' for RETFound, and else class_and_mean

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        return PooledFeatures(self.network.build(0, channels, size), self._pooling())

    def spec(self) -> Backbone:
        return Backbone(self.network.spec(), self._pooling())

    def weight_files(self) -> list[Path]:
        return self.network.weight_files()

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.network.normalisation()

    def input_size(self, size: int) -> int:
        return self.network.input_size(size)

    def _pooling(self) -> Pooling:
        usual = self.network.variant.pooling if isinstance(self.network, Retfound) else "class_and_mean"
        return self.pooling or usual


class PooledFeatures(nn.Module):
    """Pools a ViT's tokens into features. Any other network keeps its own pooling."""

    def __init__(self, network: nn.Module, pooling: Pooling) -> None:
        super().__init__()
        self.network: Any = network
        self.pooling = pooling

    def forward(self, images: Tensor) -> Tensor:
        if self.pooling == "own" or not (prefix := getattr(self.network, "num_prefix_tokens", 0)):
            return self.network(images)
        tokens = self.network.forward_features(images)
        mean = tokens[:, prefix:].mean(dim=1)
        if self.pooling == "normed_mean":
            return F.layer_norm(mean, mean.shape[1:], eps=1e-6)
        return torch.cat([tokens[:, 0], mean], dim=1)
