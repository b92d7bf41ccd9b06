"""Which settings of a composed config were chosen, and which of them no part of the command reads."""

import re
from collections.abc import Collection
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from retinalab.configuration.composing import Job
from retinalab.files import CONF, flattened


def chosen_settings(job: Job) -> list[str]:
    """List the dotted names of what the command line sets, and of what an experiment changes for this model."""
    config, state = job.config, job.hydra
    typed = [re.sub(r"^\+*|[@=].*", "", override) for override in state.overrides.task if override[0] != "~"]
    if not state.runtime.choices.get("experiment"):
        return typed
    choices = [f"{group}={state.runtime.choices[group]}" for group in ("model", "data")]
    defaults = as_written(job.compose(choices))
    return typed + [key for key, value in as_written(config).items() if value != defaults.get(key)]


def declared_settings(command: str) -> list[str]:
    """List the settings that a command's own config files have outside its groups."""

    def read(name: str) -> dict[str, Any]:
        return yaml.safe_load((CONF / f"{name}.yaml").read_text("utf-8"))

    primary = read("config" if command == "train" else command)
    included = [read(name) for name in primary.pop("defaults") if isinstance(name, str) and name != "_self_"]
    return [key for content in (primary, *included) for key in flattened(content)]


def unread_settings(config: DictConfig, read: Collection[str]) -> list[str]:
    """List the settings that are not read, either directly or through an interpolation.

    Args:
        config: The whole config.
        read: The dotted names of the groups and settings that the command reads.
    """
    values, reached = as_written(config), set(read)
    while True:
        unread = [key for key in values if not any(f"{key}.".startswith(f"{name}.") for name in reached)]
        text = " ".join(str(value) for key, value in values.items() if key not in unread)
        referred = set(re.findall(r"\$\{(?:[\w.]+:)?\s*\.*([\w.]+)", text))
        if referred <= reached:
            return unread
        reached |= referred


def as_written(config: DictConfig) -> dict[str, Any]:
    """Give the settings under their dotted names, with interpolations left as text."""
    return flattened(OmegaConf.to_container(config))  # type: ignore[arg-type]
