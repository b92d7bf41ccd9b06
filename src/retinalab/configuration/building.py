"""From a part of the config to the object that it describes."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from retinalab.configuration.chosen import as_written, chosen_settings, declared_settings, unread_settings
from retinalab.configuration.composing import Job
from retinalab.configuration.registered import create
from retinalab.configuration.run_label import run_label
from retinalab.errors import InputError, did_you_mean, listing
from retinalab.files import flattened
from retinalab.process import offline_imports
from retinalab.registry import name_of

OPTIONAL_GROUPS = ("features", "search")  # only the models that refer to them read these


def as_dict(config: DictConfig) -> dict[str, Any]:
    """Return the resolved settings, or refuse a config that still lacks one."""
    if missing := OmegaConf.missing_keys(config):
        raise InputError(f"{min(missing)} has no default. Give it as {min(missing)}=...")
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]


def invocation(job: Job, *named_by: str, also_chosen: Sequence[str] = ()) -> Any:
    """Return the record of how a job was asked for. The choices of the groups `named_by` begin its label."""
    from retinalab.training.folder import Invocation

    config, values = job.config, as_dict(job.config)
    read = [str(key) for key in config if key not in OPTIONAL_GROUPS]
    unread = sorted({key.partition(".")[0] for key in unread_settings(config, read)})
    command, chosen = job.command if "resume" in config else None, [*chosen_settings(job), *also_chosen]
    return Invocation(values, run_label(job, values, named_by), list(job.hydra.overrides.task), command, chosen, unread)


def build(config: DictConfig, group: str, *arguments: Any) -> Any:
    """Call a group's `_target_` with its settings. A wrong one is reported under the name that users type."""
    node = reduce(getitem, group.split("."), as_dict(config))
    with offline_imports():
        return _with_named_errors(
            config, group, lambda: instantiate(_with_own_network(node), *arguments, _convert_="all")
        )


def refuse_unknown_settings(config: DictConfig, command: str, groups: Collection[str]) -> None:
    """Refuse the settings that were added, as with a plus, and that nothing reads.

    Args:
        config: The whole config.
        command: The verb, for the message.
        groups: The groups that the command builds, which check their own settings.
    """
    known = [*groups, *declared_settings(command)]
    if unknown := unread_settings(config, known):
        raise InputError(
            f"There is no setting {listing(unknown, 3)} for retinalab {command}.{did_you_mean(unknown[0], known)} "
            "Leave it out, or add `--cfg job` to list them all."
        )


def top_level[Made](cls: type[Made], config: DictConfig, **parts: Any) -> Made:
    """Make `cls` from the objects already built and the settings that belong to no group."""
    values = flattened(as_dict(config))
    own = {name: values[key] for key in values if (name := key.replace(".", "_")) in cls.__annotations__}
    own["cache_dir"] = Path(str(own["cache_dir"])).expanduser().absolute()
    return _with_named_errors(config, "", lambda: cls(**own | parts))


def section[Made](cls: type[Made], config: DictConfig, group: str) -> Made:
    """Make `cls` from the settings of a group that has no `_target_`."""
    return _with_named_errors(config, group, lambda: cls(**as_dict(config)[group]))


def _with_own_network(node: Any) -> Any:
    """Where a model's network is a plain module, name it by its registration, as it is built anew in each fold."""
    network = node.get("network") if isinstance(node, dict) else None
    if not isinstance(network, dict) or network.get("_target_", "retinalab.").startswith("retinalab."):
        return node
    cls = instantiate({"_target_": network["_target_"], "_partial_": True}).func
    return node | {"network": network | {"_target_": f"{create.__module__}.create", "_args_": [name_of(cls)]}}


def _with_named_errors(config: DictConfig, group: str, make: Callable[[], Any]) -> Any:
    try:
        return make()
    except (InstantiationException, ValidationError) as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) else error
        if isinstance(cause, ValidationError):
            # Not those that a part only borrows, as model.features does: they cannot be typed.
            typed = as_written(config)
            values = {key: value for key, value in flattened(as_dict(config)).items() if key in typed}
            raise InputError(_named(cause, group, values)) from cause
        if isinstance(cause, InputError):
            raise cause from None
        if isinstance(error, InstantiationException) and "call to target 'retinalab." not in str(error):
            target = re.search(r"target '(.*?)'", str(error))
            reason = " ".join(str(cause or error).split()).rstrip(".")
            raise InputError(
                f"Under {group}, {target[1] if target else 'a _target_'} cannot be built: {reason}."
            ) from cause
        raise


def _named(error: ValidationError, group: str, values: dict[str, Any]) -> str:
    problem = error.errors()[0]
    names = {str(part) for part in problem["loc"]}
    keys = [key for key in values if key.rpartition(".")[2] in names]
    # The setting that has the refused value, and of those, the one in this group.
    keys.sort(key=lambda key: (values[key] != problem["input"], not key.startswith(group)))
    key = keys[0] if keys else ".".join([group, *map(str, problem["loc"])])
    if problem["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
        known = [name for name in values if name != key and name.startswith(f"{group}.")]
        return f"There is no setting {key} for this choice of {group}.{did_you_mean(key, known)}"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key}={values.get(key, problem['input'])} cannot work: {reason}."
