"""Drishti-GS: masks of the disc and cup, and glaucoma labels (Sivaswamy et al. 2014)."""

from pathlib import Path
from typing import ClassVar

import pandas as pd

from retinalab.data.folders import IMAGE, FileTree
from retinalab.data.label_parsing import translate
from retinalab.data.masks import ValueRange
from retinalab.data.patients import patient_ids
from retinalab.data.tables import read_table
from retinalab.datasets.base import RetinaData
from retinalab.datasets.naming import absent_files, by_group
from retinalab.errors import InputError
from retinalab.targets.label_scheme import GLAUCOMA

_WORDS = {"normal": "normal", "glaucomatous": "glaucoma", "glaucoma": "glaucoma"}
_THREE_OF_FOUR = ValueRange(160)  # a soft map holds the fraction of four experts, of 255


class Drishti(RetinaData):
    """The Drishti-GS dataset. Its table of diagnoses, where there is one, also gives the patients."""

    title = "Drishti-GS"
    expected = "Training/Images/drishtiGS_002.png and the like"
    download = "Request it from the CVIT of IIIT Hyderabad (Sivaswamy et al. 2014)."
    tasks: ClassVar = {"glaucoma": GLAUCOMA}
    mask_tasks = ("disc_cup",)

    def mask_rule(self, structure: str, names: pd.Series, cache_dir: Path) -> ValueRange:
        return _THREE_OF_FOUR

    def read(self, files: FileTree) -> pd.DataFrame:
        rows = self._rows(files).rename(columns={"diagnosis": "label"})
        if rows.label.isna().all():
            raise InputError(f"Drishti-GS1_diagnosis.xlsx, which has the labels, is not in {files.root}. Add it.")
        return rows

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = self._rows(files)
        for structure, code in (("disc", "OD"), ("cup", "cup")):
            maps = by_group(files, rf"drishtiGS_(\d+)_{code}segSoftmap{IMAGE}")
            rows[f"mask_{structure}"] = rows.id.str.removeprefix("drishtiGS_").map(maps)
        return rows.assign(absent=absent_files(rows, "mask_disc", "mask_cup"))

    def _rows(self, files: FileTree) -> pd.DataFrame:
        images = pd.Series(by_group(files, rf"Images/(?:[^/]+/)?drishtiGS_(\d+){IMAGE}"), dtype=str)
        if images.empty:
            raise self.not_found()
        folders = images.str.lower().str.extract(r"(?:(train|test)(?:ing)?/)?images/(?:(normal|glaucoma)/)?[^/]+$")
        rows = pd.DataFrame({"image": images, "split": folders[0], "diagnosis": folders[1]})
        if sheet := files.one(r"Drishti-GS1_diagnosis\.xlsx") or files.one(r"Drishti-GS1_diagnosis\.csv"):
            path = files.root / sheet
            table = read_table(path, {"image": ["Drishti-GS File"], "label": ["Total"]}, {"patient": ["Patient ID"]})
            numbers = table.image.str.extract(r"(?i)drishtiGS_(\d+)")[0].dropna()  # the header has a second row
            table = table.loc[numbers.index]
            known = {"diagnosis": translate(table.label, _WORDS, path), "patient": patient_ids(table.patient, path)}
            rows = rows.drop(columns="diagnosis").join(pd.DataFrame(known).set_axis(numbers), how="outer")
        return rows.assign(id="drishtiGS_" + rows.index).reset_index(drop=True)
