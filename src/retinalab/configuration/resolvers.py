"""Interpolations for the settings whose default depends on the content of a file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from retinalab.errors import InputError


def register_resolvers() -> None:
    """Make `${retfound:PROPERTY,WEIGHTS,DEFAULT}` available to the configs."""
    OmegaConf.register_new_resolver("retfound", _retfound, replace=True)


def _retfound(name: str, weights: Any, default: Any) -> Any:
    """Return a property of the RETFound variant in a file, or the default for a hub name."""
    if os.path.isfile(path := os.path.expanduser(str(weights))):  # noqa: PTH111, PTH113 (they take any text)
        from retinalab.models.networks.retfound import variant_of

        with suppress(InputError):  # it is reported when the network is built
            return getattr(variant_of(Path(path)), name)
    return default
