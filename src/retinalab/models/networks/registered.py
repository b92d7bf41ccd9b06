"""A user's plain `nn.Module` as an architecture."""

import inspect
from dataclasses import field
from typing import Any

import torch
from torch import nn

from retinalab.errors import InputError
from retinalab.models.network import Architecture
from retinalab.registry import GIVEN_ARGUMENTS, lookup
from retinalab.settings import settings


@settings
class RegisteredNetwork(Architecture):
    """A registered `nn.Module`. It gets images in 0..1, standardised by its class's `mean` and `std` if it has them.

    Attributes:
        name: The name that it is registered under.
        arguments: Its constructor's own arguments.
    """

    memory_format = torch.contiguous_format  # `view`, which many networks use to flatten, fails on any other

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        cls, channels = self._class(), max(channels, len(self.normalisation()[0]))
        given = zip(GIVEN_ARGUMENTS, (outputs, channels, size), strict=True)
        signature = inspect.signature(cls)
        arguments = {name: value for name, value in given if name in signature.parameters or name == "num_classes"}
        try:
            signature.bind(**arguments, **self.arguments)
        except TypeError as error:
            raise InputError(
                f"{cls.__name__} cannot be built: {error}. Its constructor must take num_classes, and each other "
                "argument needs a default or a setting under model.network."
            ) from error
        module = cls(**arguments, **self.arguments)
        if any(map(nn.parameter.is_lazy, module.parameters())):  # lazy layers take their shapes from a first batch
            with torch.no_grad():
                module.eval()(torch.zeros(2, channels, size, size))
            module.train()
        return module

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        mean, std = (torch.as_tensor(getattr(self._class(), name, usual)) for name, usual in (("mean", 0), ("std", 1)))
        return tuple(mean.float().flatten().tolist()), tuple(std.float().flatten().tolist())

    def _class(self) -> type[nn.Module]:
        if (plugin := lookup(self.name)).role != "network":
            raise InputError(f"'{self.name}' is registered as a {plugin.role}, but a network is needed here.")
        return plugin.value
