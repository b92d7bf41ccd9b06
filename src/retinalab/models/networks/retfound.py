"""RETFound (Zhou et al. 2023): its checkpoints, loaded safely and strictly into timm's ViT-L."""

from dataclasses import field, replace
from pathlib import Path
from typing import Any

from torch import nn

from retinalab.errors import InputError, listing
from retinalab.models.network import Architecture
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.weights import read_weights
from retinalab.settings import Dropout, settings

HUB_NAMES = (
    "RETFound_mae_natureCFP",
    "RETFound_mae_natureOCT",
    "RETFound_mae_meh",
    "RETFound_mae_shanghai",
    "RETFound_dinov2_meh",
    "RETFound_dinov2_shanghai",
)
_OPEN_CHOICE = "For open weights that need no account, use model=dinov2."
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}  # timm's bare name reports 0.5
# timm's architecture, and how tokens are pooled.
_DINOV2, _MAE = ("vit_large_patch14_dinov2", "token"), ("vit_large_patch16_224", "avg")


@settings
class Retfound(Architecture):
    """A ViT-L with RETFound's weights, which are those of its MAE or of its DINOv2 form."""

    weights: str = HUB_NAMES[0]  # a hub name or a file
    dropout: Dropout = 0.0
    drop_path: Dropout = 0.0
    options: dict[str, Any] = field(default_factory=dict)

    def spec(self) -> Timm:
        tensors = read_weights(self._file())
        patches = {tensor.shape[-1] for key, tensor in tensors.items() if key.endswith("patch_embed.proj.weight")}
        name, pool = _DINOV2 if 14 in patches else _MAE
        options = {"global_pool": pool, **self.options}
        return Timm(name, False, None, self.dropout, self.drop_path, options, _IMAGENET["mean"], _IMAGENET["std"])

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        return replace(self.spec(), pretrained=True, weights=str(self._file())).build(outputs, channels, size)

    def weight_files(self) -> list[Path]:
        return [self._file()]

    def _file(self) -> Path:
        if (path := Path(self.weights).expanduser()).is_file():
            return path
        name = self.weights.removeprefix("YukunZhou/")
        if name not in HUB_NAMES:
            raise InputError(f"RETFound's weights '{self.weights}' are no file, nor one of {listing(HUB_NAMES)}.")
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(f"YukunZhou/{name}", f"{name}.pth"))
        except Exception as error:  # the hub's client raises many types
            raise InputError(
                f"Could not download RETFound's weights ({type(error).__name__}). They are gated: ask for access "
                f"at https://huggingface.co/YukunZhou/{name}, then run `hf auth login`. If you have the file, "
                f"set model.network.weights to its path. {_OPEN_CHOICE}"
            ) from error
