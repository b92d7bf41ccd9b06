"""Starting a network from an earlier run's weights, as `model.init` does."""

from pathlib import Path

from torch import Tensor

from retinalab.errors import InputError
from retinalab.inference.ensemble import fold_numbers
from retinalab.inference.saved import load_model
from retinalab.models.network import Architecture, FrozenNetwork, Network
from retinalab.run_files import read_metrics
from retinalab.targets.base import Target


def fold_folder(init: Path) -> Path:
    """Return the fold that `model.init` means: the one that it names, or else a run's first."""
    folder = init if (init / "model.json").exists() else init / f"fold_{fold_numbers(init)[0]}"
    if not (folder.parent / "metrics.json").exists():
        raise InputError(f"model.init needs a whole finished run, and {folder.parent} has no metrics.json.")
    return folder


def weights_from_run(init: Path, network: Network, target: Target) -> dict[str, Tensor]:
    """Return an earlier run's weights for a network's body. They lack the last layer if the targets differ.

    Raises:
        InputError: If that run trained no network, or one with other layers.
    """
    folder = fold_folder(init)
    earlier, earlier_target = load_model(folder)
    name = read_metrics(folder.parent)["model"]
    if isinstance(earlier.network, FrozenNetwork):
        raise InputError(f"{init} is a head on fixed features ({name}), so it has no trained network to start from.")
    weights, fresh, last = earlier.network.body.state_dict(), network.body.state_dict(), {}
    if _meaning(earlier_target) != _meaning(target):
        # The last layer is whatever changes its shape with the number of outputs.
        wider = Network(network.spec, network.recipe, target.outputs + 1).body.state_dict()
        last = {key: tensor for key, tensor in fresh.items() if key in weights and wider[key].shape != tensor.shape}
    shapes, wanted = ({key: tensor.shape for key, tensor in each.items()} for each in (weights | last, fresh))
    if _family(earlier.network.spec) != _family(network.spec) or shapes != wanted:
        raise InputError(
            f"model.init names a run of {name}, whose layers differ from this model's. Give the same model, "
            f"model.network and transforms as in {folder.parent / 'config.yaml'}."
        )
    return {key: tensor for key, tensor in weights.items() if key not in last}


def _meaning(target: Target) -> tuple[type, list[str]]:
    """Return a target's kind, and the names of its outputs."""
    return type(target), list(getattr(target, "structures", target.scheme.classes))


def _family(spec: Architecture) -> tuple[type, str]:
    """Return an architecture's type and name, without the tag by which timm names its weights."""
    return type(spec), getattr(spec, "name", "").partition(".")[0]
