"""Where a network runs, and in what precision."""

import logging
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from retinalab.errors import InputError
from retinalab.inference.arithmetic import full_precision
from retinalab.inference.cpu_kernels import CpuKernels, has_native_bf16
from retinalab.inference.devices import choose_device, gpu_problem
from retinalab.models.kinds import is_built_in
from retinalab.models.network import Network

log = logging.getLogger(__name__)
AUTO, EXACT = "auto", "32-true"
# Saved models hold 32-bit weights, so the precisions that convert the weights are left out.
DTYPES = {EXACT: torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_ALIASES = {"32": EXACT, "bf16": "bf16-mixed", "16": "16-mixed"}
_CPU_BATCH_PIXELS = 8 * 224**2  # for one thread; larger batches are no faster
_GPU_BATCH_PIXELS = 64 * 224**2


@dataclass(frozen=True)
class Backend:
    """A device and a precision. The default is the reference that every other is close to.

    Attributes:
        device: Where the network runs.
        precision: One of `DTYPES`, under Lightning's names.
        exact: Whether a CPU runs one image at a time with PyTorch's own 32-bit kernels, and a GPU avoids TF32.
    """

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    precision: str = EXACT
    exact: bool = True

    @classmethod
    def on(cls, device: torch.device, precision: str = AUTO) -> Self:
        """Return the backend of a device. With `auto`, the precision is the fastest that the device has natively."""
        if (precision := checked_precision(precision)) != AUTO:
            on_cpu = device.type == "cpu" and precision == "16-mixed"  # Lightning trains in bf16 then
            return cls(device, "bf16-mixed" if on_cpu else precision, precision == EXACT)
        if device.type == "cuda":
            with torch.cuda.device(device):
                native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(device, "bf16-mixed" if native else "16-mixed", False)
        return cls(device, "bf16-mixed" if device.type == "cpu" and has_native_bf16() else EXACT, False)

    @classmethod
    def named(cls, device: str = AUTO, precision: str = AUTO) -> Self:
        """Return the backend for using a trained model. `auto` falls back to the CPU, and says why."""
        if device == AUTO and (problem := gpu_problem()):
            log.warning("%s The CPU is used instead.", problem)
            device = "cpu"
        return cls.on(choose_device(device), precision)

    def __str__(self) -> str:
        return f"{self.device_name} in {'32-bit' if self.precision == EXACT else self.precision} precision"

    @property
    def device_name(self) -> str:
        """The device as it is printed and recorded, such as `cpu` or `cuda (NVIDIA H100)`."""
        is_cuda = self.device.type == "cuda"
        return f"cuda ({torch.cuda.get_device_name(self.device)})" if is_cuda else self.device.type

    def suited_to(self, network: Network) -> Self:
        """Return this backend, or the exact one for a network that has nothing to gain or fails in this precision."""
        multiplies = any(parameter.ndim > 1 for parameter in network.parameters())
        if self.exact or (multiplies and (is_built_in(network.spec) or self._can_run(network))):
            return self
        return replace(self, precision=EXACT, exact=True)

    def batch_size(self, side: int) -> int:
        """Return how many images of this size to run at a time when nothing is trained."""
        if self.device.type != "cpu":
            return max(_GPU_BATCH_PIXELS // side**2, 1)
        # The last digits depend on the size of the batch, and exact results must not.
        return 1 if self.exact else max(_CPU_BATCH_PIXELS // side**2, 1)

    def autocast(self) -> torch.autocast:
        """Return the context in which a network multiplies in this precision."""
        mixed = self.precision != EXACT
        return torch.autocast(self.device.type if mixed else "cpu", DTYPES[self.precision] if mixed else None, mixed)

    def run(self, module: Any, *inputs: Tensor | None) -> Tensor:
        """Apply a module that is on the device to a batch, without gradients. The result is float32, on the CPU."""
        moved = [each if each is None else each.to(self.device, non_blocking=each.is_pinned()) for each in inputs]
        with torch.no_grad(), full_precision(), self.autocast(), ExitStack() as stack:
            if not self.exact and self.device.type == "cpu":
                stack.enter_context(CpuKernels())
            return module(*moved).float().cpu()

    def _can_run(self, network: Network) -> bool:
        trial, images = deepcopy(network).to(self.device), network.example()
        try:
            with self.autocast():
                output = trial(images.to(self.device))
            if output.requires_grad:
                output.sum().backward()
            return bool(self.run(trial.eval(), images).isfinite().all())
        except RuntimeError, TypeError, AssertionError:
            return False


REFERENCE = Backend()


def checked_precision(precision: object) -> str:
    """Return the usual name of a precision, or refuse one that is not supported."""
    if (name := _ALIASES.get(str(precision), str(precision))) not in (AUTO, *DTYPES):
        raise InputError(
            f"precision={precision} is not supported, as models keep 32-bit weights. "
            f"Choose from: {', '.join([AUTO, *DTYPES])}."
        )
    return name
