"""Glaucoma sets: whole photographs (ORIGA, G1020) and optic disc crops (ACRIMA, RIM-ONE DL)."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, Literal

import cv2
import numpy as np
import pandas as pd

from retinalab.data.folders import IMAGE, FileTree, below, name_key
from retinalab.data.label_parsing import eyes, graded, translate
from retinalab.data.masks import ValueRange
from retinalab.data.patients import patient_ids
from retinalab.data.tables import read_table
from retinalab.datasets.base import RetinaData
from retinalab.datasets.naming import absent_files
from retinalab.datasets.outlines import Outlined, read_outlines
from retinalab.errors import InputError
from retinalab.imaging.reading import ImageFile, read_mask
from retinalab.imaging.recipe import Geometry
from retinalab.settings import checked
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_scheme import GLAUCOMA

_UNKNOWN = (np.nan, np.nan)
_KAGGLE_COPY = "A third party has a copy at https://www.kaggle.com/datasets/arnavjain1/glaucoma-datasets."


class Origa(RetinaData):
    """The ORIGA glaucoma dataset (Zhang et al. 2010), with its cup-to-disc ratios and official split."""

    title = "ORIGA"
    expected = "glaucoma.csv or OrigaList.csv"
    download = f"Request ORIGA-light from the Singapore Eye Research Institute. {_KAGGLE_COPY}"
    tasks: ClassVar = {"glaucoma": GLAUCOMA}
    targets: ClassVar = {"cup_ratio": Continuous.named("cup_ratio")}
    label_columns: ClassVar = {"cup_ratio": ["cup_ratio"]}
    mask_tasks = ("disc_cup",)

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> ValueRange:
        return ValueRange(2 if structure == "cup" else 1)  # the rim is 1

    def read(self, files: FileTree) -> pd.DataFrame:
        rows = self._rows(files)

        def centre(mask: object, image: object) -> tuple[float, float]:
            if isinstance(mask, str) and isinstance(image, str):
                return _mask_centre(files.root / mask, files.root / image)
            return _UNKNOWN

        with ThreadPoolExecutor() as pool:
            disc_x, disc_y = zip(*pool.map(centre, rows.pop("mask"), rows.image), strict=True)
        if self.task == "cup_ratio":
            rows["glaucoma"], rows["label"] = rows.label, self.targets[self.task].decode(rows.cup_ratio.to_numpy())
        return rows.assign(disc_x=disc_x, disc_y=disc_y)

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = self._rows(files).rename(columns={"label": "glaucoma"})
        if rows["mask"].isna().all():
            raise InputError(f"The copy of ORIGA in {files.root} has no folder Masks. {_KAGGLE_COPY}")
        return rows.assign(absent=absent_files(rows, "mask"))

    def _rows(self, files: FileTree) -> pd.DataFrame:
        if not (labels := files.one(r"OrigaList\.csv") or files.one(r"glaucoma\.csv")):
            raise self.not_found()
        path = files.root / labels
        table = read_table(
            path,
            {"image": ["Filename"], "label": ["Glaucoma"]},
            {"eye": ["Eye"], "set": ["Set"], "cup_ratio": ["ExpCDR"]},
        )
        images = files.by_name(f"{below(labels)}Images/[^/]+{IMAGE}") or files.by_name(
            f"Glaucoma_(Negative|Positive)/[^/]+{IMAGE}"
        )
        names = table.image.map(name_key)
        return pd.DataFrame(
            {
                "id": names,
                "image": names.map(images),
                "mask": names.map(files.by_name(f"{below(labels)}Masks/[^/]+{IMAGE}")),
                "label": graded(table.label, GLAUCOMA, path),
                "eye": eyes(table.eye, path),
                "cup_ratio": pd.to_numeric(table.cup_ratio, errors="coerce"),
                # The Train and Validation folders are a third party's split; this column is the official one.
                "split": translate(table["set"], {"A": "train", "B": "test"}, path),
            }
        )


class G1020(RetinaData):
    """The G1020 glaucoma dataset (Bajwa et al. 2020), with outlines of the disc and cup."""

    title = "G1020"
    expected = "G1020.csv"
    download = f"Request it from DFKI (Bajwa et al. 2020). {_KAGGLE_COPY}"
    tasks: ClassVar = {"glaucoma": GLAUCOMA}
    mask_tasks = ("disc_cup",)

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> Outlined:
        return Outlined(structure)

    def read(self, files: FileTree) -> pd.DataFrame:
        rows = self._rows(files)
        centres = [_outline_centre(files.root / name) if name else _UNKNOWN for name in rows.pop("mask")]
        disc_x, disc_y = zip(*centres, strict=True)
        return rows.assign(disc_x=disc_x, disc_y=disc_y)

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        """List the images. One that lacks a single outline of the disc and of the cup has no mask."""
        rows = self._rows(files).rename(columns={"label": "glaucoma"})
        outlines = (read_outlines(files.root / name) if name else {} for name in rows["mask"])
        whole = [len(each.get("disc", [])) == len(each.get("cup", [])) == 1 for each in outlines]
        masks = rows["mask"].where(rows.image.notna() & np.array(whole), "")
        return rows.assign(mask=masks, absent=absent_files(rows))

    def _rows(self, files: FileTree) -> pd.DataFrame:
        if not (labels := files.one(r"G1020\.csv")):
            raise self.not_found()
        path = files.root / labels
        optional = {"patient": ["patientID"], "eye": ["Left/Right"]}
        table = read_table(path, {"image": ["imageID"], "label": ["binaryLabels"]}, optional)
        # Other folders hold cropped and altered copies under the same names.
        folder = f"{below(labels)}(Images/)?"
        images, outlines = files.by_name(f"{folder}[^/]+{IMAGE}"), files.by_name(rf"{folder}[^/]+\.json")
        names = table.image.map(name_key)
        return pd.DataFrame(
            {
                "id": names,
                "image": names.map(images),
                "label": graded(table.label, GLAUCOMA, path),
                "patient": patient_ids(table.patient, path),
                "eye": eyes(table.eye, path),
                "mask": [outlines.get(f"{name}.json", "") for name in names],
            }
        )


class Acrima(RetinaData):
    """The ACRIMA dataset of optic disc crops (Diaz-Pinto et al. 2019), whose file names give the labels."""

    title = "ACRIMA"
    expected = "Im001_ACRIMA.jpg and the like"
    download = "Download it from https://figshare.com/s/c2d31f850af14c5b5232 and unpack it."
    tasks: ClassVar = {"glaucoma": GLAUCOMA}
    geometry = Geometry(disc_crops=True)

    def read(self, files: FileTree) -> pd.DataFrame:
        if not (images := files.by_name(rf"Im\d+(_g)?_ACRIMA{IMAGE}")):
            raise self.not_found()
        labels = [GLAUCOMA.classes["_g_" in name] for name in images]
        return pd.DataFrame({"id": list(images), "image": list(images.values()), "label": labels})


class RimOne(RetinaData):
    """The RIM-ONE DL dataset of optic disc crops (Fumero et al. 2020). `partition` selects an official split."""

    title = "RIM-ONE DL"
    expected = "partitioned_by_hospital/ or partitioned_randomly/"
    download = "Download it by the link at https://github.com/miag-ull/rim-one-dl."
    tasks: ClassVar = {"glaucoma": GLAUCOMA}
    geometry = Geometry(disc_crops=True)

    @checked
    def __init__(self, *, partition: Literal["by_hospital", "randomly"] | None = None, **common: Any) -> None:
        super().__init__(**common)
        self.partitions = [partition] if partition else ["by_hospital", "randomly"]

    def read(self, files: FileTree) -> pd.DataFrame:
        for partition in self.partitions:  # both trees hold the same images
            pattern = f"partitioned_{partition}/(train|test)(?:ing)?_set/(normal|glaucoma)/[^/]+{IMAGE}"
            if found := files.matches(pattern):
                rows = [(name_key(m.string), m.string, m[1].lower(), m[2].lower()) for m in found]
                return pd.DataFrame(rows, columns=["id", "image", "split", "label"])
        raise self.not_found()


def _mask_centre(mask_path: Path, image_path: Path) -> tuple[float, float]:
    mask, image = read_mask(mask_path), ImageFile(image_path)
    x, y, width, height = cv2.boundingRect((mask > 0).view(np.uint8))
    if not width:
        return _UNKNOWN
    return (x + width / 2) * image.width / mask.shape[1], (y + height / 2) * image.height / mask.shape[0]


def _outline_centre(path: Path) -> tuple[float, float]:
    """Return the disc centre in a LabelMe file. Without exactly one disc outline, its bounding box is used."""
    outlines = read_outlines(path)
    for label in ("disc", "discLoc"):
        if len(found := outlines.get(label, [])) == 1:
            x, y = (found[0].min(axis=0) + found[0].max(axis=0)) / 2
            return x, y
    return _UNKNOWN
