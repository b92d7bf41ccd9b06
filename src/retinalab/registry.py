"""Users' own networks, heads and datasets, under stable names.

A saved model holds such a name, and never a module's path. So loading one imports only the plug-ins that the user
has installed or listed.
"""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from retinalab.errors import InputError
from retinalab.files import CONF

ENTRY_POINTS = "retinalab.plugins"
PLUGINS_VARIABLE = "RETINALAB_PLUGINS"
GIVEN_ARGUMENTS = ("num_classes", "in_chans", "img_size")  # timm's names; a network may leave out the last two
Role = Literal["network", "architecture", "step", "head", "dataset"]
# By name, as this module must not import torch or the layers above it. The first match counts.
_ROLE_OF_BASE: dict[str, Role] = {
    "RetinaData": "dataset",
    "Architecture": "architecture",
    "Fitted": "step",
    "Module": "network",
}


@dataclass(frozen=True)
class Plugin:
    """A registered class, or an estimator instance, with its role and the kind of target that it predicts."""

    value: Any
    role: Role
    target: str


PLUGINS: dict[str, Plugin] = {}


def register[Registered](
    name: str, *, target: Literal["classes", "masks"] = "classes"
) -> Callable[[Registered], Registered]:
    """Return a decorator that makes a class available as `model=NAME` or `data=NAME`.

    It takes an `nn.Module` whose constructor has `num_classes` and `in_chans`, a scikit-learn classifier (a class or
    an instance, such as a pipeline), or a subclass of `RetinaData`, `Architecture` or `Fitted`. Registering a name
    again replaces it, as when a notebook's cell is run again.

    Args:
        name: Letters, digits and underscores. Saved models record it, so keep it stable.
        target: `masks` for a network that returns a map of logits, (batch, 1, height, width).
    """
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)):
        raise InputError(f'register takes a name of letters, digits and underscores, as in @register("my_net"): {name}')
    if target not in ("classes", "masks"):
        raise InputError(f"register's target is 'classes' or 'masks', not {target!r}.")

    def decorate(value: Registered) -> Registered:
        role = _role_of(value)
        group = "data" if role == "dataset" else "model"
        if (CONF / group / f"{name}.yaml").is_file():
            raise InputError(f"{group}={name} is one of retinalab's own. Register yours under another name.")
        PLUGINS[name] = Plugin(value, role, target)
        return value

    return decorate


def lookup(name: str) -> Plugin:
    """Return what is registered under a name, after loading the plug-ins."""
    if name not in plugins():
        raise InputError(
            f"'{name}' is not registered. In Python, first import the code that registers it. For commands, install "
            f"that code with a {ENTRY_POINTS} entry point, or name its file: {PLUGINS_VARIABLE}=my_code.py."
        )
    return PLUGINS[name]


def name_of(cls: type) -> str:
    """Return the name that a class is registered under, or refuse it as one that cannot be saved."""
    for name, plugin in plugins().items():
        if plugin.value is cls:
            return name
    raise InputError(
        f"{cls.__name__} is not registered, so a model that has it could not be saved. "
        'Put @retinalab.register("NAME") above the class.'
    )


def plugins() -> dict[str, Plugin]:
    """Import the installed plug-ins and those in `RETINALAB_PLUGINS`, and return all that is registered."""
    _load_entry_points()
    for listed in filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(",")):
        _load_listed(listed.strip())
    return PLUGINS


@cache
def _load_entry_points() -> None:
    for point in entry_points(group=ENTRY_POINTS):
        loaded = point.load()
        if isinstance(loaded, type) and all(plugin.value is not loaded for plugin in PLUGINS.values()):
            register(point.name)(loaded)


@cache
def _load_listed(listed: str) -> None:
    path = Path(listed).expanduser()
    if path.suffix != ".py":
        if importlib.util.find_spec(listed.partition(".")[0]) is None:
            raise InputError(f"{PLUGINS_VARIABLE} names {listed}, which is no installed module. A file ends in .py.")
        importlib.import_module(listed)
    elif not path.is_file():
        raise InputError(f"{PLUGINS_VARIABLE} names {path.absolute()}, which does not exist.")
    else:
        sys.path.append(str(path.resolve().parent))  # as for a script, so that it can import its neighbours
        origin = importlib.import_module(path.stem).__file__
        if origin is None or not path.samefile(origin):
            raise InputError(f"{path} has the name of another module, {path.stem}. Rename the file.")


def _role_of(value: Any) -> Role:
    bases = {base.__name__ for base in value.__mro__} if isinstance(value, type) else set()
    for base, role in _ROLE_OF_BASE.items():
        if base in bases:
            return role
    if hasattr(value, "fit"):
        return "head"
    raise InputError(
        f"{getattr(value, '__name__', 'An instance of ' + type(value).__name__)} cannot be registered. Give a subclass "
        "of torch.nn.Module or RetinaData, or a scikit-learn classifier."
    )
