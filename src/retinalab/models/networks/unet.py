"""A U-Net on a pretrained timm encoder or without one, which sees large images in tiles."""

from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.errors import InputError
from retinalab.models.network import Architecture
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.plain_unet import PlainUnet
from retinalab.models.networks.zoom import Zoomed
from retinalab.settings import settings

_STRIDE = 32  # every encoder's coarsest stride divides this
_MARGIN = 32  # context round a tile, which is computed and then dropped


@settings
class Unet(Architecture):
    """A U-Net.

    Attributes:
        encoder: A convolutional network.
        decoder: A width for each halving in the encoder.
        tile: The side that is seen at a time.
        zoom: For the optic disc, the side at which it is first found and then segmented, in place of tiles.
        plain: The widths of a small U-Net without pretraining, which then replaces `encoder` and `decoder`.
    """

    encoder: Timm
    decoder: Annotated[tuple[PositiveInt, ...], Field(min_length=3, max_length=5)] = (96, 48, 24, 16)
    tile: Annotated[int, Field(ge=_STRIDE, multiple_of=_STRIDE)] = 512
    zoom: Annotated[int, Field(ge=_STRIDE, multiple_of=_STRIDE)] | None = None
    plain: Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=6)] | None = None

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        outputs = max(outputs, 1)
        unet = PlainUnet(self.plain, outputs) if self.plain else self._on_encoder(outputs, channels, size)
        if self.zoom:
            mean, std = map(torch.tensor, self.normalisation())
            return Zoomed(unet, self.zoom, -mean / std)
        return Tiled(unet, self.tile)

    def _on_encoder(self, outputs: int, channels: int, size: int) -> nn.Module:
        import segmentation_models_pytorch as smp

        try:
            unet = smp.Unet(
                f"tu-{self.encoder.name}",
                len(self.decoder),
                None,
                decoder_channels=self.decoder,
                classes=outputs,
            )
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            raise InputError(f"{self.encoder.name} cannot be a U-Net's encoder ({error}). Choose a CNN.") from error
        if self.encoder.pretrained:
            # By way of our own loader, which takes local files and explains its failures.
            encoder = unet.encoder.model  # its feature extractor writes some dots as underscores
            names = {name.replace("_", "."): name for name in encoder.state_dict()}

            def shared(network: nn.Module) -> dict[str, Tensor]:
                return {key: tensor for key, tensor in network.state_dict().items() if key.replace("_", ".") in names}

            weights = shared(self.encoder.build(0, channels, size, needed=shared))
            if len(weights) < len(names):
                raise InputError(f"{self.encoder.name}'s weights do not fill a U-Net's encoder. Choose another CNN.")
            encoder.load_state_dict({names[key.replace("_", ".")]: tensor for key, tensor in weights.items()})
        return unet

    def spec(self) -> Unet:
        return Unet(self.encoder.spec(), self.decoder, self.tile, self.zoom, self.plain)

    def embed(self, body: nn.Module, images: Tensor) -> Tensor:
        """Return the mean of the encoder's deepest feature maps."""
        return body.get_submodule("network.encoder")(images)[-1].mean(dim=(2, 3))

    def weight_files(self) -> list[Path]:
        return [] if self.plain else self.encoder.weight_files()

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.encoder.normalisation()


class Tiled(nn.Module):
    """Applies a fully convolutional network tile by tile, so that memory does not grow with the image."""

    def __init__(self, network: nn.Module, tile: int) -> None:
        super().__init__()
        self.network, self.tile = network, tile

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        images = F.pad(images, (0, -width % _STRIDE, 0, -height % _STRIDE), mode="replicate")
        rows = [
            torch.cat([self._tile(images, top, left) for left in range(0, width, self.tile)], dim=3)
            for top in range(0, height, self.tile)
        ]
        return torch.cat(rows, dim=2)[..., :height, :width]

    def _tile(self, images: Tensor, top: int, left: int) -> Tensor:
        y, x = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
        logits = self.network(images[..., y : top + self.tile + _MARGIN, x : left + self.tile + _MARGIN])
        return logits[..., top - y : top - y + self.tile, left - x : left - x + self.tile]
