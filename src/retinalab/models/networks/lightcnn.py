"""LightCNN (Wu et al. 2018), and the ordinary CNN that the IMF paper compares it with."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from retinalab.models.network import Architecture
from retinalab.settings import Dropout, settings


class MaxFeatureMap(nn.Module):
    """Halves the channels by taking the element-wise maximum of their two halves."""

    def forward(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, dim=1)
        return second + torch.relu(first - second)  # its gradient is far cheaper than torch.maximum's


@settings
class LightCnn(Architecture):
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2)] = (16, 32, 64, 48, 48)
    stem_stride: PositiveInt = 2
    activation: Literal["mfm", "relu"] = "mfm"
    dropout: Dropout = 0.2

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        layers = self._convolution(channels, self.widths[0], 5, self.stem_stride, pool=True)
        for group, (narrow, wide) in enumerate(pairwise(self.widths)):
            layers += self._convolution(narrow, narrow, 1)
            layers += self._convolution(narrow, wide, 3, pool=group != 2)  # as in LightCNN-9
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        return nn.Sequential(*layers, nn.Dropout(self.dropout), nn.Linear(self.widths[-1], outputs))

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return (0.4,), (0.25,)

    def _convolution(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, pool: bool = False
    ) -> list[nn.Module]:
        paired = self.activation == "mfm"
        convolution = nn.Conv2d(inputs, outputs * (1 + paired), kernel, stride, kernel // 2, bias=paired)
        # Maxima commute, so pooling can come first, which quarters the later layers' work.
        pooling = [nn.MaxPool2d(2, ceil_mode=True)] * pool
        norm = nn.BatchNorm2d(outputs)
        return [convolution, *pooling, *([MaxFeatureMap(), norm] if paired else [norm, nn.ReLU()])]
