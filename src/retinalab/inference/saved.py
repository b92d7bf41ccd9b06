"""Saved models: safetensors and JSON. Loading one runs no pickled code and imports nothing that a file names."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from retinalab import format_1
from retinalab.data.covariates import Covariates
from retinalab.errors import InputError
from retinalab.files import atomic, read_json, write_json
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe
from retinalab.inference.backend import AUTO, EXACT
from retinalab.inference.scoring import outputs
from retinalab.models.kinds import class_of, is_built_in, kind_of
from retinalab.models.network import FrozenNetwork, Model, Network, leaves
from retinalab.run_files import read_record, reading
from retinalab.targets.base import Target
from retinalab.targets.kinds import TARGETS
from retinalab.targets.label_scheme import LabelScheme

FORMAT = 2
_SHARED = "features.safetensors"  # a frozen network is the same in every fold, so the run keeps one copy


@dataclass(frozen=True)
class SavedThreshold:
    """The operating point in a fold's model.json: the probability from which the second of two classes is predicted.

    For several labels, each threshold is a list in the labels' order.

    Attributes:
        rule, wanted: How it was chosen: `youden`, or the name and the value of a `threshold` setting.
        alone: The threshold for this fold's own probability.
        together: The threshold for the mean probability of all the run's folds.
    """

    rule: str
    wanted: float | None
    alone: float | list[float]
    together: float | list[float]


def save_threshold(folder: Path, threshold: SavedThreshold) -> None:
    """Add an operating point to a fold's saved model."""
    path = folder / "model.json"
    write_json(path, read_record(path) | {"threshold": asdict(threshold)})


def load_threshold(folder: Path) -> SavedThreshold | None:
    """Return a fold's operating point, or None if its model predicts the likeliest class."""
    path = folder / "model.json"
    if (entry := read_record(path).get("threshold")) is None:
        return None
    with reading(path):
        try:
            alone, together = np.array([entry["alone"], entry["together"]], float).tolist()
            if not np.isfinite([alone, together]).all():
                raise TypeError
            return SavedThreshold(entry["rule"], entry["wanted"], alone, together)
        except (KeyError, TypeError) as error:
            raise ValueError("its threshold is incomplete") from error


def save_model(folder: Path, model: Model, target: Target) -> None:
    """Write a fold's model.json and model.safetensors, and a frozen network into the folder above."""
    network = model.network
    if frozen := isinstance(network, FrozenNetwork):
        _share_features(folder.parent / _SHARED, network.state_dict())
    tensors = model.steps.state_dict(prefix="steps.") if frozen else model.state_dict()
    _write_tensors(folder / "model.safetensors", tensors)
    description = {
        "format": FORMAT,
        "target": target.kind,
        "classes": target.scheme.classes,
        "scale": asdict(target.scheme),
        "recipe": asdict(network.recipe),
        "network": {
            "kind": kind_of(network.spec),
            "arguments": asdict(network.spec),  # type: ignore[call-overload]
            "outputs": network.outputs,
            "frozen": frozen,
            "probe": None if is_built_in(network.spec) else _probe(network),
        },
        "precision": EXACT if model.exact else AUTO,
        "unit": model.unit,
        "covariates": asdict(model.covariates or Covariates()),
        "steps": [kind_of(step) for step in model.steps],
        "training_images": {role: asdict(profile) for role, profile in model.profiles.items()},
    }
    write_json(folder / "model.json", description)


def load_model(folder: Path, loaded: Iterable[Network] = ()) -> tuple[Model, Target]:
    """Load a fold's model in evaluation mode. A frozen network is reused if it is among other folds' `loaded` ones."""
    try:
        description = read_json(folder / "model.json")
        if description["format"] > FORMAT:
            raise InputError(f"{folder} was saved by a newer retinalab (format {description['format']}). Upgrade.")
        if description["format"] == 1:
            description = format_1.model_description(description)
        tensors = load_file(folder / "model.safetensors")
        network = _network(description, folder, tensors, loaded)
        steps = [class_of(kind)(**_under(f"steps.{n}.", tensors)) for n, kind in enumerate(description["steps"])]
        model = Model(network, steps).eval()
        model.exact = description.get("precision", EXACT) == EXACT
        model.profiles = {role: ImageProfile(**each) for role, each in description["training_images"].items()}
        model.unit, model.covariates = description.get("unit", "image"), Covariates(**description.get("covariates", {}))
        scheme = description["scale"]
        levels = {name: tuple(levels) for name, levels in scheme["levels"].items()}
        return model, TARGETS[description["target"]](LabelScheme(scheme["measure"], levels, scheme["ordered"]))
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The saved model in {folder} is incomplete or damaged ({_reason(error)}). Copy the whole run folder. If "
            "its network is your own, its code must have the same layers as in training."
        ) from error


