"""The part of a config that may leave the machine."""

import os
import re
from typing import Any

from retinalab.data.prepared import LoaderConfig
from retinalab.models.networks.retfound import HUB_NAMES

# Settings whose values may name a file, a column, a site or a patient.
_FILES = {"root", "labels", "path", "weights", "cache_dir", "run", "init", "dirpath"}
_TABLES = {"columns", "column", "subgroups", "covariates", "patient_pattern", "where", "mask_columns"}
_BY_CLASS = {"relabel", "meanings"}  # mappings whose keys are class names, not settings
# Settings that hold the names of models, classes or metrics, in which a slash is no sign of a path.
_WORDS = {"name", "tags", "classes", "task", "monitor", *_BY_CLASS}
_PLAINLY_A_PATH = re.compile(r"(?:^|:)(?:[/~]|\.\.?/)|\\|^local-dir:")


def shareable(config: Any, key: str = "") -> Any:
    """Return a config without the settings that may name a file, a column or a patient.

    Args:
        config: Nested dictionaries and lists.
        key: The name of the setting that holds them, if they are part of a larger config.
    """
    if isinstance(config, dict):
        if "batch_size" in config and not config.get("_target_", "").startswith("retinalab.datasets."):
            # A user's own dataset can take anything.
            config = {name: config.get(name) for name in LoaderConfig.__annotations__}
        under = {name: key if key in _BY_CLASS else name for name in config}
        return {name: shareable(value, under[name]) for name, value in config.items() if _is_safe(under[name], value)}
    return [shareable(value, key) for value in config if _is_safe(key, value)] if isinstance(config, list) else config


def _is_safe(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return key not in _FILES | _TABLES
    # A fold that is named, not numbered, is a site.
    if key in _TABLES or key == "folds" or os.path.isfile(value):  # noqa: PTH113 (it takes any text)
        return False
    if key in _FILES:
        return key == "weights" and _is_hub_name(value)
    if _PLAINLY_A_PATH.search(value):
        return False
    if "/" not in value:
        return True
    return not os.path.exists(value) and (key in _WORDS or _is_hub_name(value))  # noqa: PTH110


def _is_hub_name(text: str) -> bool:
    """Return whether a text names a model of the Hugging Face Hub. Its form alone is also that of a relative path."""
    from huggingface_hub import constants

    if text.removeprefix("YukunZhou/") in HUB_NAMES:
        return True
    match = re.fullmatch(r"(?:hf[-_]hub:)?([\w.-]+)/([\w.-]+)", text)
    return bool(match and os.path.isdir(f"{constants.HF_HUB_CACHE}/models--{match[1]}--{match[2]}"))  # noqa: PTH112
