"""RETFound (Zhou et al. 2023) and RETFound-Green (Engelmann and Bernabeu): their checkpoints, in timm's ViTs."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from torch import nn

from retinalab.errors import InputError, listing
from retinalab.models.network import Architecture
from retinalab.models.networks.backbones import Pooling, Timm
from retinalab.models.networks.weights import Tensors, read_weights
from retinalab.settings import Dropout, settings

HUB_NAMES = (
    "RETFound_mae_natureCFP",
    "RETFound_mae_natureOCT",
    "RETFound_mae_meh",
    "RETFound_mae_shanghai",
    "RETFound_dinov2_meh",
    "RETFound_dinov2_shanghai",
)
_OTHER_CHOICES = (
    "RETFound-Green needs no account: download retfoundgreen_statedict.pth from "
    "https://github.com/justinengelmann/RETFound_Green/releases, and name that file. "
    "For open weights, use model=dinov2."
)


@dataclass(frozen=True)
class Variant:
    """One of the published networks, as its authors use it.

    Attributes:
        architecture: timm's name for it.
        options: How timm pools the tokens for a classifier.
        pooling: How the tokens are pooled for frozen features.
        title: Its name in reports.
        size: The side of the images that it was pretrained on, in pixels.
        mean: The mean that it expects of images in 0..1.
        std: Their standard deviation.
        antialias: Whether the position embeddings are antialiased when they are resized.
    """

    architecture: str
    options: dict[str, Any]
    pooling: Pooling
    title: str = "RETFound"
    size: int = 224
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    antialias: bool = False


_MAE = Variant("vit_large_patch16_224", {"global_pool": "avg"}, "own")
_DINOV2 = Variant("vit_large_patch14_dinov2", {"global_pool": "token"}, "normed_mean")
_GREEN = Variant(
    "vit_small_patch14_reg4_dinov2",
    {"global_pool": "avg", "fc_norm": False},
    "own",
    title="RETFound-Green",
    size=392,
    mean=(0.5, 0.5, 0.5),
    std=(0.5, 0.5, 0.5),
    antialias=True,
)


def variant_of(path: Path) -> Variant:
    """Tell from a checkpoint's tensors which network it holds."""
    status = path.stat()
    return _read_variant(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(8)
def _read_variant(path: Path, *version: int) -> Variant:
    """Read each version of a file once, as a config asks for its variant many times."""
    tensors = read_weights(path)
    if any(key.endswith("reg_token") for key in tensors):
        return _GREEN
    patches = {tensor.shape[-1] for key, tensor in tensors.items() if key.endswith("patch_embed.proj.weight")}
    return _DINOV2 if 14 in patches else _MAE


@settings
class Retfound(Architecture):
    """A ViT with the weights of RETFound's MAE or DINOv2 form, or of RETFound-Green."""

    weights: str = HUB_NAMES[0]  # a hub name or a file
    dropout: Dropout = 0.0
    drop_path: Dropout = 0.0
    options: dict[str, Any] = field(default_factory=dict)
    antialias: bool | None = None  # when the position embeddings are resized; by default as its authors do

    @property
    def variant(self) -> Variant:
        """Which of the published networks the weights belong to."""
        return variant_of(self._file())

    def spec(self) -> Timm:
        variant = self.variant
        options = variant.options | self.options
        return Timm(variant.architecture, False, None, self.dropout, self.drop_path, options, variant.mean, variant.std)

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        network = replace(self.spec(), pretrained=True, weights=str(self._file()))
        antialias = self.variant.antialias if self.antialias is None else self.antialias
        return network.build(outputs, channels, size, adapt=partial(_resize_positions, antialias=antialias))

    def weight_files(self) -> list[Path]:
        return [self._file()]

    def _file(self) -> Path:
        if (path := Path(self.weights).expanduser()).is_file():
            return path
        name = self.weights.removeprefix("YukunZhou/")
        if name not in HUB_NAMES:
            raise InputError(
                f"RETFound's weights '{self.weights}' are no file, nor one of {listing(HUB_NAMES)}. {_OTHER_CHOICES}"
            )
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(f"YukunZhou/{name}", f"{name}.pth"))
        except Exception as error:  # the hub's client raises many types
            raise InputError(
                f"Could not download RETFound's weights ({type(error).__name__}). They are gated: ask for access "
                f"at https://huggingface.co/YukunZhou/{name}, then run `hf auth login`. If you have the file, "
                f"set the network's `weights` to its path. {_OTHER_CHOICES}"
            ) from error


def _resize_positions(tensors: Tensors, network: Any, antialias: bool) -> Tensors:
    """Fit the position embeddings to the network's grid before timm does, as it always antialiases them."""
    from timm.layers import resample_abs_pos_embed

    grid, positions = list(network.patch_embed.grid_size), tensors["pos_embed"]
    prefix = positions.shape[1] - math.isqrt(positions.shape[1]) ** 2  # the class token's position, if it has one
    resized = resample_abs_pos_embed(positions, grid, num_prefix_tokens=prefix, antialias=antialias)
    return tensors | {"pos_embed": resized}
