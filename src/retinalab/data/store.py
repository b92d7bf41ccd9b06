"""Arrays on disk, a file each.

A file is renamed into place once it is whole, and its name says what is in it. So a killed run leaves nothing
that could be served, and runs that share the store need no lock.
"""

import math
import mmap
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from retinalab.errors import InputError
from retinalab.files import atomic


@dataclass(frozen=True)
class Store:
    folder: Path
    shape: tuple[int, ...]
    dtype: str | np.dtype

    @property
    def bytes_each(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def missing(self, keys: Iterable[str]) -> set[str]:
        return {key for key in keys if not self.has(key)}

    def has(self, key: str) -> bool:
        try:
            return os.stat(self._path(key)).st_size == self.bytes_each  # noqa: PTH116
        except FileNotFoundError:
            return False

    def read(self, key: str) -> np.ndarray:
        """The array, mapped and read-only."""
        with open(self._path(key), "rb", buffering=0) as file:  # noqa: PTH123
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, self.dtype).reshape(self.shape)

    def write(self, key: str, array: np.ndarray) -> None:
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        with atomic(Path(self._path(key))) as scratch:
            scratch.write_bytes(np.ascontiguousarray(array).data)

    def _path(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key}"  # a plain string: this runs for every sample of every epoch


def reserve(counts: dict[Store, int]) -> int:
    """Make sure that the disk has room for so many more arrays in each store; returns their bytes."""
    needed = sum(count * store.bytes_each for store, count in counts.items())
    for store in counts:
        store.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold patients' images
        if needed > (free := shutil.disk_usage(store.folder.parent).free):
            raise InputError(
                f"The cache needs {megabytes(needed)} more, but {store.folder.parents[1]} has {megabytes(free)} free. "
                "Free some space, or set cache_dir to another disk."
            )
    return needed


def megabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
