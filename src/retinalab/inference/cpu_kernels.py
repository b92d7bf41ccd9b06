"""Faster kernels for the operations that PyTorch runs slowly on a CPU when no gradient is needed.

In bf16, PyTorch converts and repacks a layer's weights in every call, and its fused attention has a fast form only
for Intel's AMX. In 32 bits its products are already near the limit of the processors that lack bf16.
The operations are replaced as they are called, so any network gains and none is changed.
"""

import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

_SCORES = 2**20  # attention scores computed at a time, which then stay in the processor's cache
_PACKED = WeakTensorKeyDictionary()  # for each weight, its bf16 copy in oneDNN's layout


@cache
def has_native_bf16() -> bool:
    """Return whether the processor multiplies in bf16 itself. Where it does not, bf16 is slower than 32 bits."""
    has_onednn = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    # The last test is false where ONEDNN_MAX_CPU_ISA holds oneDNN back.
    return has_onednn and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class CpuKernels(TorchFunctionMode):
    """A context, for one thread and without gradients, in which the faster kernels are used."""

    def __init__(self) -> None:
        super().__init__()
        self._kernels: dict[Callable, Callable] = {F.max_pool2d: _max_pool}
        if has_native_bf16():
            self._kernels[F.linear] = _linear
            if not torch.cpu._is_amx_tile_supported():
                self._kernels[F.scaled_dot_product_attention] = attention

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        # A kernel returns None for the forms of its operation that it leaves to PyTorch.
        kernel, kwargs = self._kernels.get(func), kwargs or {}
        result = kernel(*args, **kwargs) if kernel else None
        return func(*args, **kwargs) if result is None else result


def attention(*tensors: Tensor, scale: float | None = None, **options: Any) -> Tensor | None:
    """Return plain bf16 attention of (batch, heads, tokens, width), a few heads at a time; or None for other forms."""
    if len(tensors) != 3 or any(isinstance(value, Tensor) or value for value in options.values()):
        return None  # a mask, dropout or grouped heads
    query, key, value = tensors
    if query.ndim != 4 or query.shape[:2] != key.shape[:2] or {each.dtype for each in tensors} != {torch.bfloat16}:
        return None
    queries = query * (query.shape[-1] ** -0.5 if scale is None else scale)
    step = max(_SCORES // (query.shape[2] * key.shape[2]), 1)
    heads = zip(*(each.flatten(0, 1).split(step) for each in (queries, key, value)), strict=True)
    return torch.cat([(q @ k.mT).softmax(dim=-1) @ v for q, k, v in heads]).unflatten(0, query.shape[:2])


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    is_layer = isinstance(weight, torch.nn.Parameter) and weight.dtype == torch.float32
    if input.ndim < 3 or not is_layer or not torch.is_autocast_enabled("cpu"):
        return None
    state = (weight.data_ptr(), weight._version)
    if (packed := _PACKED.get(weight)) is None or packed[0] != state:
        packed = _PACKED[weight] = state, torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), 1024)
    bias = None if bias is None else bias.bfloat16()
    return torch.ops.mkldnn._linear_pointwise(input.bfloat16(), packed[1], bias, "none", [], "")


def _max_pool(input: Tensor, kernel_size: Any, stride: Any = None, *more: Any, **options: Any) -> Tensor | None:
    """Pool 2 x 2 cells without recording where each maximum lay, which PyTorch does even with no gradient."""
    is_plain = not more and (options.get("padding", 0), options.get("dilation", 1)) == (0, 1)
    if not is_plain or (kernel_size, stride or 2) != (2, 2) or input.shape[-1] % 2 or input.shape[-2] % 2:
        return None
    rows = torch.maximum(input[..., ::2, :], input[..., 1::2, :])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])
