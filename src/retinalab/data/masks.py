"""Lesion masks, cut like their images and cached beside them."""

from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.data.cache import PreparedImages
from retinalab.data.digests import file_digests, text_digest
from retinalab.data.parallel import on_all_cores, refuse_unusable
from retinalab.data.samples import ANY_MARK, Samples
from retinalab.data.store import Store, reserve
from retinalab.errors import InputError
from retinalab.imaging.reading import ImageFile, read_mask

MASK_CODES = {"exudates": "EX", "haemorrhages": "HE", "microaneurysms": "MA", "soft_exudates": "SE"}
LESIONS = tuple(MASK_CODES)
_LESION, _DISC = 1, 2  # bits of a cached mask


def marks(path: Path, levels: tuple[int, int] = ANY_MARK) -> np.ndarray:
    values = read_mask(path)
    if path.suffix.lower() in (".jpg", ".jpeg") and levels == ANY_MARK:
        return values > 127  # compression leaves faint values round every mark
    return (values >= levels[0]) & (values <= levels[1])


def marks_on(image: ImageFile, path: Path, levels: tuple[int, int]) -> np.ndarray:
    mask = marks(path, levels)
    if abs(mask.shape[1] / mask.shape[0] * image.height / image.width - 1) > 0.01:
        raise InputError(
            f"{path} is {mask.shape[1]} x {mask.shape[0]} pixels, which is not the shape of its image "
            f"({image.width} x {image.height})."
        )
    return mask


def has_marks(names: pd.Series, root: Path, levels: tuple[int, int], cache_dir: Path) -> list[bool]:
    """Whether each mask marks anything. The answers are cached, since full-size masks are slow to read."""
    digests = file_digests(root, [name for name in names if name], cache_dir)
    store = Store(cache_dir / "marked" / text_digest(str(levels)), (1,), "bool")

    def note(name: str) -> None:
        store.write(digests[name], np.array([marks(root / name, levels).any()]))

    list(on_all_cores(note, [(name,) for name in digests if not store.has(digests[name])], "Reading masks"))
    return [bool(name and store.read(digests[name])[0]) for name in names]


def paired(images: dict[str, str], masks: dict[str, str]) -> pd.DataFrame:
    """Rows for a dataset in which every image has a mask of the same name."""
    rows = pd.DataFrame({"id": sorted(images | masks)})
    absent = [name if name not in images else "" if name in masks else f"the mask of {name}" for name in rows.id]
    return rows.assign(image=rows.id.map(images), mask=rows.id.map(masks), absent=absent)


class PreparedMasks:
    def __init__(self, samples: Samples, images: PreparedImages) -> None:
        assert samples.mask_levels is not None
        self.samples, self.images, self.levels = samples, images, samples.mask_levels
        self.keys = [
            text_digest(f"{key}:{digest}:{self.levels}")
            for key, digest in zip(images.keys, samples.table.mask_digest, strict=True)
        ]
        size = images.recipe.transforms.size
        self.store = Store(images.cache_dir / "masks" / images.store.folder.name, (size, size), "uint8")

    def __getitem__(self, row: int) -> np.ndarray:
        return (self.store.read(self.keys[row]) & _LESION).view(bool)

    def disc(self, row: int) -> np.ndarray | None:
        return self.store.read(self.keys[row]) >= _DISC if self.samples.table.disc_mask[row] else None

    def fill(self, rows: np.ndarray) -> None:
        todo = [(row,) for row in rows if not self.store.has(self.keys[row])]
        reserve({self.store: len(todo)})
        refuse_unusable(on_all_cores(self._prepare, todo, "Preparing masks"), len(rows), "masks")

    def _prepare(self, row: int) -> str | None:
        source, table = self.samples.sources[row], self.samples.table
        image, window = ImageFile(source.files[0]), self.images.recipe.view(source).window
        cached = np.zeros(self.store.shape, np.uint8)
        for bit, name, levels in ((_LESION, table["mask"][row], self.levels), (_DISC, table.disc_mask[row], ANY_MARK)):
            if not name:
                continue
            try:
                mask = marks_on(image, self.samples.root / name, levels)
            except InputError as error:
                return str(error)
            cached[window.cut_mask(mask, len(cached))] |= bit
        self.store.write(self.keys[row], cached)
        return None
