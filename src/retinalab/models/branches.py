"""Chains of fitted steps side by side, as one step."""

import json
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from retinalab.models.fitted import Fitted
from retinalab.models.network import leaves

EVERYTHING = slice(None)


class Branches(Fitted):
    """Gives each of several chains its own columns of the input, and joins their outputs.

    Attributes:
        layout: The bytes of a JSON list, with each chain's range of columns and the kinds of its steps.
        chains: The chains, whose arrays are named `chains.<chain>.<step>.<array>`.
    """

    layout: Tensor

    def __init__(self, layout: Any, **arrays: Tensor) -> None:
        from retinalab.models.kinds import class_of  # which lists this class

        super().__init__(layout=layout)
        self.columns, self.chains = list[slice](), nn.ModuleList()
        for chain, (start, stop, kinds) in enumerate(json.loads(self.layout.numpy().tobytes())):
            steps = [class_of(kind)(**_under(f"chains.{chain}.{n}.", arrays)) for n, kind in enumerate(kinds)]
            self.columns.append(slice(start, stop))
            self.chains.append(nn.Sequential(*steps))
            for step in steps:
                self.why_no_gradient = self.why_no_gradient or step.why_no_gradient
                self.why_no_export = self.why_no_export or step.why_no_export

    @classmethod
    def of(cls, branches: Iterable[tuple[slice, nn.Module]]) -> Self:
        """Return the step for these pairs of columns and chain."""
        from retinalab.models.kinds import kind_of

        layout, chains = [], nn.ModuleList()
        for columns, chain in branches:
            layout.append([columns.start, columns.stop, [kind_of(step) for step in leaves(chain)]])
            chains.append(nn.Sequential(*leaves(chain)))
        encoded = np.frombuffer(json.dumps(layout).encode(), np.uint8).copy()
        return cls(encoded, **{name: array.cpu() for name, array in chains.state_dict(prefix="chains.").items()})

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([chain(x[:, columns]) for columns, chain in zip(self.columns, self.chains, strict=True)], 1)


def _under(prefix: str, arrays: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
