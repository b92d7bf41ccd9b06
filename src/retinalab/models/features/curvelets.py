"""Curvelet magnitudes as a fixed feature extractor."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from retinalab.errors import InputError
from retinalab.imaging.curvelet import Curvelet, flat_spectra

# This is far below one grey level, but the square root has a finite gradient there.
MIN_MAGNITUDE = 1e-6
# The logarithm is linear below this magnitude, a few grey levels, so that it does not magnify noise.
LOG_KNEE = 0.01


class CurveletFeatures(nn.Module):
    """Maps images (batch, channels, size, size), from about 0 to 1, to magnitudes (batch, n_features).

    `scales` lists the scales to keep, from 1, the coarsest; None keeps all. `pool` averages the magnitudes
    over cells of pool x pool coefficients, and `log` then compresses them.
    """

    def __init__(
        self,
        size: int,
        channels: int,
        scales: list[int] | None = None,
        angles: int = 16,
        pool: int = 1,
        log: bool = False,
    ) -> None:
        super().__init__()
        if channels < 1:
            raise InputError(f"Curvelet features need at least one channel, not {channels}.")
        if pool < 1:
            raise InputError(f"Curvelet pool must be at least 1, not {pool}. Use 1 for no pooling.")
        transform = Curvelet(size, size, angles=angles)
        available = list(range(1, transform.scales + 1))
        kept = available if scales is None else list(scales)
        if not kept or not set(kept) <= set(available):
            raise InputError(
                f"Cannot keep curvelet scales {kept}: images of {size} px have scales {available}. "
                "Choose among those, or use larger images."
            )
        bands = [band for band in transform.bands if band.scale in kept]
        self.size, self.channels, self.pool, self.log = size, channels, pool, log
        self.bands = nn.ModuleList(bands).float()  # not every device has float64
        self.n_features = channels * sum(
            wedges * math.ceil(h / pool) * math.ceil(w / pool) for wedges, h, w in (b.shape for b in bands)
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.flatten(self.subbands(images))

    def subbands(self, images: Tensor) -> list[Tensor]:
        """Return the magnitudes before pooling, as maps (batch, channels * wedges, h, w) that each cover the image."""
        if images.shape[1:] != (self.channels, self.size, self.size):
            expected = f"(batch, {self.channels}, {self.size}, {self.size})"
            raise ValueError(f"Expected {expected}, got {tuple(images.shape)}.")
        spectra = flat_spectra(images)
        maps = []
        for band in self.bands:
            real, imaginary = band(spectra).unbind(-1)
            magnitude = (real * real + imaginary * imaginary).clamp(min=MIN_MAGNITUDE**2).sqrt()
            wedges, h, w = magnitude.shape[1:]
            maps.append(magnitude.reshape(-1, self.channels * wedges, h, w))
        return maps

    def flatten(self, subbands: Sequence[Tensor]) -> Tensor:
        features = torch.cat([self._pooled(maps).flatten(1) for maps in subbands], dim=1)
        return torch.log1p(features / LOG_KNEE) if self.log else features

    def _pooled(self, maps: Tensor) -> Tensor:
        if self.pool == 1:
            return maps
        cell = [min(self.pool, side) for side in maps.shape[-2:]]
        return avg_pool2d(maps, cell, ceil_mode=True, count_include_pad=False)
