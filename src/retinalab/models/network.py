"""A model from prepared image to logits: normalisation, a network, then whatever steps were fitted on top."""

import math
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.errors import InputError
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe

_BAND_GAIN = 4.0  # a band's standard deviation is about a quarter of a photograph's
_NO_CHANNELS_LAST = ("mps",)  # on Apple's GPUs, batch norm has given wrong gradients in that layout


class Architecture:
    """The settings of a network, or of fixed features. Subclasses are `@settings` dataclasses.

    Attributes:
        memory_format: The layout of its weights and inputs.
        why_no_export: Why it cannot be written as ONNX, if it cannot.
        uses_images: Whether its output depends on the image at all.
    """

    memory_format: ClassVar[torch.memory_format] = torch.channels_last
    why_no_export: ClassVar[str] = ""
    uses_images: ClassVar[bool] = True

    def build(self, outputs: int, channels: int, size: int) -> nn.Module:
        """Make the module with its starting weights.

        Args:
            outputs: The number of logits. With 0, the module returns features.
            channels: The channels of the prepared images, 1 or 3.
            size: The side of the input in pixels.
        """
        raise NotImplementedError

    def spec(self) -> Self | Architecture:
        """Return what a saved model records: the same structure, with no reference to starting weights."""
        return self

    @property
    def reads_only_disc(self) -> bool:
        """Whether it cuts out the optic disc itself and looks at nothing else, so that ready disc crops suit it."""
        return False

    def weight_files(self) -> list[Path]:
        """List the local files that `build` loads starting weights from."""
        return []

    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return the mean and standard deviation that the module expects of images in 0..1."""
        return (0.0,), (1.0,)

    def input_size(self, size: int) -> int:
        """Return the side that the module takes for images of about this size."""
        return size

    def embed(self, body: nn.Module, images: Tensor) -> Tensor:
        """Return a trained module's features, (batch, features): the input of the layer that makes its logits."""
        last, thread = list[Tensor](), threading.get_ident()

        def keep(layer: nn.Module, given: tuple[Tensor, ...], made: Tensor) -> None:
            if threading.get_ident() == thread:  # other threads run their own batches through the same layers
                last[:] = given[0], made

        with ExitStack() as hooks:
            for layer in body.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d):
                    hooks.enter_context(layer.register_forward_hook(keep))
            logits = body(images)
        if not last or last[1].shape[1] != logits.shape[1]:
            raise InputError(
                "This network's logits do not come from a linear layer, so its features are not known. "
                "Give its class a method embed(images) that returns them."
            )
        return last[0].mean(dim=(2, 3)) if last[0].ndim == 4 else last[0].flatten(1)


