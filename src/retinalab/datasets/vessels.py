"""Sets with masks of the vessels, and of arteries and veins: DRIVE, HRF, CHASE_DB1 and LES-AV."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from retinalab.data.folders import FileTree
from retinalab.data.label_parsing import EYE_NAMES
from retinalab.data.masks import ValueRange, paired
from retinalab.data.sample_table import MaskRule
from retinalab.datasets.base import RetinaData
from retinalab.datasets.naming import by_group
from retinalab.errors import InputError
from retinalab.imaging.reading import mask_pixels

_PART = r"(?i)(?:^|/)(train|test)(?:ing)?/[^/]+/[^/]+$"


@dataclass(frozen=True)
class ArteriesOrVeins:
    """Marks one kind of vessel in a mask of both. Vessels of uncertain kind belong to neither.

    In colour, arteries are red, veins blue, their crossings green and uncertain vessels white. In grey, arteries are
    1, veins 2 and the rest 3.
    """

    arteries: bool

    def marks(self, path: Path) -> np.ndarray:
        """Return the marked pixels of a mask file, (height, width) bool."""
        mask = mask_pixels(path)
        if mask.palette is None and mask.values.ndim == 2:
            return mask.values == (1 if self.arteries else 2)
        colours = mask.values if mask.palette is None else mask.palette[mask.values]
        red, green, blue = np.moveaxis(colours > 127, -1, 0)
        return (red | green) & ~blue if self.arteries else (blue | green) & ~red


class VesselSet(RetinaData):
    """A set of photographs with vessel masks. Folders named `training` and `test` give its split.

    Attributes:
        images: A regular expression for the photographs, whose first group is the name that they share with masks.
        binary_masks: The same for masks of all vessels. Without them, the other masks give the vessels too.
        artery_vein_masks: The same for masks that tell arteries from veins.
    """

    images: ClassVar[str]
    binary_masks: ClassVar[str]
    artery_vein_masks: ClassVar[str] = ""
    mask_tasks: tuple[str, ...] = ("vessels", "artery_vein")

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> MaskRule:
        return ValueRange() if structure == "vessels" else ArteriesOrVeins(arteries=structure == "artery")

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        binary = by_group(files, self.binary_masks)
        of_both = by_group(files, self.artery_vein_masks) if self.artery_vein_masks else {}
        if not (binary or of_both) or not (images := self.find_images(files, [*binary.values(), *of_both.values()])):
            raise self.not_found()
        if not (masks := (self.task == "vessels" and binary) or of_both):
            raise InputError(
                f"The copy of {self.title} in {files.root} does not tell arteries from veins. Add the masks that do, "
                "or use data.task=vessels."
            )
        rows = paired(images, masks)
        rows["split"] = rows.image.fillna(rows["mask"]).str.extract(_PART)[0].str.lower()
        if (tested := rows.split == "test").any() and rows["mask"][tested].isna().all():
            self.notes.append(f"The {tested.sum()} test images of {self.title} are left out, as they have no masks.")
            return rows[~tested].drop(columns="split")
        return rows

    def find_images(self, files: FileTree, masks: list[str]) -> dict[str, str]:
        """Return the photographs by name, given the paths of the masks."""
        return by_group(files, self.images)


class Drive(VesselSet):
    """DRIVE (Staal et al. 2004) with its first observer's masks, and RITE's arteries and veins (Hu et al. 2013)."""

    title = "DRIVE"
    expected = "training/images/21_training.tif with 1st_manual/, and the like"
    download = "Download it from https://drive.grand-challenge.org and unpack it."
    images = r"images/(\d\d)_(?:training|test)\.tiff?"
    binary_masks = r"1st_manual/(\d\d)_manual1\.(?:gif|png|tiff?)"
    artery_vein_masks = r"(?:1st_manual|av)/(\d\d)_(?:training|test)\.png"


class Hrf(VesselSet):
    """HRF (Budai et al. 2013): healthy, glaucomatous and diabetic eyes. Hemelings et al. (2019) added the arteries."""

    title = "HRF"
    expected = "images/01_h.jpg with manual1/01_h.tif, and the like"
    download = "Download it from https://www5.cs.fau.de/research/data/fundus-images/ and unpack it."
    images = r"(\d\d_(?:h|g|dr))\.jpg"
    binary_masks = r"(\d\d_(?:h|g|dr))\.tiff?"
    artery_vein_masks = r"(\d\d_(?:h|g|dr))_AVmanual\.png"

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = super().read_masks(files)
        return rows.assign(diagnosis=rows.id.str[3:].map({"h": "healthy", "g": "glaucoma", "dr": "retinopathy"}))


class Chase(VesselSet):
    """CHASE_DB1 (Fraz et al. 2012): both eyes of 14 children, with its first observer's masks."""

    title = "CHASE_DB1"
    expected = "Image_01L.jpg with Image_01L_1stHO.png, and the like"
    download = "Download it from Kingston University's research data repository and unpack it."
    images = r"Image_(\d\d[LR])\.jpg"
    binary_masks = r"Image_(\d\d[LR])_1stHO\.png"
    mask_tasks = ("vessels",)

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = super().read_masks(files)
        return rows.assign(id=rows.id.str.upper(), patient=rows.id.str[:2], eye=rows.id.str[2].map(EYE_NAMES))


class Les(VesselSet):
    """LES-AV (Orlando et al. 2018): 22 photographs centred on the disc."""

    title = "LES-AV"
    expected = "images/12.png with arteries-and-veins/12.png, and the like"
    download = "Download it from figshare (Orlando et al. 2018) and unpack it."
    images = r"images/(\d+)\.png"
    binary_masks = r"vessel-segmentations/(\d+)\.png"
    artery_vein_masks = r"(?:1st_manual|arteries-and-veins)/(\d+)\.png"

    def find_images(self, files: FileTree, masks: list[str]) -> dict[str, str]:
        # Any dataset may have such names, so stay beside the masks.
        tops = {re.escape("".join(f"{folder}/" for folder in path.split("/")[:-2])) for path in masks}
        return by_group(files, f"^(?:{'|'.join(sorted(tops))}){self.images}")
