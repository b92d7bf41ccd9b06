"""Segmenting one compact structure, such as the optic disc, in two passes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.imaging.disc import DISC_FRACTION

_BACKGROUND = -20.0  # the logit of what the second pass does not see
_BLACK = 0.5 / 255
_SMALLEST_VIEW, _LARGEST_VIEW = 0.2, 2.0  # of the image's side


class Zoomed(nn.Module):
    """Finds the disc in a reduced image, then segments a view in which it is centred and has a fixed size.

    So the network meets one scale, whatever the camera's field or the crop. In training mode the images are such
    views already, and pass through once.

    Args:
        network: Maps (batch, channels, side, side) to a logit for each structure and pixel.
        side: The side of both passes in pixels.
        black: Each channel's value outside the field of view, after normalisation.
    """

    black: Tensor

    def __init__(self, network: nn.Module, side: int, black: Tensor) -> None:
        super().__init__()
        self.network, self.side = network, side
        self.register_buffer("black", black.view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits of images, (batch, channels, size, size), at their own size."""
        images = images - self.black
        if self.training:
            return self._segment(images)
        whole = images.new_ones(images.shape[0])
        centre, diameter = _extent(self._segment(self._view(images, whole, images.new_zeros(images.shape[0], 2))))
        scale = (diameter / DISC_FRACTION).clamp(_SMALLEST_VIEW, _LARGEST_VIEW)
        logits = self._segment(self._view(images, scale, centre))
        back = _resample(logits - _BACKGROUND, 1 / scale, -centre / scale[:, None], images.shape[-1])
        return back + _BACKGROUND

    def _view(self, images: Tensor, scale: Tensor, centre: Tensor) -> Tensor:
        return F.avg_pool2d(_resample(images, scale, centre, 2 * self.side), 2)  # against aliasing

    def _segment(self, images: Tensor) -> Tensor:
        """Run the network on images without their mean colour and contrast, which depend on the camera."""
        inside = (images[:, :1] > _BLACK).to(images.dtype)
        area = inside.sum(dim=(2, 3), keepdim=True) + 1
        centred = (images - (images * inside).sum(dim=(2, 3), keepdim=True) / area) * inside
        deviation = (centred.square().sum(dim=(2, 3), keepdim=True) / area).mean(dim=1, keepdim=True).sqrt()
        return self.network((centred / (deviation + 0.03)).contiguous(memory_format=torch.channels_last)).float()


def _extent(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centre (x, y) of all that is marked, from -1 to 1, and its diameter as a fraction of the side."""
    marked = logits.amax(dim=1).sigmoid()
    steps = (torch.arange(marked.shape[-1], device=marked.device) + 0.5) / marked.shape[-1] * 2 - 1
    across, down = steps[None, None, :], steps[None, :, None]
    weights = marked.square() + 1e-12
    for _ in range(2):  # the second round leaves out stray marks far from the centre
        total = weights.sum(dim=(1, 2), keepdim=True)
        x, y = ((weights * axis).sum(dim=(1, 2), keepdim=True) / total for axis in (across, down))
        area = marked.mean(dim=(1, 2), keepdim=True)
        near = (across - x).square() + (down - y).square() < 3 * area * 4 / torch.pi
        marked, weights = marked * near, weights * near + 1e-12
    return torch.cat([x, y], dim=1)[..., 0], (marked.mean(dim=(1, 2)) * 4 / torch.pi).sqrt()


def _resample(images: Tensor, scale: Tensor, centre: Tensor, side: int) -> Tensor:
    """Return each image's square of `scale` times its side round `centre`, at `side` pixels; 0 lies beyond it."""
    steps = (torch.arange(side, device=images.device) + 0.5) / side * 2 - 1
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)
    grid = grid * scale[:, None, None, None] + centre[:, None, None]
    return F.grid_sample(images.float(), grid.float(), align_corners=False)
