"""Loading of pretrained weights. A file that fits only part of a network is refused."""

import argparse
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from retinalab.errors import InputError, listing

Tensors = dict[str, Tensor]
Convert = Callable[[Tensors, nn.Module], Tensors]
Needed = Callable[[nn.Module], Collection[str]]

# The parts of a checkpoint that served its own training task. Any other tensor left over means another architecture.
_TASK_SPECIFIC = re.compile(r"(head|fc|classifier|AuxLogits|mask_token|decoder|dino_head|ibot_head)([._].*)?")
# Where a checkpoint holds a network twice, the averaged copy is the one that its authors use.
_EMA_PREFIX = re.compile(r"(?<![a-z])(ema|teacher)(?![a-z])")
_NUMBERS = [type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8")]
# A file names these as its writer's NumPy and Python did. Pure paths, unlike others, can be made on any system.
_SCALARS = [(np.float64(0).__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
_PATHS = [
    (pure, f"{module}.{name}")
    for pure, name in ((PurePosixPath, "PosixPath"), (PureWindowsPath, "WindowsPath"))
    for module in ("pathlib", "pathlib._local")
]
_PLAIN_DATA: list[Any] = [argparse.Namespace, np.dtype, *_NUMBERS, *_SCALARS, *_PATHS]


@dataclass(frozen=True)
class _Match:
    """The tensors under one prefix of a file, and how they differ from a network's."""

    prefix: str
    tensors: Tensors
    missing: list[str]
    misshapen: list[str]
    unknown: list[str]

    @property
    def differences(self) -> str:
        kinds = {"lacks": self.missing, "has the wrong shape for": self.misshapen, "has unknown tensors": self.unknown}
        return "; it ".join(f"{kind} {listing(names, 4)}" for kind, names in kinds.items() if names)


def read_weights(path: Path) -> Tensors:
    """Read a safetensors file or a PyTorch checkpoint without running any code in it.

    Returns:
        Every tensor of the file. The keys of nested dictionaries are joined with dots.
    """
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Name a .safetensors, .pth, .pt, .bin or .ckpt file.")
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        if is_safetensors:
            return load_file(path)
        # Training scripts often pickle their arguments and best score. Nothing else is let through.
        with torch.serialization.safe_globals(_PLAIN_DATA):
            content = torch.load(path, "cpu", weights_only=True, mmap=True)
    except Exception as error:  # torch raises many types
        raise InputError(
            f"{path} is damaged, holds more than weights, or has the format of PyTorch before 1.6, so it cannot be "
            f"loaded safely ({type(error).__name__}). Download it again, or save the network's state_dict alone."
        ) from error
    return dict(_flatten(content, ""))


def load_whole(
    network: nn.Module, name: str, path: Path, conversions: Sequence[Convert], needed: Needed | None
) -> None:
    """Load all of a timm network's weights, except the classifier's, from under any key prefix of a file.

    Args:
        network: The network, which is changed in place.
        name: What to call it in messages.
        path: A file for `read_weights`.
        conversions: Applied in order, such as timm's of other libraries' keys and of position grids.
        needed: Gives the keys that the caller will use, where it discards the network's last layers.

    Raises:
        InputError: The file does not hold exactly this network. The message lists the keys that differ.
    """
    tensors = read_weights(path)
    keys = list(needed(network) if needed else network.state_dict())
    matches = [_match(network, keys, tensors, prefix, conversions) for prefix in _prefixes(tensors, len(keys) // 2)]
    if not (complete := [match for match in matches if not match.differences]):
        nearest = min(matches, key=lambda match: (len(match.missing), len(match.misshapen), len(match.unknown)))
        raise InputError(
            f"{path} does not fit {name}: it {nearest.differences}. "
            "Name a file with this network's weights, or choose the network that the file was saved from."
        )
    first, *others = [match for match in complete if _EMA_PREFIX.search(match.prefix)] or complete
    if conflicting := [other.prefix for other in others if not _equal_tensors(first.tensors, other.tensors)]:
        raise InputError(
            f"{path} holds {name} more than once, under {listing([first.prefix, *conflicting])} "
            "Save the one that you want in a file of its own."
        )
    network.load_state_dict(first.tensors, strict=False)


def missing_keys(network: nn.Module, keys: Collection[str], tensors: Mapping[str, Tensor]) -> list[str]:
    """List the `keys` of a timm network that `tensors` lacks, apart from those that may be newly initialised."""
    # Mean pooling puts a new norm, fc_norm, before the classifier. Old files lack num_batches_tracked.
    fresh = (*_classifier_prefixes(network), "fc_norm.")
    return [key for key in keys if not (key in tensors or key.startswith(fresh) or key.endswith("num_batches_tracked"))]


def _match(
    network: nn.Module, keys: list[str], tensors: Tensors, prefix: str, conversions: Sequence[Convert]
) -> _Match:
    own = network.state_dict()
    # timm's feature extractors, as in a U-Net, write some dots as underscores.
    spelling = {key.replace("_", "."): key for key in own}
    found = {}
    for key, tensor in tensors.items():
        if key.startswith(prefix):
            key = key.removeprefix(prefix).replace("mlp.w12.", "mlp.fc1.").replace("mlp.w3.", "mlp.fc2.")  # DINOv2
            found[spelling.get(key.replace("_", "."), key)] = tensor
    for convert in conversions:
        with suppress(Exception):  # it fails in many ways on another architecture, whose keys are then reported
            found = convert(dict(found), network)
    replaced = ("norm.",) if "fc_norm.weight" in own else ()
    unknown = [key for key in found if not (key in own or _TASK_SPECIFIC.fullmatch(key) or key.startswith(replaced))]
    found = {
        key: tensor for key, tensor in found.items() if key in own and not key.startswith(_classifier_prefixes(network))
    }
    misshapen = [key for key, tensor in found.items() if tensor.shape != own[key].shape]
    return _Match(prefix, found, missing_keys(network, keys, found), misshapen, unknown)


def _prefixes(tensors: Tensors, min_count: int) -> list[str]:
    """Return the prefixes, such as `state_dict.module.`, that have enough tensors under them to hold a network."""
    counts = Counter(key[: dot.end()] for key in tensors for dot in re.finditer(r"\.", key))
    return ["", *(prefix for prefix, count in counts.items() if count >= min_count)]


def _classifier_prefixes(network: Any) -> tuple[str, ...]:
    names = network.pretrained_cfg.get("classifier") or ()
    return tuple(f"{name}." for name in ([names] if isinstance(names, str) else names))


def _equal_tensors(first: Tensors, second: Tensors) -> bool:
    return all(torch.equal(tensor, second[key]) for key, tensor in first.items() if key in second)


def _flatten(content: object, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(content, Tensor):
        yield name, content
    elif isinstance(content, Mapping):
        for key, value in content.items():
            if isinstance(key, str):  # an optimiser numbers its tensors
                yield from _flatten(value, f"{name}.{key}" if name else key)
