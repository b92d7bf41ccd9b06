"""Linear steps in a row, multiplied out.

The principal components of a small dataset span its training samples, so they give those samples away. Their product
with a linear head's weights predicts the same, and holds only one direction for each output.
"""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import nn

from retinalab.models.branches import Branches
from retinalab.models.fitted import Affine


def multiplied_out(steps: Iterable[nn.Module]) -> list[nn.Module]:
    """Return steps that compute the same, with each linear one merged into the one before wherever that narrows it."""
    done: list[nn.Module] = []
    for step in steps:
        done[-1:] = (done and _merged(done[-1], step)) or [*done[-1:], step]
    return done


def _merged(first: nn.Module, second: nn.Module) -> list[nn.Module]:
    """Return what replaces two steps, or nothing if they stay apart."""
    if not (ending := _linear_end(first)):
        return []
    before, left = ending
    if not (start := _linear_start(second, len(left.bias))):
        return []
    right, after = start
    if len(right.bias) >= len(left.bias):
        return []
    weight = right.weight.double()
    return [
        *before,
        Affine(weight=left.weight.double() @ weight, bias=left.bias.double() @ weight + right.bias),
        *after,
    ]


def _linear_end(step: nn.Module) -> tuple[list[nn.Module], Affine] | None:
    """Split a step into what comes first and a linear map that ends it, if one does."""
    if isinstance(step, Affine):
        return [], step
    if not (chains := _chains(step)) or not all(chain and isinstance(chain[-1], Affine) for _, chain in chains):
        return None
    ends = [chain[-1] for _, chain in chains]
    end = Affine(weight=torch.block_diag(*(e.weight for e in ends)), bias=torch.cat([e.bias for e in ends]))
    return [Branches.of((columns, nn.Sequential(*chain[:-1])) for columns, chain in chains)], end


def _linear_start(step: nn.Module, inputs: int) -> tuple[Affine, list[nn.Module]] | None:
    """Split a step of so many inputs into a linear map that starts it, if one does, and the rest."""
    if isinstance(step, Affine):
        return step, []
    if not (chains := _chains(step)) or not all(chain and isinstance(chain[0], Affine) for _, chain in chains):
        return None
    weights = [torch.eye(inputs)[:, columns] @ chain[0].weight for columns, chain in chains]
    start = Affine(weight=torch.cat(weights, dim=1), bias=torch.cat([chain[0].bias for _, chain in chains]))
    spans = pairwise(accumulate((weight.shape[1] for weight in weights), initial=0))
    rests = [(slice(*span), nn.Sequential(*chain[1:])) for span, (_, chain) in zip(spans, chains, strict=True)]
    return start, [Branches.of(rests)]


def _chains(step: nn.Module) -> list[tuple[slice, list[Any]]]:
    if not isinstance(step, Branches):
        return []
    return [(columns, list(chain.children())) for columns, chain in zip(step.columns, step.chains, strict=True)]
