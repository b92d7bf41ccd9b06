"""Saved models: safetensors and JSON. Loading one runs no pickled code and imports nothing that a file names."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from retinalab.errors import InputError
from retinalab.files import atomic, read_json, write_json
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe
from retinalab.models.exudates.detector import ExudateSvm
from retinalab.models.features.fixed import Backbone, Curvelets, Pixels
from retinalab.models.features.layers import LayerStatistics
from retinalab.models.fitted import Affine
from retinalab.models.heads.elm import Elm
from retinalab.models.heads.reduction import Standardise
from retinalab.models.heads.sklearn_layers import Decision, Neighbours, RbfKernel, Relu, SmoothedLog, Trees
from retinalab.models.network import Model, Network
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.lightcnn import LightCnn
from retinalab.models.networks.unet import Unet
from retinalab.run_files import reading
from retinalab.targets.label_scheme import LabelScheme

FORMAT = 2
# These names are in users' files. A class may move or be renamed; its kind may not.
KINDS: dict[str, Any] = {
    "lightcnn": LightCnn,
    "timm": Timm,
    "unet": Unet,
    "exudate_svm": ExudateSvm,
    "pixels": Pixels,
    "curvelets": Curvelets,
    "backbone": Backbone,
    "layer_statistics": LayerStatistics,
    "affine": Affine,
    "standardise": Standardise,
    "relu": Relu,
    "smoothed_log": SmoothedLog,
    "rbf_kernel": RbfKernel,
    "neighbours": Neighbours,
    "trees": Trees,
    "elm": Elm,
    "decision": Decision,
}
_KIND_OF = {cls: kind for kind, cls in KINDS.items()}
_SHARED = "features.safetensors"  # a frozen network is the same in every fold, so the run keeps one copy


def save_model(folder: Path, model: Model, scheme: LabelScheme) -> None:
    network = model.network
    frozen = network.outputs == 0
    if frozen:
        _share_features(folder.parent / _SHARED, network.state_dict())
    tensors = model.steps.state_dict(prefix="steps.") if frozen else model.state_dict()
    _write_tensors(folder / "model.safetensors", tensors)
    description = {
        "format": FORMAT,
        "classes": scheme.classes,
        "scale": asdict(scheme),
        "recipe": asdict(network.recipe),
        "network": {
            "kind": _KIND_OF[type(network.spec)],
            "arguments": asdict(network.spec),  # type: ignore[call-overload]
            "outputs": network.outputs,
        },
        "steps": [_KIND_OF[type(step)] for step in model.steps],
        "training_images": {column: asdict(profile) for column, profile in model.profiles.items()},
    }
    write_json(folder / "model.json", description)


def load_model(folder: Path, features: Network | None = None) -> tuple[Model, LabelScheme]:
    """A fold's model, ready to score. `features` is another fold's frozen network, to be shared."""
    try:
        description = read_json(folder / "model.json")
        if description["format"] > FORMAT:
            raise InputError(f"{folder} was saved by a newer retinalab (format {description['format']}). Upgrade.")
        tensors = load_file(folder / "model.safetensors")
        network = features or _network(description, folder, _under("network.", tensors))
        steps = [KINDS[kind](**_under(f"steps.{n}.", tensors)) for n, kind in enumerate(description["steps"])]
        scheme = description["scale"]
        levels = {name: tuple(levels) for name, levels in scheme["levels"].items()}
        model = Model(network, steps).eval()
        model.profiles = {name: ImageProfile(**each) for name, each in description.get("training_images", {}).items()}
        return model, LabelScheme(scheme["measure"], levels, scheme["ordered"])
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise InputError(
            f"The saved model in {folder} is incomplete or damaged ({reason}). Copy the whole run folder."
        ) from error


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


def _network(description: dict[str, Any], folder: Path, weights: dict[str, Tensor]) -> Network:
    spec = description["network"]
    with torch.random.fork_rng(devices=[]):
        network = Network(KINDS[spec["kind"]](**spec["arguments"]), Recipe(**description["recipe"]), spec["outputs"])
    network.load_state_dict(weights if spec["outputs"] else load_file(folder.parent / _SHARED))
    return network


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))
