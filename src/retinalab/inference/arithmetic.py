"""PyTorch's process-wide switches that trade the bits of 32-bit products for speed, as TF32 does.

There are two sets of them: the older `allow_tf32` and `set_float32_matmul_precision`, and `fp32_precision` for each
kind of operation. Reading an older one raises if the newer ones disagree with it, and Lightning reads one on a GPU.
So both sets are always written.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

_BACKENDS: Any = torch.backends
_CUDNN = (_BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn)
_OPERATIONS = (_BACKENDS.cuda.matmul, *_CUDNN, _BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv, _BACKENDS.mkldnn.rnn)


def set_tf32(allowed: bool) -> None:
    """Allow or forbid TF32 on GPUs, whatever was set before. A CPU uses all the bits either way."""
    torch.set_float32_matmul_precision("highest")
    for operation in _OPERATIONS:
        operation.fp32_precision = "ieee"
    _BACKENDS.cuda.matmul.allow_tf32 = _BACKENDS.cudnn.allow_tf32 = allowed
    for operation in _CUDNN:  # cuDNN's older switch, when off, leaves them to inherit a host program's setting
        operation.fp32_precision = "tf32" if allowed else "ieee"


@contextmanager
def switches_kept() -> Iterator[None]:
    """Put the switches back after the block."""
    matmul, cudnn = "highest", True  # the defaults, which a program that uses the newer switches has left alone
    with suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn = _BACKENDS.cudnn.allow_tf32
    before = [operation.fp32_precision for operation in _OPERATIONS]
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        _BACKENDS.cudnn.allow_tf32 = cudnn
        for operation, value in zip(_OPERATIONS, before, strict=True):
            operation.fp32_precision = "none"  # a value that was inherited stays so
            if operation.fp32_precision != value:
                operation.fp32_precision = value


@contextmanager
def full_precision() -> Iterator[None]:
    """Make 32-bit products use all their bits. Within another such block it writes nothing, so threads may nest it."""
    if all(operation.fp32_precision in ("ieee", "none") for operation in _OPERATIONS):
        yield
        return
    with switches_kept():
        set_tf32(False)
        yield
