"""Altered copies of a view, which stand for the same eye as another camera would have shown it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def as_by_another_camera(pixels: Tensor, inside: Tensor, seeds: list[int]) -> tuple[Tensor, Tensor]:
    """Mirror views, and change their scale, sharpness, colour and noise. Each has a seed of its own.

    Args:
        pixels: (batch, 3, side, side) in 0..1.
        inside: (batch, 1, side, side), 1 on the retina.
        seeds: One for each image, so that a copy does not depend on its batch.
    """
    both = torch.cat([pixels, inside], dim=1).float()
    both = torch.cat(
        [_altered(each[None], np.random.default_rng(seed)) for each, seed in zip(both, seeds, strict=True)]
    )
    return both[:, :3], both[:, 3:]


def _altered(both: Tensor, rng: np.random.Generator) -> Tensor:
    side, zoom, (x, y) = both.shape[-1], np.exp(rng.uniform(-0.2, 0.05)), rng.uniform(-0.05, 0.05, 2)
    grid = F.affine_grid(both.new_tensor([[[-zoom, 0, x], [0, zoom, y]]]), list(both.shape), align_corners=False)
    both = F.grid_sample(both, grid, padding_mode="border", align_corners=False)
    pixels, inside = both[:, :3], (both[:, 3:] > 0.99).float()
    coarse = round(side / rng.uniform(1, 3))
    pixels = F.interpolate(pixels, (coarse, coarse), mode="bilinear", antialias=True)
    pixels = pixels + both.new_tensor(rng.normal(0, rng.uniform(0, 0.01), pixels.shape))
    pixels = F.interpolate(pixels, (side, side), mode="bicubic").clamp(0, 1)
    # Each of these has a part that the channels share, as exposure and haze do, and a part that shifts the colour.
    gamma, gain = both.new_tensor(np.exp(rng.normal(0, 0.2, (2, 1, 1, 1)) + rng.normal(0, 0.15, (2, 3, 1, 1))))
    haze = rng.uniform(0, 0.3)
    pixels = (1 - haze) * gain * pixels**gamma + haze * pixels.mean()
    return torch.cat([pixels.clamp(0, 1) * inside, inside], dim=1)
