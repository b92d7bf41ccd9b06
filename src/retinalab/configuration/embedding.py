"""Which network `embed` uses: a trained run's, or the pretrained one of a model's config."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from retinalab.errors import InputError
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Geometry, Recipe
from retinalab.inference.ensemble import Ensemble, fold_numbers
from retinalab.models.features.fixed import Backbone
from retinalab.models.network import FrozenNetwork, Network
from retinalab.models.networks.backbones import Timm
from retinalab.models.networks.retfound import Retfound
from retinalab.run_files import read_record

log = logging.getLogger(__name__)
_READ = ("features", "transforms", "imf", "model.network", "data.modality", "data.disc_crops")


def embedding_network(
    source: str | Path, fold: int | None, overrides: Sequence[str]
) -> tuple[Network, Mapping[str, ImageProfile] | None]:
    """Return the network, and the profiles that images are checked against.

    Args:
        source: A run folder, a choice of `model`, or the name of a timm model.
        fold: The fold of a run; by default its first.
        overrides: Settings of a model's preprocessing and weights.
    """
    if (run := Path(source).expanduser()).is_dir() or len(run.parts) > 1:
        if overrides:
            raise InputError(f"A run has its own settings, so {overrides[0]} cannot be used with it. Leave it out.")
        numbers = fold_numbers(run)
        ensemble = Ensemble.load(run, numbers[0] if fold is None else fold)
        first, *rest = (read_record(run / f"fold_{number}" / "model.json").get("network") for number in numbers)
        is_frozen = isinstance(ensemble.networks[0], FrozenNetwork)
        if fold is None and any(not is_frozen or other != first for other in rest):  # folds may keep different views
            log.info("Each fold has features of its own. These are fold %d's; --fold picks another.", numbers[0])
        return ensemble.models[0].network, ensemble.profiles
    if fold is not None:
        raise InputError(f"A fold can be chosen only from a run, and {source} is no folder.")
    network = _pretrained(str(source), overrides)
    return network, {} if network.recipe.geometry.modality == "fundus" else None


def _pretrained(name: str, overrides: Sequence[str]) -> Network:
    import timm
    import torch

    from retinalab.configuration.building import build
    from retinalab.configuration.composing import composed, options
    from retinalab.configuration.overrides import key_of

    if other := [key for key in map(key_of, overrides) if not key.lstrip("~").startswith(_READ)]:
        raise InputError(f"embed has no use for {other[0]}. It takes the settings under {', '.join(_READ)}.")
    is_timm = name not in options("model") and timm.is_model(name)
    choice = ["model=timm", f"model.network.name={name}"] if is_timm else [f"model={name}"]
    with composed("config", [*choice, "data=folder", "data.root=.", *overrides]) as job:
        config = job.config
        geometry = Geometry(disc_crops=config.data.disc_crops, modality=config.data.modality or "fundus")
        recipe = Recipe(geometry, build(config, "transforms"), build(config, "imf"))
        if "features" in config.model:
            architecture = build(config, "features")
        elif "network" in config.model and isinstance(network := build(config, "model.network"), Timm | Retfound):
            architecture = Backbone(network)
        else:
            raise InputError(f"model={name} has no pretrained weights. Train it, and give embed the run's folder.")
        unused = "model.network" if "features" in config.model else "features"
        if idle := [key for key in map(key_of, overrides) if key.startswith(unused)]:
            raise InputError(f"model={name} has no use for {idle[0]}. Leave it out.")
    torch.manual_seed(0)  # as in training, for whatever the network does not load
    return FrozenNetwork(architecture, recipe)
