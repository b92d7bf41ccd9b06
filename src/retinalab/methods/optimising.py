"""Which weights are trained, and at what rate."""

import math
import re
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import nn

from retinalab.errors import InputError
from retinalab.settings import settings


@settings
class OptimizerConfig:
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0  # decoupled, as in AdamW; 0 gives plain Adam
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0  # a share of the epochs
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0  # each block's rate over the next one's
    train_blocks: NonNegativeInt | None = None  # freeze all but the head and this many last blocks
    checkpointing: bool = False  # recompute activations, to save memory

    def adapt(self, body: Any) -> None:
        if self.checkpointing:
            try:
                body.set_grad_checkpointing()
            except (AttributeError, AssertionError):
                raise InputError("This network has no gradient checkpointing. Set model.checkpointing=false.") from None
        if self.train_blocks is not None:
            heights = _heights(body)
            for name, parameter in body.named_parameters():
                parameter.requires_grad = heights[name] <= self.train_blocks
            for module in body.modules():
                if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.requires_grad:
                    module.eval()  # frozen layers keep their statistics too

    def optimiser(self, body: Any, fused: bool = False) -> torch.optim.Optimizer:
        heights = _heights(body) if self.layer_decay < 1 else {}
        exempt = body.no_weight_decay() if hasattr(body, "no_weight_decay") else ()
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in body.named_parameters():
            if parameter.requires_grad:
                decay = self.weight_decay if parameter.ndim > 1 and name not in exempt else 0.0
                groups.setdefault((self.lr * self.layer_decay ** heights.get(name, 0), decay), []).append(parameter)
        return torch.optim.AdamW(
            [{"params": p, "lr": lr, "peak_lr": lr, "weight_decay": decay} for (lr, decay), p in groups.items()],
            fused=fused,
        )

    def set_rates(self, optimiser: torch.optim.Optimizer, progress: float) -> None:
        """`progress` runs from 0 to 1 over the training. With no state of its own, the schedule resumes exactly."""
        if progress < self.warmup:
            factor = progress / self.warmup
        elif self.schedule == "cosine":
            factor = (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2
        else:
            factor = 1.0
        for group in optimiser.param_groups:
            group["lr"] = group["peak_lr"] * factor


def _heights(body: Any) -> dict[str, int]:
    """For each parameter, how far below the head it lies: 0 for the head, 1 for the last block, and so on."""
    if not hasattr(body, "group_matcher"):
        raise InputError("model.layer_decay and model.train_blocks are for pretrained networks. Leave them unset.")
    from timm.models import group_parameters

    layers = group_parameters(body, body.group_matcher(coarse=False), reverse=True)
    # The final norm is a layer of its own to timm, but belongs with the head. Blocks have numbered names.
    last = max((layer for name, layer in layers.items() if re.search(r"\.\d+\.", name)), default=0)
    return {name: max(last + 1 - layer, 0) for name, layer in layers.items()}
