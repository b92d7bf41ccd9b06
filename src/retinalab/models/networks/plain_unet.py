"""A small U-Net that is trained from scratch.

It begins at full resolution, which pretrained encoders skip, and which vessels of one or two pixels need.
"""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

_PRIOR = -2.0  # the starting logit, as about a tenth of a retina is vessel


class PlainUnet(nn.Module):
    """Maps RGB images, (batch, 3, height, width), to logits, (batch, outputs, height, width).

    Args:
        widths: The channels at full resolution, and after each halving.
        outputs: The number of structures.
    """

    def __init__(self, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.encoder = _Encoder(_block(*pair) for pair in pairwise((3, *widths)))
        self.narrowing = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(widths))
        self.decoder = nn.ModuleList(_block(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], outputs, 1)
        nn.init.constant_(self.head.get_parameter("bias"), _PRIOR)

    def forward(self, images: Tensor) -> Tensor:
        *skipped, maps = self.encoder(images)
        for level in reversed(range(len(skipped))):
            maps = self.decoder[level](skipped[level] + F.interpolate(self.narrowing[level](maps), scale_factor=2))
        return self.head(maps)


class _Encoder(nn.ModuleList):
    def forward(self, images: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for block in self:
            levels.append(block(F.max_pool2d(levels[-1], 2) if levels else images))
        return levels


def _block(inputs: int, width: int) -> nn.Sequential:
    layers = (
        (nn.Conv2d(each, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True))
        for each in (inputs, width)
    )
    return nn.Sequential(*(layer for three in layers for layer in three))
