"""Users' text in Hydra overrides, whose grammar would give its commas, brackets and quotes a meaning."""

import os
import re

_TEXT = re.compile(
    r"[+]*(run|cache_dir|hydra\.(run|sweep)\.dir|.*\.(root|labels|path|weights|patient_pattern|where|columns\.\w+))"
)
_NEVER_SWEPT = re.compile(r"[+]*(hydra\..*|cache_dir|.*pattern)")
_NAME = r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^%s]*?)\s*"""  # bare, or in quotes


def protected(argument: str, sweep: bool) -> str:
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
    if key.lstrip("+") == "data.classes" and (lists := _enclosed(value, "[]")):
        return f"{key}=" + ",".join(_list(re.findall(_NAME % "," + ",", each + ",")) for each in lists)
    if not _TEXT.fullmatch(key) or re.fullmatch(r"""('[^']*'|"[^"]*")(,.*)?""", value):
        return argument
    if not sweep or _NEVER_SWEPT.fullmatch(key) or os.path.exists(value):  # noqa: PTH110 (it takes any text)
        parts = [value]
    else:  # a condition's commas inside brackets or quotes are its own
        parts = re.findall(r"(?:\[.*?\]|\(.*?\)|'.*?'|[^,])+", value) if key.endswith("where") else value.split(",")
    return f"{key}=" + ",".join(part if part == "null" else quote(_expanded(key, part)) for part in parts)


def quote(text: str) -> str:
    """Return text as a quoted value in Hydra's grammar."""
    # Backslashes are literal, except before a quote.
    return "'" + re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + ("\\'" if match[2] else ""), text) + "'"


def key_of(argument: str) -> str:
    """Return the setting that an override changes."""
    return re.sub(r"^\+*|=.*", "", argument, flags=re.DOTALL)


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


def _list(names: list[str]) -> str:
    return f"[{','.join(map(_name, names))}]"


def _name(typed: str) -> str:
    if len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\"":
        typed = re.sub(r"\\(.)", r"\1", typed[1:-1]) if typed[0] == '"' else typed[1:-1]
    return quote(typed)
