"""The cache's folders. Each is named for the code that filled it, so that nothing stale is ever served."""

import ast
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import cv2

from retinalab.data.digests import text_digest

_PACKAGE = Path(__file__).parents[1]
_DECODERS = ("numpy", "pillow", "pydicom", "tifffile", "imagecodecs")
_NUMERICAL = ("retinalab.imaging.", "retinalab.models.", "retinalab.datasets.synthetic.")  # imports that are followed
_PREPARED = (("data.cache",), (*_DECODERS, "EMD-signal"))
_FEATURES = ("fixed", "layers", "view_statistics", "cameras")
_MASKS = (("data.masks", "data.mask_values", "data.cache"), _DECODERS)
# For each kind of entry, the modules that compute it and the libraries that they use, apart from OpenCV.
_MADE_BY: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "survey": (("data.image_stats_cache",), _DECODERS),
    "views": _PREPARED,
    "bands": _PREPARED,
    "reduced": _PREPARED,
    "marked": _MASKS,
    "masks": _MASKS,
    "features": (
        ("data.cache", "inference.cpu_kernels", *(f"models.features.{name}" for name in _FEATURES)),
        (*_PREPARED[1], "torch", "timm"),
    ),
    "generated": (("datasets.synthetic.widefield_cohort",), ()),
}
_OUR_NAME = re.compile(r"[0-9a-f]{12}|([0-9a-f]{8}-)?[0-9a-f]{32}")


@dataclass(frozen=True)
class CacheFolder:
    """One folder of the cache. It is stale if other code, or another version of a library, filled it."""

    path: Path
    kind: str
    size: int  # in bytes
    idle_days: float
    stale: bool


def cache_folder(cache_dir: Path, kind: str, settings: object = "") -> Path:
    """Return the folder for one kind of entry with these settings, and mark it as used now."""
    folder = cache_dir / kind / folder_name(kind, settings)
    with suppress(OSError):
        os.utime(folder)
    return folder


def folder_name(kind: str, settings: object) -> str:
    """Return a name that changes with the code's version and with the `repr` of the settings."""
    return f"{code_version(kind)}-{text_digest(repr(settings))}"


@cache
def code_version(kind: str) -> str:
    """Return a digest of the code and libraries behind one kind of entry. Comments and layout do not change it."""
    modules, libraries = _MADE_BY[kind]
    waiting, digests = [f"retinalab.{name}" for name in modules], {}
    while waiting:
        if (module := waiting.pop()) not in digests:
            digests[module], imported = _read_module(module)
            waiting += imported
    return text_digest(repr((sorted(digests.items()), cv2.__version__, *map(metadata.version, libraries))))[:8]


def cache_folders(cache_dir: Path) -> Iterator[CacheFolder]:
    """Yield the folders that retinalab has made in a cache, and no others."""
    for kind in _MADE_BY:
        for path in sorted(cache_dir.glob(f"{kind}/*/")):
            if _OUR_NAME.fullmatch(path.name) and not path.is_symlink():
                size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
                idle = (time.time() - path.stat().st_mtime) / 86400
                yield CacheFolder(path, kind, size, idle, not path.name.startswith(f"{code_version(kind)}-"))


@cache
def _read_module(name: str) -> tuple[str, list[str]]:
    """Return a digest of a module's code without its docstrings, and the numerical modules that it imports."""
    tree, imported = ast.parse(_file_of(name).read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.ImportFrom):
            imported += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return text_digest(ast.dump(tree)), [n for n in imported if n.startswith(_NUMERICAL) and _file_of(n).is_file()]


def _file_of(module: str) -> Path:
    return _PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")
