"""Lesion masks, cut like their images and cached beside them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinalab.data.cache import PreparedImages
from retinalab.data.cache_folders import cache_folder
from retinalab.data.digests import file_digests, text_digest
from retinalab.data.parallel import on_all_cores, refuse_unusable
from retinalab.data.sample_table import MaskRule, SampleTable
from retinalab.data.store import Store, reserve
from retinalab.errors import InputError
from retinalab.files import plain, read_json, write_json
from retinalab.imaging.reading import ImageFile, read_mask

MASK_CODES = {"exudates": "EX", "haemorrhages": "HE", "microaneurysms": "MA", "soft_exudates": "SE"}
LESIONS = tuple(MASK_CODES)
_LESION, _DISC = 1, 2  # bits of a cached mask
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class ValueRange:
    """Marks the values from `least` to `most`, in a public dataset whose masks are known."""

    least: int = 1
    most: int = 2**16

    def marks(self, path: Path) -> np.ndarray:
        """Return the marked pixels of a mask file, (height, width) bool."""
        values = read_mask(path)
        if path.suffix.lower() in (".jpg", ".jpeg") and self == ValueRange():
            return values > values.max() // 2 + 8  # compression leaves faint values round every mark
        return (values >= self.least) & (values <= self.most)


def marks_on(image: ImageFile, path: Path, rule: MaskRule | None) -> np.ndarray:
    """Return a mask's marked pixels, and refuse it if its shape is not that of its image."""
    mask = (rule or ValueRange()).marks(path)
    if abs(mask.shape[1] / mask.shape[0] * image.height / image.width - 1) > 0.01:
        raise InputError(
            f"{path} is {mask.shape[1]} x {mask.shape[0]} pixels, which is not the shape of its image "
            f"({image.width} x {image.height})."
        )
    return mask


def has_marks(names: pd.Series, root: Path, rule: MaskRule, cache_dir: Path) -> list[bool]:
    """Return whether each mask marks anything. Masks that mark nearly everything are refused."""
    covered = each_mask(lambda path: rule.marks(path).mean(), repr(rule), names, root, cache_dir)
    if len(full := [name for name, fraction in covered.items() if fraction > _NEARLY_ALL]) > len(covered) / 2:
        raise InputError(
            f"{len(full)} of the {len(covered)} masks in {root}, such as {full[0]}, mark over {_NEARLY_ALL:.0%} of the "
            "frame, which must be their background. In a table, name the structure's own values in data.mask_values."
        )
    return [covered.get(name, 0) > 0 for name in names]


def each_mask(
    measure: Callable[[Path], Any], key: str, names: pd.Series, root: Path, cache_dir: Path
) -> dict[str, Any]:
    """Return a measurement of each named mask, in JSON's types. It is cached under `key`, as masks are slow to read."""
    digests = file_digests(root, [name for name in names if name], cache_dir)
    memory = cache_folder(cache_dir, "marked") / f"{text_digest(f'{root}:{key}')}.json"
    known: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        known = read_json(memory)
    if new := {digest: (root / name,) for name, digest in digests.items() if digest not in known}:
        known |= zip(new, map(plain, on_all_cores(measure, list(new.values()), "Reading masks")), strict=True)
        write_json(memory, known)
    return {name: known[digest] for name, digest in digests.items()}


def paired(images: dict[str, str], masks: dict[str, str]) -> pd.DataFrame:
    """Return the rows of a dataset in which every image has a mask of the same name."""
    rows = pd.DataFrame({"id": sorted(images | masks)})
    absent = [name if name not in images else "" if name in masks else f"the mask of {name}" for name in rows.id]
    return rows.assign(image=rows.id.map(images), mask=rows.id.map(masks), absent=absent)


@dataclass(frozen=True)
class PreparedMasks:
    """The cached masks of a table's samples, indexed by row."""

    store: Store
    keys: list[str]
    has_disc: np.ndarray

    def __getitem__(self, row: int) -> np.ndarray:
        """Return the lesion's pixels, (size, size) bool."""
        return (self.store.read(self.keys[row]) & _LESION).view(bool)

    def disc(self, row: int) -> np.ndarray | None:
        """Return the optic disc's pixels, if the dataset has a mask of it."""
        return self.store.read(self.keys[row]) >= _DISC if self.has_disc[row] else None

    def take(self, rows: np.ndarray) -> PreparedMasks:
        """Return only these rows, numbered from 0."""
        return PreparedMasks(self.store, [self.keys[row] for row in rows], self.has_disc[rows])


def prepare_masks(samples: SampleTable, images: PreparedImages, rows: np.ndarray) -> PreparedMasks:
    """Fill the cache with the masks of these rows, cut like their images."""
    table, size = samples.table, images.recipe.transforms.size
    digests = zip(images.keys, table.mask_digest, strict=True)
    keys = [text_digest(f"{key}:{digest}:{samples.mask_rule}") for key, digest in digests]
    store = Store(cache_folder(images.cache_dir, "masks", images.store.folder.name), (size, size), "uint8")

    def prepare(row: int) -> str | None:
        source = samples.sources[row]
        image, window = ImageFile(source.files[0]), images.recipe.view(source).window
        cached = np.zeros(store.shape, np.uint8)
        for bit, name, rule in ((_LESION, table["mask"][row], samples.mask_rule), (_DISC, table.disc_mask[row], None)):
            try:
                if name:
                    cached[window.cut_mask(marks_on(image, samples.root / name, rule), size)] |= bit
            except InputError as error:
                return str(error)
        store.write(keys[row], cached)
        return None

    todo = [(row,) for row in rows if not store.has(keys[row])]
    reserve({store: len(todo)})
    refuse_unusable(on_all_cores(prepare, todo, "Preparing masks"), len(rows), "masks")
    return PreparedMasks(store, keys, (table.disc_mask != "").to_numpy())
