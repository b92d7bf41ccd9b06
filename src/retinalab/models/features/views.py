"""The views of a prepared image that frozen networks are shown. They are made in torch, so that they are exported.

A prepared image is (batch, channels, size, size) in 0..1, and is 0 outside the field of view. A fourth channel, where
there is one, marks the optic disc.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

Frame = Literal["field", "disc"]
Colour = Literal["plain", "even", "standard", "grey", "band"]

_LUMINANCE = (0.2989, 0.5870, 0.1140)
_COARSE = 56  # the side at which the lighting is estimated
_LIGHT_SIGMA = 2.5  # in pixels of that side: wider than any lesion that should stay
_BAND_GAIN = 0.7  # gives an IMF band about the contrast that even light has
_SPREAD = 0.2  # the standard deviation of a standardised picture


def framed(images: Tensor, frame: Frame, side: int) -> tuple[Tensor, Tensor]:
    """Return a frame's pixels, (batch, 3, side, side), and where they show retina, (batch, 1, side, side)."""
    pixels = images[:, :3].expand(-1, 3, -1, -1)
    both = torch.cat([pixels, (pixels.detach().abs().amax(dim=1, keepdim=True) > 0).to(pixels.dtype)], dim=1)
    if frame == "disc" and images.shape[1] == 4:
        both = F.grid_sample(both, _disc_grid(images[:, 3].detach(), 2 * side), align_corners=False)
    both = resized(both, side)
    return both[:, :3], (both[:, 3:] > 0.99).to(both.dtype)


def coloured(pixels: Tensor, inside: Tensor, colour: Colour) -> Tensor:
    """Remove some of what depends on the camera.

    `even` keeps the contrast with the local background. `standard` gives each channel the same mean and spread, and
    `grey` does so to the luminance alone.
    """
    if colour == "plain":
        return pixels
    if colour == "band":
        return 0.5 + pixels * _BAND_GAIN
    if colour == "even":
        return (0.5 + _local_contrast(pixels, inside) * inside).clamp(0, 1)
    if colour == "grey":
        pixels = _luminance(pixels).expand(-1, 3, -1, -1)
    centred = (pixels - _mean(pixels, inside)) * inside
    return 0.5 + _SPREAD * centred / (_mean(centred.square(), inside) + 1e-4).sqrt()


def resized(images: Tensor, side: int) -> Tensor:
    """Resize square images without aliasing, by operations that ONNX has."""
    if (factor := images.shape[-1] // side) > 1:
        images = F.avg_pool2d(images, factor) if images.shape[-1] % factor == 0 else images
    return images if images.shape[-1] == side else F.interpolate(images, (side, side), mode="bilinear")


def disc_window(marks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the disc crops' centres, (batch, 2) as x and y, and half sides, (batch,), where the image spans -1..1.

    `marks` is (batch, size, size), and covers the middle half of the crop's width and height.
    """
    size = marks.shape[-1]
    places = (torch.arange(size, device=marks.device) * 2 + 1) / size - 1
    columns, rows = marks.amax(dim=1), marks.amax(dim=2)
    centres = [(each * places).sum(dim=1) / each.sum(dim=1).clamp(min=1e-6) for each in (columns, rows)]
    # The longer side, as the image's edge may cut the other.
    return torch.stack(centres, dim=1), 2 * torch.maximum(columns.sum(dim=1), rows.sum(dim=1)) / size


def _disc_grid(marks: Tensor, side: int) -> Tensor:
    centres, reach = disc_window(marks)
    steps = (torch.arange(side, device=marks.device) * 2 + 1) / side - 1
    square = torch.stack([steps.expand(side, side), steps[:, None].expand(side, side)], dim=-1)
    return centres[:, None, None] + reach[:, None, None, None] * square


def _local_contrast(pixels: Tensor, inside: Tensor) -> Tensor:
    small = resized(torch.cat([pixels * inside, inside], dim=1), _COARSE)
    places = torch.arange(_COARSE, device=pixels.device)
    blur = torch.exp(-(places[:, None] - places).square() / (2 * _LIGHT_SIGMA**2))
    small = blur @ small @ blur
    background = small[:, :3] / (small[:, 3:] + 1e-3)
    gain = 0.63 / (torch.maximum(background, _luminance(background)) + 0.04)
    return (pixels - resized(background, pixels.shape[-1])) * resized(gain, pixels.shape[-1])


def _luminance(pixels: Tensor) -> Tensor:
    return (pixels * pixels.new_tensor(_LUMINANCE).view(3, 1, 1)).sum(dim=1, keepdim=True)


def _mean(values: Tensor, inside: Tensor) -> Tensor:
    return (values * inside).sum(dim=(2, 3), keepdim=True) / inside.sum(dim=(2, 3), keepdim=True).clamp(min=1)
