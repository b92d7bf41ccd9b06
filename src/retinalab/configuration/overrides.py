"""Users' text in Hydra overrides, whose grammar would give its commas, brackets and quotes a meaning."""

import os
import re
from collections.abc import Mapping
from numbers import Number
from typing import Any

from retinalab.errors import InputError
from retinalab.questions import as_list, quoted

_TEXT = re.compile(
    r"[+]*(run|cache_dir|hydra\.(run|sweep)\.dir|.*\.(root|labels|path|weights|init|patient_pattern|where|columns\.\w+)"
    r"|split\.(column|cutoff))"
)
_NEVER_SWEPT = re.compile(r"[+]*(hydra\..*|cache_dir|.*pattern)")
_NAME_LISTS = (
    "data.classes",
    "data.covariates",
    "data.unknown_values",
    "data.blank_means_no",
    "data.columns.label",
    "data.columns.image",
    "report.subgroups",
)
_NAME = r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^%s]*?)\s*"""  # bare, or in quotes


def protect(argument: str, sweep: bool) -> str:
    """Return a command-line argument with the user's text in it quoted for Hydra.

    Args:
        argument: An option, or an override as typed.
        sweep: Whether commas separate the values of several jobs.
    """
    key, _, value = argument.partition("=")
    if not value or key.startswith("-") or value == "null" or "${" in value:
        return argument
    if key.lstrip("+") == "data.relabel" and (mappings := _enclosed(value, "{}")):
        return f"{key}=" + ",".join(map(_pairs, mappings)) if all(map(_is_mapping, mappings)) else argument
    if key.lstrip("+") in _NAME_LISTS and (lists := _enclosed(value, "[]")):
        return f"{key}=" + ",".join(_list(each) for each in lists)
    if not _TEXT.fullmatch(key) or re.fullmatch(r"""('[^']*'|"[^"]*")(,.*)?""", value):
        return argument
    if not sweep or _NEVER_SWEPT.fullmatch(key) or os.path.exists(value):  # noqa: PTH110 (it takes any text)
        parts = [value]
    else:  # a condition's commas inside brackets or quotes are its own
        parts = re.findall(r"(?:\[.*?\]|\(.*?\)|'.*?'|[^,])+", value) if key.endswith("where") else value.split(",")
    return f"{key}=" + ",".join(part if part == "null" else quote(_expanded(key, part)) for part in parts)


def as_argument(key: str, value: Any) -> str:
    """Return a setting from Python as it would be typed. Text is taken as it would be on the command line."""
    value = (
        value.tolist() if hasattr(value, "tolist") else os.fspath(value) if isinstance(value, os.PathLike) else value
    )
    if isinstance(value, str):
        is_plain = _TEXT.fullmatch(key) or re.fullmatch(r"""[\w./+-]+|[\[{'"$].*""", value, re.ASCII)
        return f"{key}={value if is_plain else quote(value)}"
    if key in _NAME_LISTS and isinstance(value, list | tuple):
        return f"{key}={as_list(map(str, value))}"
    if key == "data.relabel" and isinstance(value, Mapping):
        pairs = (f"{quoted(str(old))}:{'null' if new is None else quoted(str(new))}" for old, new in value.items())
        return f"{key}={{{','.join(pairs)}}}"
    text = _value(key, value)
    return f"++{key_of(key)}={text}" if "_target_:" in text else f"{key}={text}"  # a new class has new arguments


def quote(text: str) -> str:
    """Return text as a quoted value in Hydra's grammar."""
    # Backslashes are literal, except before a quote.
    return "'" + re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + ("\\'" if match[2] else ""), text) + "'"


def key_of(argument: str) -> str:
    """Return the setting that an override changes."""
    return re.sub(r"^\+*|=.*", "", argument, flags=re.DOTALL)


def _value(key: str, value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return quote(os.fspath(value))
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{_value(key, item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ",".join(_value(key, item) for item in value) + "]"
    if value is None or isinstance(value, Number):
        return "null" if value is None else str(value)
    raise InputError(
        f"{key} is set to a {type(value).__name__}, which a config cannot record. "
        f'Give {{"_target_": "{type(value).__module__}.{type(value).__name__}"}} with its arguments.'
    )


def _expanded(key: str, text: str) -> str:
    return text if key.endswith("where") else os.path.expanduser(text)  # noqa: PTH111 (Path would also tidy it)


def _enclosed(value: str, brackets: str) -> list[str]:
    """Return what is inside the brackets of each of a sweep's values."""
    return value[1:-1].split(f"{brackets[1]},{brackets[0]}") if value[0] + value[-1] == brackets else []


def _is_mapping(text: str) -> bool:
    return bool(re.fullmatch(f"(?:{_NAME % ',:'}:{_NAME % ','},)+", text + ","))


def _pairs(mapping: str) -> str:
    """Return a mapping as a list of pairs, since Hydra allows no quotes in a key."""
    pairs = re.findall(f"{_NAME % ',:'}:{_NAME % ','},", mapping + ",")
    return "[" + ",".join(f"[{_name(old)},{'null' if new in ('null', '') else _name(new)}]" for old, new in pairs) + "]"


def _list(typed: str) -> str:
    names = re.findall(_NAME % "," + ",", typed + ",") if typed.strip() else []
    return f"[{','.join(map(_name, names))}]"


def _name(typed: str) -> str:
    if len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\"":
        typed = re.sub(r"\\(.)", r"\1", typed[1:-1]) if typed[0] == '"' else typed[1:-1]
    return quote(typed)