def check_savable(model: Model, target: Target) -> None:
    """Refuse an untrained model that cannot be saved, or that gives other outputs once it is loaded again."""
    with tempfile.TemporaryDirectory() as scratch:

        def reload() -> nn.Module:
            save_model(Path(scratch) / "fold", model, target)
            return load_model(Path(scratch) / "fold")[0]

        _check_reloaded(model, reload, model.network.example())


def check_steps_savable(steps: nn.Module, features: Tensor) -> None:
    """Refuse a fitted head in the same way, given some of its inputs."""

    def reload() -> nn.Module:
        return nn.Sequential(*(class_of(kind_of(step))(**step.state_dict()) for step in leaves(steps)))

    _check_reloaded(steps, reload, features)


@torch.no_grad()
def _check_reloaded(module: nn.Module, reload: Callable[[], nn.Module], inputs: Tensor) -> None:
    expected = module.eval()(inputs)
    try:
        found = reload().eval()(inputs)
    except (InputError, TypeError, ValueError, AttributeError) as error:
        reason = _reason(error.__cause__ or error).removeprefix("InputError: ")
        raise InputError(f"This model could not be saved and loaded again, so it was not trained: {reason}") from error
    if not torch.allclose(found, expected, rtol=1e-4, atol=1e-5, equal_nan=True):
        raise InputError(
            "This model gives other outputs once it is saved and loaded again, so it was not trained. Keep every "
            "tensor as a parameter or a buffer, and use no randomness in evaluation mode."
        )


def _share_features(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write a run's frozen network once, and refuse a later fold that was fitted on another."""
    if not path.exists():
        _write_tensors(path, tensors)
        return
    with reading(path):
        saved = load_file(path)
    # Computed buffers may differ in their last bits between processors.
    if saved.keys() != tensors.keys() or not all(
        saved[name].shape == tensor.shape and torch.allclose(saved[name], tensor.cpu(), atol=1e-6)
        for name, tensor in tensors.items()
    ):
        raise InputError(f"The frozen network's weights have changed since {path.parent} was started. Start a new run.")


def _network(
    description: dict[str, Any], folder: Path, tensors: dict[str, Tensor], loaded: Iterable[Network]
) -> Network:
    spec, recipe = description["network"], Recipe(**description["recipe"])
    architecture = class_of(spec["kind"])(**spec["arguments"])
    for other in loaded:
        if isinstance(other, FrozenNetwork) and other.spec == architecture.spec():
            return other
    with torch.random.fork_rng(devices=[]):
        network = (
            FrozenNetwork(architecture, recipe) if spec["frozen"] else Network(architecture, recipe, spec["outputs"])
        )
    network.load_state_dict(load_file(folder.parent / _SHARED) if spec["frozen"] else _under("network.", tensors))
    if spec.get("probe") and not np.allclose(_probe(network), np.array(spec["probe"], float), 1e-2, 1e-3):
        raise InputError(
            "The network does not repeat the output that it gave when it was saved. Its code has changed since, or it "
            "depends on something that is neither a parameter nor a buffer."
        )
    return network


def _probe(network: Network) -> list[float]:
    """Return some of a user's network's output for a fixed input, by which a change to its code is noticed."""
    output = outputs(network, [network.example()]).ravel()
    return output[:: max(len(output) // 16, 1)].tolist()


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    # Copies, since safetensors refuses tied weights.
    copies = {name: t.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(copies))


def _reason(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]
