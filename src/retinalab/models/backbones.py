"""Any timm model, with its own weights' normalisation."""

import re
from dataclasses import field, replace
from typing import Any

from torch import nn

from retinalab.errors import InputError, did_you_mean
from retinalab.models.network import Architecture
from retinalab.settings import Dropout, settings


@settings
class Timm(Architecture):
    name: str
    pretrained: bool = True
    weights: str | None = None  # a local file in place of the hub's
    dropout: Dropout = 0.0
    drop_path: Dropout = 0.0
    options: dict[str, Any] = field(default_factory=dict)  # passed to timm.create_model
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        import timm

        options = {"num_classes": outputs, **self.options}
        options |= {k: v for k, v in (("drop_rate", self.dropout), ("drop_path_rate", self.drop_path)) if v}
        if self._config().fixed_input_size:
            options["img_size"] = size
        if self.weights:
            options["pretrained_cfg_overlay"] = {"file": self.weights}
        try:
            return timm.create_model(self.name, pretrained=self.pretrained, **options)
        except TypeError as error:
            raise InputError(f"timm's {self.name} does not take these settings: {error}.") from error
        except Exception as error:  # the hub's client and timm raise many types
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Could not build {self.name} with its weights: {reason} "
                f"Without a network, download model.safetensors from https://huggingface.co/timm/{self.name} "
                "elsewhere, and name the file in the network's `weights` setting."
            ) from error

    def blueprint(self) -> "Timm":
        mean, std = self.normalisation()
        return replace(self, pretrained=False, weights=None, mean=mean, std=std)

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.mean or self._config().mean, self.std or self._config().std

    def input_size(self, size: int) -> int:
        """A whole number of patches, so that no margin of the image goes unseen."""
        patch = int(match[1]) if (match := re.search(r"patch(\d+)", self.name)) else 1
        return max(round(size / patch), 1) * patch

    def _config(self) -> Any:
        import timm

        try:
            config = timm.models.get_pretrained_cfg(self.name) if timm.is_model(self.name) else None
        except RuntimeError:  # an unknown tag
            config = None
        if config is None:
            known = timm.list_pretrained() if "." in self.name else timm.list_models()
            raise InputError(f"timm has no model named {self.name}.{did_you_mean(self.name, known)}")
        return config
