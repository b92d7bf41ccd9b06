"""Masks, cut like their images and cached beside them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from retinalab.data.cache import PreparedImages
from retinalab.data.cache_folders import cache_folder
from retinalab.data.digests import file_digests, text_digest
from retinalab.data.parallel import on_all_cores, refuse_unusable
from retinalab.data.sample_table import MaskRule, SampleTable
from retinalab.data.standard_columns import mask_columns
from retinalab.data.store import Store, reserve
from retinalab.errors import InputError
from retinalab.files import plain, read_json, write_json
from retinalab.imaging.disc_and_cup import filled, thickest_region
from retinalab.imaging.reading import ImageFile, read_mask
from retinalab.imaging.window import Window
from retinalab.targets.masks import Masks
from retinalab.targets.structures import ANATOMY, CUP, DISC
from retinalab.targets.structures import LESIONS as LESIONS

MASK_CODES = dict(zip(LESIONS, ("EX", "HE", "MA", "SE"), strict=True))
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


def mask_column(table: pd.DataFrame, structure: str) -> pd.Series:
    """Return the names of a structure's files: those of its own column, or else those that all structures share."""
    return table[own if (own := f"mask_{structure}") in table else "mask"].fillna("")


def mask_files(samples: SampleTable, row: int) -> list[tuple[Path | None, MaskRule]]:
    """Return a sample's file for each structure, or None if it has none, with the rule that reads it."""
    names = [mask_column(samples.table.iloc[[row]], structure).item() for structure in samples.mask_rules]
    paths = [samples.root / name if name else None for name in names]
    return list(zip(paths, samples.mask_rules.values(), strict=True))


def reference_masks(samples: SampleTable, row: int, image: ImageFile | None = None) -> dict[str, np.ndarray]:
    """Return the pixels of each structure that a sample has a file for, at that file's size.

    The disc includes the cup and neither has holes, although many files mark only the rim, or an outline.

    Raises:
        InputError: If the cup surrounds the disc, or a file has another shape than `image`, where that is given.
    """
    files = dict(zip(samples.mask_rules, mask_files(samples, row), strict=True))
    marks = {
        name: marks_on(image, path, rule) if image else rule.marks(path) for name, (path, rule) in files.items() if path
    }
    if CUP in marks:  # where its value lies between the rim's and the background's, a blurred edge has it too
        marks[CUP] = thickest_region(marks[CUP])
    masks = marks | {name: filled(marks[name]) for name in (DISC, CUP) if name in marks}
    if DISC in marks and CUP in marks:
        disc, cup = filled(union([masks[DISC], masks[CUP]])), _at_size(masks[CUP], masks[DISC].shape)
        differences = np.count_nonzero(marks[DISC] != _at_size(marks[CUP], disc.shape))
        if np.count_nonzero(cup) > 0.99 * np.count_nonzero(disc) and differences > 0.1 * np.count_nonzero(disc):
            raise InputError(
                f"In {files[CUP][0]} the cup surrounds the disc. The cup must be the inner region: check "
                "data.mask_values and data.mask_columns."
            )
        masks[DISC] = disc
    return masks


def union(masks: list[np.ndarray]) -> np.ndarray:
    """Return all that some bool masks of one photograph mark, at the size of the first."""
    return reduce(np.logical_or, (_at_size(mask, masks[0].shape) for mask in masks))


