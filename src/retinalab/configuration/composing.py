"""Composing a config outside Hydra's own main function, and explaining the mistakes that it finds."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from retinalab.configuration.overrides import protect, quote
from retinalab.configuration.registered import store_registered
from retinalab.configuration.resolvers import register_resolvers
from retinalab.errors import InputError, did_you_mean, listing
from retinalab.files import flattened
from retinalab.registry import PLUGINS_VARIABLE

_OPEN = ("model.loss.", "model.optimizer.", "callbacks.", "augment.extra.")

register_resolvers()  # on import, so that the processes of Hydra's launchers have them too


@dataclass(frozen=True)
class Job:
    """One composed config.

    Attributes:
        config: The settings.
        hydra: Hydra's own part of it, with the choices of groups and the overrides.
        folder: Where its results go.
        command: The arguments and the directory with which `retinalab resume` can run it again, if it can.
    """

    config: DictConfig
    hydra: Any
    folder: Path
    command: dict[str, Any] | None = None

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """Compose this job's primary config with other overrides, from the same folders of configs."""
        search = [override for override in self.hydra.overrides.hydra if override.startswith("hydra.searchpath=")]
        return hydra.compose(self.hydra.job.config_name, [*overrides, *search])


@contextmanager
def composed(config_name: str, arguments: Sequence[str], config_dir: Path | None = None) -> Iterator[Job]:
    """Yield the job of these command-line overrides. A Hydra that the caller has initialised is put back afterwards.

    Args:
        config_name: The primary config: `config`, `evaluate` or `audit`.
        arguments: The overrides, as they would be typed.
        config_dir: A folder of the user's own YAML files.
    """
    if config_dir and not config_dir.is_dir():
        raise InputError(f"The folder of configs, {config_dir}, does not exist.")
    search = [f"hydra.searchpath=[{quote(f'file://{config_dir}')}]"] if config_dir else []
    with explain_mistakes(config_name, arguments), _own_hydra():
        overrides = [protect(argument, sweep=False) for argument in arguments]
        config = hydra.compose(config_name, overrides + search, return_hydra_config=True)
        state, folder = config.hydra, Path(config.hydra.run.dir).absolute()
        with open_dict(config):
            del config["hydra"]
        typed = [*arguments, *(["--config-dir", str(config_dir)] if config_dir else [])]
        yield Job(config, state, folder, {"arguments": typed, "directory": str(Path.cwd())})


def options(group: str) -> list[str]:
    """List a group's built-in and registered options."""
    with _own_hydra():
        return GlobalHydra.instance().config_loader().get_group_options(group)


@contextmanager
def explain_mistakes(config_name: str, arguments: Sequence[str]) -> Iterator[None]:
    """Turn Hydra's errors within a block into messages that name the setting and suggest another."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explanation(error, config_name, arguments)) from error


@contextmanager
def _own_hydra() -> Iterator[None]:
    store_registered()
    theirs, version = GlobalHydra.instance().hydra, hydra.version.getbase()
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module("retinalab.conf", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs
        hydra.version.VersionBase.instance().version_base = version or hydra.version._UNSPECIFIED_


def _explanation(error: Exception, config_name: str, arguments: Sequence[str]) -> str:
    text = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        known = [option for option in error.options if not option.startswith("_")]
        own = f" For your own, import it or set {PLUGINS_VARIABLE}." * (group in ("model", "data"))
        return f"There is no {group}={name}.{did_you_mean(name, known)} Choose from: {listing(known, 40)}.{own}"
    if match := re.match(r"Could not override '([^']+)'", text):
        key, known = match[1], _settings_for(config_name, arguments)
        same_name = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
        hint = f" Did you mean {same_name[0]}?" if same_name else did_you_mean(key, known)
        added = f" Other arguments of Lightning's Trainer take a plus: +{key}=..." if key.startswith("trainer.") else ""
        if key.startswith(_OPEN):
            hint, added = "", f" A new argument of a _target_ takes a plus: +{key}=..."
        if config_name == "report":  # which takes none of Hydra's options
            return f"There is no setting {key} for retinalab report.{hint} `retinalab report --help` lists them."
        scope = "this model and data" if config_name == "config" else f"retinalab {config_name} with this data"
        return f"There is no setting {key} for {scope}.{hint}{added} Add `--cfg job` to list them all."
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}'. Write setting=value, with quotes round unusual text: \"name='a, b'\"."
    if match := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{match[1]} gives several values. Add -m to run them one after another."
    return " ".join(text.partition("\n    full_key")[0].split())


def _settings_for(config_name: str, arguments: Sequence[str]) -> list[str]:
    with _own_hydra():
        groups = ("model=", "data=", "experiment=", "features=", "split=", "logger=")
        choices = [argument.partition(",")[0] for argument in arguments if argument.startswith(groups)]
        with suppress(HydraException):
            config = OmegaConf.to_container(hydra.compose(config_name, choices))
            return [group[:-1] for group in groups] + list(flattened(config))  # type: ignore[arg-type]
    return []
