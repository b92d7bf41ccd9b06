"""A user's plain `nn.Module` as an architecture."""

import inspect
from dataclasses import field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from retinalab.errors import InputError
from retinalab.models.network import Architecture, declared_normalisation
from retinalab.registry import GIVEN_ARGUMENTS, lookup
from retinalab.settings import settings


@settings
class RegisteredNetwork(Architecture):
    """A registered `nn.Module`. It gets images in 0..1, standardised by its class's `input_mean` and `input_std`.

    Attributes:
        name: The name that it is registered under.
        arguments: Its constructor's own arguments.
    """

    memory_format = torch.contiguous_format  # `view`, which many networks use to flatten, fails on any other

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        cls, channels = self._class(), max(channels, len(self.normalisation()[0]))
        signature = inspect.signature(cls)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        wanted = {"num_classes", *signature.parameters, *["in_chans"] * (takes_any and channels != 3)}
        given = zip(GIVEN_ARGUMENTS, (outputs, channels, size), strict=True)
        tuples = {name for name, each in signature.parameters.items() if isinstance(each.default, tuple)}
        arguments: dict[str, Any] = {name: value for name, value in given if name in wanted}
        arguments |= {k: tuple(v) if k in tuples and isinstance(v, list) else v for k, v in self.arguments.items()}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise InputError(
                f"{cls.__name__} cannot be built: {error}. Its constructor must take num_classes, and each other "
                "argument needs a default or a setting under model.network."
            ) from error
        try:
            module = cls(**arguments)
        except OSError as error:
            raise InputError(
                f"The constructor of {cls.__name__} cannot read a file: {error}. It runs whenever the model is loaded; "
                "an argument named `weights` is then None, and one named `pretrained` False."
            ) from error
        if declared_normalisation(module) != self.normalisation():
            raise InputError(
                f"Make input_mean and input_std attributes of the class {cls.__name__}, not of its instance."
            )
        if any(map(nn.parameter.is_lazy, module.parameters())):  # lazy layers take their shapes from a first batch
            with torch.no_grad():
                module.eval()(torch.zeros(2, channels, size, size))
            module.train()
        return module

    def spec(self) -> RegisteredNetwork:
        without = {name: value for name, value in (("pretrained", False), ("weights", None)) if name in self.arguments}
        return replace(self, arguments=self.arguments | without)

    def weight_files(self) -> list[Path]:
        weights = self.arguments.get("weights")
        return [Path(weights)] if isinstance(weights, str) and Path(weights).is_file() else []

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return declared_normalisation(self._class())

    def embed(self, body: Any, images: Tensor) -> Tensor:
        return body.embed(images) if inspect.ismethod(getattr(body, "embed", None)) else super().embed(body, images)

    def _class(self) -> type[nn.Module]:
        if (plugin := lookup(self.name)).role != "network":
            raise InputError(f"'{self.name}' is registered as a {plugin.role}, but a network is needed here.")
        return plugin.value