def _at_size(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def with_own_masks(rows: pd.DataFrame, structures: tuple[str, ...]) -> pd.DataFrame:
    """Return a reader's rows with the mask columns of these structures only. That of a single one is `mask`."""
    wanted = {f"mask_{name}": "mask" if len(structures) == 1 else f"mask_{name}" for name in structures}
    own = {wanted[column]: rows[column] for column in rows if column in wanted}
    return rows.drop(columns=[name for name in mask_columns(rows) if name.startswith("mask_")]).assign(**own)


def mask_labels(
    rows: pd.DataFrame, target: Masks, rules: dict[str, MaskRule], root: Path, cache_dir: Path
) -> np.ndarray:
    """Return each row's class, which says whether its masks mark anything.

    No file means none of a lesion. But every eye has its anatomy, so a row without a file for that gets no label.
    """
    marked, unknown = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    for structure, rule in rules.items():
        names = mask_column(rows, structure)
        marked |= has_marks(names, root, rule, cache_dir)
        unknown |= (names == "").to_numpy() & (structure in ANATOMY)
    unknown &= (rows.get("absent", pd.Series("", rows.index)).fillna("") == "").to_numpy()  # refused later, as lost
    return np.where(unknown, "", np.take(target.scheme.classes, marked))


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
    """The cached masks of a table's samples, indexed by row.

    Attributes:
        store: A layer for each structure, then one for `disc` if any sample has that.
        crops: For each sample, what `beyond` returns, followed by the fields of its `window`.
        structures: Their number.
    """

    store: Store
    crops: Store
    keys: list[str]
    structures: int
    has_disc: np.ndarray

    def __getitem__(self, row: int) -> np.ndarray:
        """Return the structures' pixels, (structures, size, size) bool."""
        return self.store.read(self.keys[row])[: self.structures]

    def disc(self, row: int) -> np.ndarray | None:
        """Return the optic disc's pixels, if a dataset of lesions has a mask of it."""
        return self.store.read(self.keys[row])[-1] if self.has_disc[row] else None

    def beyond(self, row: int) -> np.ndarray:
        """Return the area of each structure that lies outside the crop, in the cached mask's pixels."""
        return self.crops.read(self.keys[row])[: self.structures]

    def window(self, row: int) -> Window:
        """Return the part of the photograph that was cut out."""
        return Window(*self.crops.read(self.keys[row])[self.structures :].tolist())

    def take(self, rows: np.ndarray) -> PreparedMasks:
        """Return only these rows, numbered from 0."""
        return replace(self, keys=[self.keys[row] for row in rows], has_disc=self.has_disc[rows])


def prepare_masks(samples: SampleTable, images: PreparedImages, rows: np.ndarray) -> PreparedMasks:
    """Fill the cache with the masks of these rows, cut like their images."""
    table, size, count = samples.table, images.recipe.transforms.size, len(samples.mask_rules)
    has_disc = (table.disc_mask != "").to_numpy()
    shape = (count + int(has_disc.any()), size, size)
    digests = zip(images.keys, table.mask_digest, strict=True)
    keys = [text_digest(f"{key}:{digest}:{samples.mask_rules}:{shape}") for key, digest in digests]
    folder = cache_folder(images.cache_dir, "masks", images.store.folder.name)
    store, crops = Store(folder, shape, "bool"), Store(folder / "crops", (count + len(astuple(Window())),), "float64")

    def prepare(row: int) -> str | None:
        source = samples.sources[row]
        image, window = ImageFile(source.files[0]), images.recipe.view(source).window
        try:
            masks = list(map(reference_masks(samples, row, image).get, samples.mask_rules))
            masks += [marks_on(image, samples.root / table.disc_mask[row], None)] if has_disc[row] else []
        except InputError as error:
            return str(error)
        layers, beyond = np.zeros(shape, bool), np.zeros(shape[0])
        for place, whole in enumerate(masks):
            if whole is not None:
                part, layers[place] = window.crop(whole), window.cut_mask(whole, size)
                beyond[place] = (np.count_nonzero(whole) - np.count_nonzero(part)) * size**2 / part.size
        crops.write(keys[row], np.r_[beyond[:count], astuple(window)])
        store.write(keys[row], layers)
        return None

    todo = [(row,) for row in rows if not (store.has(keys[row]) and crops.has(keys[row]))]
    reserve({store: len(todo)})
    refuse_unusable(on_all_cores(prepare, todo, "Preparing masks"), len(rows), "masks")
    return PreparedMasks(store, crops, keys, count, has_disc)
