"""Faster kernels for the operations that PyTorch runs slowly on x86 processors when no gradient is needed.

PyTorch sends 32-bit matrix products to MKL, which uses under half of an AMD processor, and its fused attention has
a fast bf16 form only for Intel's AMX. The operations are sent to oneDNN instead, which is part of PyTorch too.
They are replaced as they are called, so any network gains and none is changed.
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
_LONG = 512  # tokens, from which a 32-bit product for each head beats the fused kernel
_PACKED = WeakTensorKeyDictionary()  # for each weight, its copy in oneDNN's layout


@cache
def has_onednn() -> bool:
    """Return whether these kernels can run here."""
    return platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()


def has_native_bf16() -> bool:
    """Return whether the processor multiplies in bf16 itself. Where it does not, bf16 is slower than 32 bits."""
    # The second test is false where ONEDNN_MAX_CPU_ISA holds oneDNN back.
    return has_onednn() and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class CpuKernels(TorchFunctionMode):
    """A context, for one thread and without gradients, in which the faster kernels multiply in `dtype`."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self._kernels: dict[Callable, Callable] = {F.linear: self._linear, F.max_pool2d: _max_pool}
        if dtype == torch.float32 or not torch.cpu._is_amx_tile_supported():
            self._kernels[F.scaled_dot_product_attention] = self._attention

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        # A kernel returns None for the forms of its operation that it leaves to PyTorch.
        kernel, kwargs = self._kernels.get(func), kwargs or {}
        result = kernel(*args, **kwargs) if kernel else None
        return func(*args, **kwargs) if result is None else result

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        if input.ndim < 3 or not isinstance(weight, torch.nn.Parameter) or weight.dtype != torch.float32:
            return None
        if self.dtype != torch.float32 and not torch.is_autocast_enabled("cpu"):
            return None  # the network has asked for 32 bits here
        state = (weight.data_ptr(), weight._version, self.dtype)
        if (packed := _PACKED.get(weight)) is None or packed[0] != state:
            packed = _PACKED[weight] = state, torch.ops.mkldnn._reorder_linear_weight(weight.to(self.dtype), 1024)
        return _product(input.to(self.dtype), packed[1], None if bias is None else bias.to(self.dtype))

    def _attention(self, *tensors: Tensor, scale: float | None = None, **options: Any) -> Tensor | None:
        if len(tensors) != 3 or any(isinstance(value, Tensor) or value for value in options.values()):
            return None  # a mask, dropout or grouped heads
        query, key, value = tensors
        if query.ndim != 4 or query.shape[:2] != key.shape[:2] or {each.dtype for each in tensors} != {self.dtype}:
            return None
        if self.dtype == torch.float32 and key.shape[2] < _LONG:
            return None
        queries = (query * (query.shape[-1] ** -0.5 if scale is None else scale)).flatten(0, 1)
        keys, values = key.flatten(0, 1), value.flatten(0, 1)
        if self.dtype == torch.float32:
            heads = zip(queries.contiguous(), keys.contiguous(), values.mT.contiguous(), strict=True)
            found = torch.stack([_product(_product(q, k).softmax(dim=-1), v) for q, k, v in heads])
        else:
            step = max(_SCORES // (query.shape[2] * key.shape[2]), 1)
            heads = zip(queries.split(step), keys.split(step), values.split(step), strict=True)
            found = torch.cat([(q @ k.mT).softmax(dim=-1) @ v for q, k, v in heads])
        return found.unflatten(0, query.shape[:2])


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `F.linear` of these, computed by oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def _max_pool(input: Tensor, kernel_size: Any, stride: Any = None, *more: Any, **options: Any) -> Tensor | None:
    """Pool 2 x 2 cells without recording where each maximum lay, which PyTorch does even with no gradient."""
    is_plain = not more and (options.get("padding", 0), options.get("dilation", 1)) == (0, 1)
    if not is_plain or (kernel_size, stride or 2) != (2, 2) or input.shape[-1] % 2 or input.shape[-2] % 2:
        return None
    rows = torch.maximum(input[..., ::2, :], input[..., 1::2, :])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])
