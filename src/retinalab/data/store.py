"""An on-disk store with one file per array.

Files are written atomically and named by a key of their content. So a killed run leaves no partial entry,
and runs that share the store need no lock.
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
    """A folder of arrays that all have the same shape and dtype."""

    folder: Path
    shape: tuple[int, ...]
    dtype: str | np.dtype

    @property
    def bytes_each(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def missing(self, keys: Iterable[str]) -> set[str]:
        """Return the keys that have no complete entry."""
        return {key for key in keys if not self.has(key)}

    def has(self, key: str) -> bool:
        """Return whether the key has a file of the expected size."""
        try:
            return os.stat(self._path(key)).st_size == self.bytes_each  # noqa: PTH116
        except FileNotFoundError:
            return False

    def read(self, key: str) -> np.ndarray:
        """Return an array, memory-mapped and read-only."""
        with open(self._path(key), "rb", buffering=0) as file:  # noqa: PTH123
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, self.dtype).reshape(self.shape)

    def write(self, key: str, array: np.ndarray) -> None:
        """Write an array atomically. It must have the store's shape and dtype."""
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        with atomic(Path(self._path(key))) as scratch:
            scratch.write_bytes(np.ascontiguousarray(array).data)

    def _path(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key}"  # a plain string: this runs for every sample of every epoch


def reserve(counts: dict[Store, int]) -> int:
    """Check that the disk has room for this many more arrays in each store, and return their size in bytes."""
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
    """Format a number of bytes in MB or GB."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
