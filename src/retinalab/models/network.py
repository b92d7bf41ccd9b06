"""A model from prepared image to logits: normalisation, a network, then whatever steps were fitted on top."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe

_BAND_GAIN = 4.0  # a band's spread is about a quarter of a photograph's


class Architecture:
    """The settings of a network, or of fixed features. Subclasses are `@settings` dataclasses."""

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        """The module with its starting weights. With no outputs, it returns features."""
        raise NotImplementedError

    def spec(self) -> "Self | Architecture":
        """What a saved model records: the same structure, with no reference to starting weights."""
        return self

    def weight_files(self) -> list[Path]:
        """List the local files that `build` loads starting weights from."""
        return []

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The mean and spread that the module expects of images in 0..1."""
        return (0.0,), (1.0,)

    def input_size(self, size: int) -> int:
        return size


class Normalise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...], size: int, signed: bool) -> None:
        super().__init__()
        self.size = size
        centre, gain = (0.0, _BAND_GAIN) if signed else (255.0, 1.0)
        self.register_buffer("mean", centre * torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("scale", gain / 255 / torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] != self.size:
            images = F.interpolate(images.to(self.mean.dtype), (self.size, self.size), mode="bilinear")
        return self.levels(images)

    def levels(self, images: Tensor) -> Tensor:
        # A grey image broadcasts to the three channels of pretrained weights.
        return ((images - self.mean) * self.scale).contiguous(memory_format=torch.channels_last)


class Network(nn.Module):
    """Takes (batch, channels, size, size) in grey levels, as `recipe` prepares them."""

    def __init__(self, architecture: Architecture, recipe: Recipe, outputs: int) -> None:
        super().__init__()
        self.spec, self.recipe, self.outputs = architecture.spec(), recipe, outputs
        size = self.spec.input_size(recipe.input_size)
        self.normalise = Normalise(*self.spec.normalisation(), size, signed=recipe.imf.band is not None)
        self.body = architecture.build(outputs, recipe.channels, size)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.body(self.normalise(images))


class Model(nn.Module):
    """One fold's whole chain. The softmax of its output is the recorded probability."""

    def __init__(self, network: Network, steps: list[nn.Module]) -> None:
        super().__init__()
        self.network = network
        self.profiles: dict[str, ImageProfile] = {}  # of its training images, by file column
        self.steps = nn.Sequential(*(leaf for step in steps for leaf in _leaves(step)))

    def forward(self, images: Tensor) -> Tensor:
        return self.steps(self.network(images))


def _leaves(step: nn.Module) -> list[nn.Module]:
    return [leaf for child in step for leaf in _leaves(child)] if isinstance(step, nn.Sequential) else [step]
