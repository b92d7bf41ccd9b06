"""REFUGE's glaucoma labels and its masks of the disc and cup (Orlando et al. 2020)."""

from pathlib import Path
from typing import ClassVar

import pandas as pd

from retinalab.data.folders import FileTree, name_key
from retinalab.data.label_parsing import graded, translate
from retinalab.data.masks import ValueRange
from retinalab.data.tables import read_table
from retinalab.datasets.base import RetinaData
from retinalab.datasets.naming import absent_files, by_group
from retinalab.targets.label_scheme import GLAUCOMA

# Folders of altered pictures reuse the photographs' names. A reduced copy that is in circulation adds _0.
_NAME = r"^(?!.*(?:illustration|cropped|square)[^/]*/)(?:.*/)?([gnVT]\d{4})(?:_0)?"
_PART_OF_LETTER = {"g": "train", "n": "train", "v": "val", "t": "test"}
# The cup is 0, the rim 128 and the background 255. Cutting halfway also suits masks that were resized.
_RULES = {"disc": ValueRange(0, 191), "cup": ValueRange(0, 63)}
_SHEETS = r"(Fovea_locations|Glaucoma_label_and_Fovea_location)\.(xlsx|csv)"
_WORDS = {"normal": "normal", "glaukoma": "glaucoma", "glaucoma": "glaucoma"}


class Refuge(RetinaData):
    """The REFUGE challenge's three parts of 400 photographs, or whichever of them are there.

    Without the training part, the validation part trains and the test part tests.
    """

    title = "REFUGE"
    expected = "g0001.jpg, V0001.jpg, T0001.jpg and the like"
    download = "Download it from https://refuge.grand-challenge.org and unpack it."
    tasks: ClassVar = {"glaucoma": GLAUCOMA}
    mask_tasks = ("disc_cup",)

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> ValueRange:
        return _RULES[structure]

    def read(self, files: FileTree) -> pd.DataFrame:
        images, labels = self._images(files), _labels(files)
        # The training part's names are its labels: g for glaucoma and n for none.
        labels |= {name: GLAUCOMA.classes[name[0] == "g"] for name in images if name[0] in "gn"}
        rows = self._rows(images, labels)
        return rows.assign(label=rows.id.str.lower().map(labels).fillna(""))

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        masks = by_group(files, rf"{_NAME}\.bmp")
        rows = self._rows(self._images(files), masks)
        rows["mask"] = rows.id.str.lower().map(masks)
        return rows.assign(absent=absent_files(rows, "mask"))

    def _images(self, files: FileTree) -> dict[str, str]:
        if not (images := by_group(files, rf"{_NAME}\.jpe?g")):
            raise self.not_found()
        return images

    def _rows(self, images: dict[str, str], annotated: dict[str, str]) -> pd.DataFrame:
        """List the images, and the annotated names of the parts that are there, so that a lost image is noticed."""
        parts = {_PART_OF_LETTER[name[0]] for name in images}
        names = pd.Series(sorted(name for name in images | annotated if _PART_OF_LETTER.get(name[:1]) in parts))
        split = names.str[0].map(_PART_OF_LETTER)
        if parts == {"val", "test"}:
            split = split.replace("val", "train")
            self.notes.append(
                "REFUGE's training part is absent, so its validation part trains and its test part tests. Both come "
                "from one camera, which makes this easier than the challenge."
            )
        ids = names.str.replace("v", "V").str.replace("t", "T")
        return pd.DataFrame({"id": ids, "image": names.map(images), "split": split})


def _labels(files: FileTree) -> dict[str, str]:
    """Return the labels by name, from the publisher's sheets or else from the reduced copy's one table."""
    labels: dict[str, str] = {}
    for sheet in files.find(_SHEETS):
        columns = {"image": ["ImgName"], "label": ["Glaucoma Label", "Label(Glaucoma=1)"]}
        table = read_table(files.root / sheet, columns)
        labels |= zip(table.image.map(name_key), graded(table.label, GLAUCOMA, files.root / sheet), strict=True)
    if not labels and (copy := files.one(r"labels\.csv")):
        table = read_table(files.root / copy, {"image": ["nama file"], "label": ["label"]})
        labels |= zip(table.image.map(name_key), translate(table.label, _WORDS, files.root / copy), strict=True)
    return labels
