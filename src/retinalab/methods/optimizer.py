"""Which weights are trained, and at what rate."""

import inspect
import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import nn

from retinalab.errors import InputError
from retinalab.settings import settings


@settings
class OptimizerConfig:
    """The optimiser, its learning-rate schedule, and which weights it trains."""

    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW  # takes the parameter groups
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0  # not applied to biases and norms
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0  # a fraction of the steps
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0  # each block's rate over the next one's
    train_blocks: NonNegativeInt | None = None  # freeze all but the head and this many last blocks
    checkpointing: bool = False  # recompute activations, to save memory

    def __post_init__(self) -> None:
        for name in {"lr", "weight_decay"} & set(getattr(self.optimizer, "keywords", ())):
            raise InputError(f"model.optimizer.{name} would have no effect. Set model.{name} instead.")

    def adapt(self, body: Any) -> None:
        """Freeze a network's lower blocks and turn on gradient checkpointing, as far as the settings ask."""
        if self.checkpointing:
            try:
                body.set_grad_checkpointing()
            except AttributeError, AssertionError:
                raise InputError("This network has no gradient checkpointing. Set model.checkpointing=false.") from None
        if self.train_blocks is not None:
            heights = _heights(body)
            for name, parameter in body.named_parameters():
                parameter.requires_grad = heights[name] <= self.train_blocks
            for module in body.modules():
                if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.requires_grad:
                    module.eval()  # frozen layers keep their statistics too

    def build(self, body: Any, fused: bool = False) -> torch.optim.Optimizer:
        """Make the optimiser of a network, with its fused kernel if `fused` and it has one."""
        heights = _heights(body) if self.layer_decay < 1 else {}
        exempt = body.no_weight_decay() if hasattr(body, "no_weight_decay") else ()
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, parameter in body.named_parameters():
            if parameter.requires_grad:
                decay = self.weight_decay if parameter.ndim > 1 and name not in exempt else 0.0
                groups.setdefault((self.lr * self.layer_decay ** heights.get(name, 0), decay), []).append(parameter)
        accepted = inspect.signature(getattr(self.optimizer, "func", self.optimizer)).parameters
        can_fuse = "fused" in accepted and not {"fused", "foreach"} & set(getattr(self.optimizer, "keywords", ()))
        try:
            return self.optimizer(
                [{"params": p, "lr": lr, "weight_decay": decay} for (lr, decay), p in groups.items()],
                lr=self.lr,
                **({"fused": True} if fused and can_fuse else {}),
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"model.optimizer cannot be built: {error}.") from error

    def scheduler(self, optimizer: torch.optim.Optimizer, steps: float) -> torch.optim.lr_scheduler.LRScheduler:
        """Return linear warm-up followed by the schedule, over so many optimiser steps."""

        def factor(step: int) -> float:
            if not 0 < steps < math.inf:  # a Trainer with no limit
                return 1.0
            if (progress := min((step + 0.5) / steps, 1)) < self.warmup:
                return progress / self.warmup
            cosine = (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2
            return cosine if self.schedule == "cosine" else 1.0

        return torch.optim.lr_scheduler.LambdaLR(optimizer, factor)


def _heights(body: Any) -> dict[str, int]:
    """Return how far below the head each parameter lies: 0 for the head, 1 for the last block, and so on."""
    if not hasattr(body, "group_matcher"):
        raise InputError("model.layer_decay and model.train_blocks are for timm's networks. Leave them unset.")
    from timm.models import group_parameters

    layers = group_parameters(body, body.group_matcher(coarse=False), reverse=True)
    # The final norm is a layer of its own to timm, but belongs with the head. Blocks have numbered names.
    last = max((layer for name, layer in layers.items() if re.search(r"\.\d+\.", name)), default=0)
    return {name: max(last + 1 - layer, 0) for name, layer in layers.items()}
