"""RETFound (Zhou et al. 2023): its checkpoints, loaded safely and strictly into timm's ViT-L."""

import argparse
from dataclasses import field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from retinalab.errors import InputError, listing
from retinalab.models.backbones import Timm
from retinalab.models.network import Architecture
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
# By the key that a checkpoint keeps its weights under: timm's architecture, and how tokens are pooled.
_FORMS = {"teacher": ("vit_large_patch14_dinov2", "token"), "model": ("vit_large_patch16_224", "avg")}
_PRETRAINING_ONLY = ("mask_token", "decoder_", "dino_head", "ibot_head")
_FRESH = ("fc_norm.", "head.")


@settings
class Retfound(Architecture):
    weights: str = HUB_NAMES[0]  # a hub name or a file
    dropout: Dropout = 0.0
    drop_path: Dropout = 0.0
    options: dict[str, Any] = field(default_factory=dict)

    def blueprint(self) -> Timm:
        name, pool = _FORMS[_read(self._file())[0]]
        options = {"global_pool": pool, **self.options}
        return Timm(name, False, None, self.dropout, self.drop_path, options, _IMAGENET["mean"], _IMAGENET["std"])

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        vit = self.blueprint().build(outputs, channels, size)
        load_encoder(vit, self._file())
        return vit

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


def load_encoder(vit: Any, path: Path) -> None:
    """Fill every encoder tensor of `vit` from the file. Only the head and its norm may start fresh."""
    from timm.layers import resample_abs_pos_embed

    found = {}
    for key, tensor in _read(path)[1].items():
        key = key.removeprefix("backbone.").replace("mlp.w12", "mlp.fc1").replace("mlp.w3", "mlp.fc2")
        if not key.startswith((*_PRETRAINING_ONLY, "head.")):
            found[key] = tensor
    wanted = vit.state_dict()
    if "norm.weight" not in wanted:  # mean pooling puts a fresh norm in its place
        found = {key: tensor for key, tensor in found.items() if not key.startswith("norm.")}
    if "pos_embed" in found and found["pos_embed"].shape != wanted["pos_embed"].shape:
        found["pos_embed"] = resample_abs_pos_embed(found["pos_embed"], vit.patch_embed.grid_size)
    for problem, keys in {
        "lacks": [key for key in wanted if key not in found and not key.startswith(_FRESH)],
        "has unknown tensors": [key for key in found if key not in wanted],
        "has the wrong shape for": [key for key in found if key in wanted and found[key].shape != wanted[key].shape],
    }.items():
        if keys:
            raise InputError(
                f"{path} is no whole RETFound encoder: it {problem} {listing(keys, 4)}. Download it again."
            )
    vit.load_state_dict(found, strict=False)


def _read(path: Path) -> tuple[str, dict[str, Tensor]]:
    try:
        # The files pickle their training arguments. Nothing else is let through, so no code can run.
        with torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(path, "cpu", weights_only=True, mmap=True)
    except Exception as error:  # torch raises many types
        raise InputError(
            f"{path} is damaged, or holds more than weights and cannot be loaded safely ({type(error).__name__}). "
            "Download it again."
        ) from error
    for form in _FORMS:
        if isinstance(content, dict) and isinstance(content.get(form), dict):
            return form, content[form]
    raise InputError(f"{path} is no RETFound checkpoint: it has no weights under 'model' or 'teacher'.")