class Normalise(nn.Module):
    """Resizes grey levels to `size`, if one is given, and standardises them. A `signed` band is not shifted."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        mean: tuple[float, ...],
        std: tuple[float, ...],
        size: int | None = None,
        signed: bool = False,
        memory_format: torch.memory_format = torch.contiguous_format,
    ) -> None:
        super().__init__()
        self.size, self.memory_format = size, memory_format
        centre, gain = (0.0, _BAND_GAIN) if signed else (255.0, 1.0)
        self.register_buffer("mean", centre * torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("scale", gain / 255 / torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if self.size and images.shape[-1] != self.size:
            images = F.interpolate(images.to(self.mean.dtype), (self.size, self.size), mode="bilinear")
        return self.standardise(images)

    def standardise(self, images: Tensor) -> Tensor:
        """Standardise without resizing. A grey image broadcasts to the three channels of pretrained weights."""
        return laid_out((images - self.mean) * self.scale, self.memory_format)


class Normalised(nn.Module):
    """A module behind its normalisation. It takes (batch, channels, size, size) in grey levels."""

    def __init__(self, normalise: Normalise, body: nn.Module) -> None:
        super().__init__()
        self.normalise, self.body = normalise, body

    def forward(self, images: Tensor) -> Tensor:
        return self.body(self.normalise(images))


class Network(Normalised):
    """A network that can be saved: it knows its architecture, and the recipe that prepares its images."""

    def __init__(self, architecture: Architecture, recipe: Recipe, outputs: int) -> None:
        spec = architecture.spec()
        size = spec.input_size(recipe.input_size)
        normalise = Normalise(*spec.normalisation(), size, recipe.imf.band is not None, spec.memory_format)
        super().__init__(normalise, architecture.build(outputs, recipe.channels, size))
        self.spec, self.recipe, self.outputs = spec, recipe, outputs
        self.to(memory_format=spec.memory_format)

    def embed(self, images: Tensor) -> Tensor:
        """Return the features of prepared images, (batch, features)."""
        return self.spec.embed(self.body, self.normalise(images))

    def example(self, count: int = 2) -> Tensor:
        """Return a batch in the form of prepared images. It looks like noise, and is the same in every version."""
        shape = (count, self.recipe.channels, *[self.recipe.transforms.size] * 2)
        return (torch.arange(math.prod(shape)).square() % 251).view(shape).float()


class FrozenNetwork(Network):
    """A network that is never trained and returns features. All the folds of a run share it."""

    def __init__(self, architecture: Architecture, recipe: Recipe) -> None:
        super().__init__(architecture, recipe, 0)
        self.eval().requires_grad_(False)

    def embed(self, images: Tensor) -> Tensor:
        return self(images)


class Steps(nn.Sequential):
    """What was fitted on top of a network. It computes in 32 bits, whatever precision the network runs in."""

    def forward(self, input: Tensor) -> Tensor:
        kind = input.device.type
        if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
            return super().forward(input)
        with torch.autocast(kind, enabled=False):
            return super().forward(input.float())


class Model(nn.Module):
    """One fold's whole chain, from prepared images to logits.

    Attributes:
        steps: What was fitted on top of the network, in order.
        profiles: What its training images looked like, by the name of their role.
        exact: Whether its recorded scores come from exact 32-bit arithmetic. Its predictions then do too.
        unit: What it gives logits for: each `image`, or each `patient`.
        covariates: The `Covariates` that encode the clinical columns which it takes. It is false if there are none.
    """

    def __init__(self, network: Network, steps: list[nn.Module]) -> None:
        super().__init__()
        self.network = network
        self.profiles: dict[str, ImageProfile] = {}
        self.exact = True
        self.unit = "image"
        self.covariates: Any = None
        self.steps = Steps(*(leaf for step in steps for leaf in leaves(step)))

    def forward(self, images: Tensor, sample: Tensor | None = None, covariates: Tensor | None = None) -> Tensor:
        return self.finish(self.network(images), sample, covariates)

    def finish(self, outputs: Tensor, sample: Tensor | None = None, covariates: Tensor | None = None) -> Tensor:
        """Return each sample's logits, or its number in the label's own units.

        Args:
            outputs: The network's outputs, (images, width).
            sample: Each image's sample, (images,) from 0 with no gaps. None makes each image a sample.
            covariates: (samples, k) as they were encoded, with NaN where unknown. The steps scale and impute them.
        """
        outputs = mean_by_sample(outputs, sample)
        return self.steps(outputs if covariates is None else torch.cat([outputs.float(), covariates], dim=1))


def mean_by_sample(outputs: Tensor, sample: Tensor | None) -> Tensor:
    """Average (images, width) over each sample's images. `sample` is as in `Model.finish`."""
    if sample is None:
        return outputs
    # A product, as scattered sums differ from run to run on a GPU.
    members = (torch.arange(sample.max() + 1, device=sample.device)[:, None] == sample).float()  # type: ignore[call-overload]
    with torch.autocast(outputs.device.type, enabled=False):
        return members @ outputs.float() / members.sum(dim=1, keepdim=True)


def allows_channels_last(device: torch.device) -> bool:
    """Return whether that layout is safe on this device."""
    return device.type not in _NO_CHANNELS_LAST


def laid_out(images: Tensor, wanted: torch.memory_format) -> Tensor:
    """Return a batch in the wanted layout, or in the default one where the other is unsafe."""
    if allows_channels_last(images.device):
        return images.contiguous(memory_format=wanted)
    # With one channel a batch counts as being in both layouts, and only a copy resets its strides.
    return images.clone(memory_format=torch.contiguous_format)


def declared_normalisation(module: object) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the `input_mean` and `input_std` of a user's module or its class; by default 0 and 1."""
    mean, std = (torch.as_tensor(getattr(module, name, usual)) for name, usual in (("input_mean", 0), ("input_std", 1)))
    return tuple(mean.float().flatten().tolist()), tuple(std.float().flatten().tolist())


def leaves(step: nn.Module) -> list[nn.Module]:
    """Return a step, or the steps within it if it is a nested `Sequential`."""
    return [leaf for child in step for leaf in leaves(child)] if isinstance(step, nn.Sequential) else [step]
