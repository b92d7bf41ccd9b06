"""Any timm model, with its own weights' normalisation."""

import re
from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal
from unittest import mock

from torch import nn

from retinalab.errors import InputError, did_you_mean, listing
from retinalab.models.network import Architecture
from retinalab.models.networks.weights import Convert, Needed, load_whole, missing_keys
from retinalab.settings import Dropout, settings

# How a frozen ViT's tokens become features: the class token beside the mean patch token, the mean patch token after
# a layer norm, or as the network pools them for its classifier.
Pooling = Literal["class_and_mean", "normed_mean", "own"]


@settings
class Timm(Architecture):
    """A model of timm by its name. `mean` and `std` are by default those of its pretrained weights."""

    name: str
    pretrained: bool = True
    weights: str | None = None  # a local file in place of the hub's
    dropout: Dropout = 0.0
    drop_path: Dropout = 0.0
    options: dict[str, Any] = field(default_factory=dict)  # passed to timm.create_model
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.weights and not self.pretrained:
            raise InputError(
                f"{self.name} has weights={self.weights}, but pretrained=false asks for random weights. "
                "Set pretrained=true beside it, or leave out the file."
            )

    def build(
        self, outputs: int, channels: int, size: int, needed: Needed | None = None, adapt: Convert | None = None
    ) -> nn.Module:
        """Make the network with its starting weights.

        Args:
            outputs: The number of logits; with 0 the network returns its pooled features.
            channels: Not used, as a grey image is broadcast to three channels.
            size: The side of the input in pixels.
            needed: Gives the keys that a file must have, where the caller discards the network's last layers.
            adapt: Changes a file's tensors before timm converts them.
        """
        import timm
        from timm.models import _builder

        options = {"num_classes": outputs, **self.options}
        options |= {k: v for k, v in (("drop_rate", self.dropout), ("drop_path_rate", self.drop_path)) if v}
        if self._config().fixed_input_size:
            options["img_size"] = size
        load = partial(self._load, _builder.load_pretrained, needed, adapt)
        try:
            # timm's loader skips whatever does not fit, and only its loader is given an architecture's key conversion.
            with mock.patch.object(_builder, "load_pretrained", load):
                return timm.create_model(self.name, pretrained=self.pretrained, **options)
        except InputError:
            raise
        except TypeError as error:
            raise InputError(f"timm's {self.name} does not take these settings: {error}.") from error
        except Exception as error:  # the hub's client and timm raise many types
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Could not build {self.name} with its weights: {reason} "
                f"Without a network, download model.safetensors from https://huggingface.co/timm/{self.name} "
                "elsewhere, and name the file in the network's `weights` setting."
            ) from error

    def spec(self) -> Timm:
        mean, std = self.normalisation()
        return replace(self, pretrained=False, weights=None, mean=mean, std=std)

    def weight_files(self) -> list[Path]:
        return [Path(self.weights).expanduser()] if self.weights else []

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.mean or self._config().mean, self.std or self._config().std

    def input_size(self, size: int) -> int:
        """Round to a whole number of patches, so that no margin of the image goes unseen."""
        patch = int(match[1]) if (match := re.search(r"patch(\d+)", self.name)) else 1
        return max(round(size / patch), 1) * patch

    def _load(
        self,
        from_hub: Callable[..., None],
        needed: Needed | None,
        adapt: Convert | None,
        network: nn.Module,
        **options: Any,
    ) -> None:
        if self.weights:
            conversions = [each for each in (adapt, options.get("filter_fn")) if each]
            load_whole(network, self.name, self.weight_files()[0], conversions, needed)
            return

        def refuse_gaps(module: nn.Module, tensors: dict[str, Any], *_: Any) -> None:
            if missing := missing_keys(module, dict(module.named_parameters()), tensors):
                raise InputError(
                    f"The published weights of {self.name} lack {listing(missing, 4)}. "
                    "Leave out the options that add layers, or set pretrained=false."
                )

        with network.register_load_state_dict_pre_hook(refuse_gaps):
            from_hub(network, **options)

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
