"""Config options for what users have registered, so that `model=NAME` and `data=NAME` work like the built-in ones."""

import inspect
from typing import Any

from hydra.core.config_store import ConfigStore

from retinalab.errors import InputError
from retinalab.registry import GIVEN_ARGUMENTS, Plugin, lookup, plugins

_MODEL_DEFAULTS: dict[str, list[Any]] = {
    "classes": ["_network", "_self_", {"override /augment": "standard"}],
    "masks": ["_segmenter", "_self_"],
}


def store_registered() -> None:
    """Add an option to Hydra's config store for each registered network, head and dataset."""
    for name, plugin in plugins().items():
        node = {"_target_": f"{__name__}.create", "_args_": [name], **_default_arguments(plugin)}
        if plugin.role == "dataset":
            base = "_common" if plugin.value.tasks or plugin.value.mask_tasks else "csv"
            ConfigStore.instance().store(name, {"defaults": [base, "_self_"], **node}, "data")
        elif plugin.role != "step":
            part, defaults = (
                ("head", ["sklearn", "_self_"])
                if plugin.role == "head"
                else ("network", _MODEL_DEFAULTS[plugin.target])
            )
            config = {"defaults": defaults, "model": {"name": name, part: node}}
            ConfigStore.instance().store(name, config, "model", "_global_")


def create(name: str, /, **arguments: Any) -> Any:
    """Build what is registered under a name. This is the `_target_` of the stored options."""
    plugin = lookup(name)
    if plugin.role == "network":
        from retinalab.models.networks.registered import RegisteredNetwork

        return RegisteredNetwork(name, arguments)
    if plugin.role == "dataset":
        try:
            inspect.signature(plugin.value).bind(**arguments)
        except TypeError as error:
            raise InputError(
                f"{plugin.value.__name__} cannot be built: {error}. Its constructor must pass on the settings that it "
                "does not know, as in def __init__(self, site=1, **settings): super().__init__(**settings)."
            ) from error
    if isinstance(plugin.value, type):
        return plugin.value(**arguments)
    from sklearn.base import clone

    return clone(plugin.value).set_params(**arguments)


def _default_arguments(plugin: Plugin) -> dict[str, Any]:
    """Return the constructor's plain defaults, which can then be overridden without a plus and are saved."""
    if not isinstance(plugin.value, type):
        given = plugin.value.get_params()
    else:
        given = {name: each.default for name, each in inspect.signature(plugin.value).parameters.items()}
    # A head's list would be a grid to choose from.
    plain = (bool, int, float, str, type(None))
    sequences = () if plugin.role == "head" else (list, tuple)
    return {
        name: value
        for name, value in given.items()
        if name not in GIVEN_ARGUMENTS
        and all(isinstance(item, plain) for item in (value if isinstance(value, sequences) else [value]))
    }
