"""Statistics of the inner layers of frozen networks, side by side.

A network's last layer describes the picture as a whole. Small lesions and the cup's rim show better in how much the
middle layers' activations vary over it.
"""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.errors import InputError
from retinalab.models.network import Architecture, laid_out
from retinalab.models.networks.backbones import Timm
from retinalab.settings import settings


@settings
class Layers:
    """One frozen network, and the layers of it that are summarised."""

    network: Timm
    layers: Annotated[list[NonNegativeInt], Field(min_length=1)]  # a ViT's blocks or a CNN's stages, from 0
    tiles: PositiveInt = 1  # along each side; the network sees each by itself, as attention is quadratic
    grid: PositiveInt | None = None  # keep the means of so many cells a side, not the mean and SD of the whole


@settings
class LayerStatistics(Architecture):
    """The concatenated statistics of some layers of each of `parts`."""

    parts: Annotated[dict[str, Layers], Field(min_length=1)]

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        return SideBySide({name: _Summary(part, size, self.normalisation()) for name, part in self.parts.items()})

    def spec(self) -> LayerStatistics:
        return LayerStatistics({name: replace(p, network=p.network.spec()) for name, p in self.parts.items()})

    def weight_files(self) -> list[Path]:
        return [file for part in self.parts.values() for file in part.network.weight_files()]

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return next(iter(self.parts.values())).network.normalisation()


class SideBySide(nn.ModuleDict):
    """Concatenates the features of its modules."""

    def parts(self, images: Tensor) -> list[Tensor]:
        return [part(images) for part in self.values()]

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(self.parts(images), dim=1)


def _prune(network: Any, part: Layers) -> nn.Module:
    """Remove, in place, the layers after the last one that is used."""
    try:
        network.prune_intermediate_layers(part.layers)
    except (AssertionError, AttributeError) as error:
        raise InputError(f"{part.network.name} cannot give its layers {part.layers}: {error}.") from error
    return network


class _Summary(nn.Module):
    gain: Tensor
    offset: Tensor

    def __init__(self, part: Layers, size: int, given: tuple[tuple[float, ...], ...]) -> None:
        """`given` is the mean and standard deviation that the images arrive normalised by."""
        super().__init__()
        self.part, self.tile = part, part.network.input_size(max(size // part.tiles, 1))
        whole = part.network.build(0, 3, self.tile, needed=lambda network: _prune(deepcopy(network), part).state_dict())
        self.network: Any = _prune(whole, part)
        mean, std, own_mean, own_std = torch.tensor([*given, *part.network.normalisation()]).view(4, -1, 1, 1)
        self.register_buffer("gain", std / own_std)
        self.register_buffer("offset", (mean - own_mean) / own_std)

    def forward(self, images: Tensor) -> Tensor:
        count, side = self.part.tiles, self.part.tiles * self.tile
        if images.shape[-1] != side:
            images = F.interpolate(images, (side, side), mode="bilinear")
        tiles = (images * self.gain + self.offset).unflatten(3, (count, -1)).unflatten(2, (count, -1))
        tiles = laid_out(tiles.permute(0, 2, 4, 1, 3, 5).flatten(0, 2), torch.channels_last)
        layers = self.network.forward_intermediates(tiles, indices=self.part.layers, intermediates_only=True)
        return torch.cat([self._pooled(maps) for maps in layers], dim=1)

    def _pooled(self, maps: Tensor) -> Tensor:
        # Each place is normalised by itself, or a few places with huge activations would dominate the variance.
        maps = F.layer_norm(maps.permute(0, 2, 3, 1).float(), maps.shape[1:2])
        count = self.part.tiles
        whole = maps.unflatten(0, (-1, count, count)).permute(0, 5, 1, 3, 2, 4).flatten(4, 5).flatten(2, 3)
        if self.part.grid:
            if self.part.grid > (side := whole.shape[-1]):
                raise InputError(f"A layer of {self.part.network.name} has {side} cells a side. Lower its grid.")
            return F.adaptive_avg_pool2d(whole, self.part.grid).flatten(1)
        spread = (whole.var(dim=(2, 3), correction=0) + 1e-8).sqrt()  # the root of zero has no gradient
        return torch.cat([whole.mean(dim=(2, 3)), spread], dim=1)
