"""Sets that have lesion masks and no grades."""

import re
from pathlib import Path

import pandas as pd

from retinalab.data.folders import IMAGE, FileTree, name_key
from retinalab.data.masks import LESIONS, ValueRange, paired
from retinalab.datasets.base import RetinaData


class EOphtha(RetinaData):
    """The e-ophtha EX dataset of exudate masks (Decencière et al. 2013), with a folder per patient."""

    title = "e-ophtha EX"
    expected = "e_optha_EX/EX/ and Annotation_EX/"
    download = "Request it at https://www.adcis.net/en/third-party/e-ophtha/."
    mask_tasks = ("exudates",)

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        # The microaneurysm set has a folder of healthy eyes too, so search only beside Annotation_EX.
        tops = {match[1] for match in files.matches(rf"^(.*/|)Annotation_EX/[^/]+/[^/]+{IMAGE}")}
        if len(tops) > 1:
            raise files.several(sorted(tops))
        rows = []
        for top in map(re.escape, tops):
            masks = {
                (m[1].upper(), m[2].casefold()): m.string
                for m in files.matches(rf"^{top}Annotation_EX/([^/]+)/([^/]+)_EX{IMAGE}")
            }
            for match in files.matches(rf"^{top}(EX|healthy)/([^/]+)/[^/]+{IMAGE}"):
                patient, name = match[2].upper(), name_key(match.string)
                mask = masks.get((patient, name), "")
                absent = f"the mask of {match.string}" if match[1].upper() == "EX" and not mask else ""
                rows.append((f"{patient}/{name}", match.string, mask, patient, absent))
        if not rows:
            raise self.not_found()
        return pd.DataFrame(rows, columns=["id", "image", "mask", "patient", "absent"])


class Tjdr(RetinaData):
    """The TJDR dataset (Mao et al. 2023), with masks of four lesion types and an official split."""

    title = "TJDR"
    expected = "train/image/TJDR_train_001.png and the like"
    download = "Download it by the link at https://github.com/NekoPii/TJDR."
    mask_tasks = (*LESIONS, "lesions")

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> ValueRange:
        index = LESIONS.index(structure) + 1  # one palette image holds all four, in this order
        return ValueRange(index, index)

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        images, masks = (files.by_name(rf"{kind}/TJDR_(train|test)_\d+{IMAGE}") for kind in ("image", "annotation"))
        if not images:
            raise self.not_found()
        rows = paired(images, masks)
        return rows.assign(split=rows.id.str.split("_").str[1])
