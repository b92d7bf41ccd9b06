"""Statistics of frozen networks' inner layers over several views of one prepared image."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.errors import InputError
from retinalab.models.features.views import Colour, Frame, coloured, framed
from retinalab.models.network import Architecture, laid_out
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.retfound import Retfound
from retinalab.settings import settings

Alteration = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # of a frame's pixels and its field of view


@settings
class View:
    """What one network is shown of an image, and which of its layers describe it."""

    network: str  # its key in `ViewStatistics.networks`
    frame: Frame
    colour: Colour
    layers: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)]  # a ViT's blocks or a CNN's stages, from 0
    tiles: PositiveInt = 1  # along each side; the network sees each by itself, as attention is quadratic
    grid: NonNegativeInt = 0  # also keep the means of so many cells a side, where the place of a thing matters


@settings
class ViewStatistics(Architecture):
    """For each view and each of its layers in turn: every channel's mean and standard deviation over the retina."""

    networks: dict[str, Timm | Retfound]
    views: tuple[View, ...]
    tile: PositiveInt = 224  # the side that the networks take

    memory_format: ClassVar[torch.memory_format] = torch.contiguous_format

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        return ViewNetwork({name: _Frozen(each, self.tile) for name, each in self.networks.items()}, self.views)

    def spec(self) -> ViewStatistics:
        return replace(self, networks={name: each.spec() for name, each in self.networks.items()})

    def weight_files(self) -> list[Path]:
        return [file for each in self.networks.values() for file in each.weight_files()]

    @property
    def reads_only_disc(self) -> bool:
        return all(view.frame == "disc" for view in self.views)


class ViewNetwork(nn.Module):
    """From prepared images in 0..1 to the features of all its views, side by side."""

    def __init__(self, networks: dict[str, Any], views: tuple[View, ...]) -> None:
        super().__init__()
        self.networks: Any = nn.ModuleDict(networks)
        self.views = views

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([self.describe(view, images) for view in self.views], dim=1)

    def describe(self, view: View, images: Tensor, alter: Alteration | None = None) -> Tensor:
        """Return one view's features, (batch, features), of the images or of altered copies."""
        return torch.cat([pooled(*layer, view.grid) for layer in self.patches(view, images, alter)], dim=1)

    def widths(self, view: View) -> list[int]:
        """Return how many features each of a view's layers has."""
        network = self.networks[view.network]
        blank = network.mean.new_zeros(1, 3, network.tile, network.tile)
        return [pooled(*layer, view.grid).shape[1] for layer in self.patches(replace(view, tiles=1), blank)]

    def patches(self, view: View, images: Tensor, alter: Alteration | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each layer's patches, (batch, channels, rows, columns), and their shares of the retina in view."""
        network, count = self.networks[view.network], view.tiles
        with torch.autocast(images.device.type, enabled=False):  # 16 bits are too few for faint contrast
            pixels, inside = framed(images, view.frame, count * network.tile)
            if alter:
                pixels, inside = alter(pixels, inside)
            tiles = coloured(pixels, inside, view.colour).unflatten(3, (count, -1)).unflatten(2, (count, -1))
        for maps in network(tiles.permute(0, 2, 4, 1, 3, 5).flatten(0, 2), list(view.layers)):
            # Each patch is normalised by itself, or a few with huge activations would dominate the variance.
            maps = F.layer_norm(maps.permute(0, 2, 3, 1).float(), maps.shape[1:2])
            whole = maps.unflatten(0, (-1, count, count)).permute(0, 5, 1, 3, 2, 4).flatten(4, 5).flatten(2, 3)
            # The surround is left out, as its shape tells the camera.
            shares = F.adaptive_avg_pool2d(inside, whole.shape[-1]) + 1e-6
            yield whole, shares / shares.sum(dim=(2, 3), keepdim=True)


def pooled(patches: Tensor, shares: Tensor, grid: int) -> Tensor:
    """Return the channels' weighted means, their standard deviations, and then the means of the grid's cells."""
    mean = (patches * shares).sum(dim=(2, 3), keepdim=True)
    variance = ((patches - mean).square() * shares).sum(dim=(2, 3))
    cells = [F.adaptive_avg_pool2d(patches * shares, grid).flatten(1) * shares[0].numel()] if grid else []
    return torch.cat([mean.flatten(1), (variance + 1e-8).sqrt(), *cells], dim=1)  # the root of zero has no gradient


class _Frozen(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Timm | Retfound, tile: int) -> None:
        super().__init__()
        spec = architecture.spec()
        self.name, self.tile = spec.name, spec.input_size(tile)
        self.network: Any = architecture.build(0, 3, self.tile)
        mean, std = torch.tensor(spec.normalisation()).view(2, -1, 1, 1)
        self.register_buffer("mean", mean.clone())
        self.register_buffer("std", std.clone())

    def forward(self, tiles: Tensor, layers: list[int]) -> list[Tensor]:
        tiles = laid_out((tiles - self.mean) / self.std, torch.channels_last)
        try:
            return self.network.forward_intermediates(tiles, indices=layers, stop_early=True, intermediates_only=True)
        except (AssertionError, AttributeError) as error:
            raise InputError(f"{self.name} cannot give its layers {layers}: {error}.") from error
