"""DIARETDB1 and DIARETDB0 (Kauppi et al. 2006, 2007)."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, Literal

import pandas as pd

from retinalab.data.folders import IMAGE, FileTree, name_key
from retinalab.data.masks import ValueRange, paired
from retinalab.data.tables import read_text
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.imaging.reading import read_mask
from retinalab.settings import checked
from retinalab.targets.label_scheme import presence

# Maps hold four experts' mean confidence on a scale that ends at 252; the official level is 0.75 of that.
CONFIDENT = 189
_LESIONS = {
    "exudates": "hardexudates",
    "soft_exudates": "softexudates",
    "haemorrhages": "hemorrhages",
    "red_dots": "redsmalldots",
}
_DOWNLOAD = "Download diaretdb{0}_v_1_1.zip from https://www.it.lut.fi/project/imageret/diaretdb{0}/ and unpack it."
_IMAGES = {1: f"ddb1_fundusimages/[^/]+{IMAGE}", 0: f"diaretdb0_fundus_images/[^/]+{IMAGE}"}


class Diaretdb(RetinaData):
    """The DIARETDB1 or DIARETDB0 lesion dataset. `version` selects one; by default, DIARETDB1 is preferred."""

    title = "DIARETDB1"
    expected = "ddb1_fundusimages/ or diaretdb0_fundus_images/"
    download = _DOWNLOAD.format(1)
    tasks: ClassVar = {"any": presence("lesions")} | {lesion: presence(lesion) for lesion in _LESIONS}
    mask_tasks = tuple(_LESIONS)

    @checked
    def __init__(self, *, version: Literal[0, 1] | None = None, **common: Any) -> None:
        super().__init__(**common)
        self.version = version
        number = 1 if version is None else version
        self.title, self.download = f"DIARETDB{number}", _DOWNLOAD.format(number)

    def read(self, files: FileTree) -> pd.DataFrame:
        version = next((v for v in _IMAGES if self.version in (None, v) and files.find(_IMAGES[v])), None)
        if version is None:
            if self.version != 0 and files.find(rf"diaretdb1_image\d+{IMAGE}"):
                raise InputError(
                    f"{self.root} holds DIARETDB1 v2.1, which has no confidence maps. "
                    f"Version 1.1 has the same images and is the one to use. {self.download}"
                )
            raise self.not_found()
        self.title = f"DIARETDB{version}"
        images = files.by_name(_IMAGES[version])
        positive = self._from_maps(files, images) if version else self._from_lists(files, images)
        rows = pd.DataFrame({"id": list(positive)})
        return rows.assign(
            image=rows.id.map(images),
            label=[self.tasks[self.task].classes[found] for found in positive.values()],
            split=rows.id.map(_official_split(files) if version else {}),
        )

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> ValueRange:
        return ValueRange(CONFIDENT, 255)

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        if self.version == 0:
            raise InputError("This model needs masks, which DIARETDB0 does not have. Use DIARETDB1.")
        if not (images := files.by_name(_IMAGES[1])):
            raise self.not_found()
        rows = paired(images, _maps(files, _LESIONS[self.task]))
        return rows.assign(split=rows.id.map(_official_split(files)))

    def _from_maps(self, files: FileTree, images: dict[str, str]) -> dict[str, bool]:
        folders = _LESIONS.values() if self.task == "any" else [_LESIONS[self.task]]
        maps = {folder: _maps(files, folder) for folder in folders}
        names = sorted(set(images).union(*maps.values()))
        for folder, paths in maps.items():
            _need_truth(names, paths, f"{self.root} has no map in ddb1_groundtruth/{folder}")

        def is_positive(name: str) -> bool:
            return any(read_mask(files.root / paths[name]).max() >= CONFIDENT for paths in maps.values())

        with ThreadPoolExecutor() as pool:
            return dict(zip(names, pool.map(is_positive, names), strict=True))

    def _from_lists(self, files: FileTree, images: dict[str, str]) -> dict[str, bool]:
        wanted = {*_LESIONS.values(), "neovascularisation"} if self.task == "any" else {_LESIONS[self.task]}
        lists = {
            posixpath.splitext(name)[0]: path
            for name, path in files.by_name(r"diaretdb0_groundtruths/[^/]+\.dot").items()
        }
        _need_truth(sorted(images), lists, f"{self.root} has no .dot file in diaretdb0_groundtruths")
        return {name: bool(wanted & set(read_text(files.root / path).lower().split())) for name, path in lists.items()}


def _maps(files: FileTree, folder: str) -> dict[str, str]:
    return files.by_name(f"ddb1_groundtruth/{folder}/[^/]+{IMAGE}")


def _need_truth(names: list[str], truth: dict[str, str], problem: str) -> None:
    if absent := [name for name in names if name not in truth]:
        raise InputError(f"{problem} for {len(absent)} images, such as {absent[0]}. Unpack the download again.")


def _official_split(files: FileTree) -> dict[str, str]:
    return {
        name_key(name): role
        for role in ("train", "test")
        if (path := files.one(rf"{role}datasets/{role}set\.txt"))
        for name in re.findall(r"\S+", read_text(files.root / path))
    }
