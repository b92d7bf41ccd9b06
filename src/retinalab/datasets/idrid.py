"""IDRiD's grades and lesion masks (Porwal et al. 2018)."""

import re
from typing import ClassVar

import numpy as np
import pandas as pd

from retinalab.data.folders import IMAGE, FileTree, name_key
from retinalab.data.label_parsing import graded
from retinalab.data.masks import LESIONS, MASK_CODES
from retinalab.data.plan import Fold
from retinalab.data.prepared import PreparedData, prepare
from retinalab.data.table_steps import balanced_rows
from retinalab.data.tables import numbers, read_table
from retinalab.datasets.base import RetinaData
from retinalab.datasets.naming import absent_files, by_group
from retinalab.imaging.reading import ImageFile
from retinalab.targets.label_scheme import EDEMA, RETINOPATHY

_PARTS = {"train": "Training", "test": "Testing"}
_CODES = MASK_CODES | {"disc": "OD"}
_OPTIONAL = ("haemorrhages", "soft_exudates")  # for these, no file means no such lesion
_FULL_WIDTH = 4288  # the size that the published disc centres refer to


class Idrid(RetinaData):
    """The IDRiD dataset, with retinopathy and oedema grades, lesion masks and an official split."""

    title = "IDRiD"
    expected = "grades in 'B. Disease Grading' or, for a segmenter, masks in 'A. Segmentation'"
    download = "Download that part from https://idrid.grand-challenge.org and unpack it."
    tasks: ClassVar = RETINOPATHY | {"edema": EDEMA}
    mask_tasks = (*LESIONS, "lesions", "disc")

    def read(self, files: FileTree) -> pd.DataFrame:
        parts = [
            self._grades(files, role, labels) for role, part in _PARTS.items() if (labels := _label_file(files, part))
        ]
        if not parts:
            raise self.not_found()
        return pd.concat(parts)

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        found = files.matches(rf"[^/]*(Train|Test)ing.Set/IDRiD_(\d\d){IMAGE}")
        rows = pd.DataFrame(
            [(f"IDRiD_{m[2]}", m.string, m[1].lower()) for m in found], columns=["id", "image", "split"]
        )
        columns = {f"mask_{name}": _CODES[name] for name in self.structures}
        for column, code in (columns | {"disc_mask": _CODES["disc"]}).items():
            rows[column] = rows.id.str.lower().map(by_group(files, rf"(IDRiD_\d\d)_{code}{IMAGE}"))
        if rows[list(columns)].isna().all().any():
            raise self.not_found()
        required = [f"mask_{name}" for name in self.structures if name not in _OPTIONAL]
        return rows.assign(absent=absent_files(rows, *required))

    def images_for_area_threshold(self, data: PreparedData, fold: Fold, most: int) -> PreparedData:
        """Take images from the grading part, as every segmentation image has exudates. Oedema grade 0 has none."""
        if data.samples.info.task != "exudates" or not _label_file(self.files(), "Training"):
            return super().images_for_area_threshold(data, fold, most)
        recipe, cache_dir = data.images.recipe, data.images.cache_dir
        graded = Idrid(root=self.root, task="edema", skip_missing=True).sample_table(cache_dir)
        graded = prepare(graded, recipe, cache_dir, np.empty(0, int)).samples  # to group its duplicates
        table = graded.table
        tested = table.patient[(table.split == "test") | table.digest.isin(data.samples.table.digest[fold.test])]
        rows = balanced_rows(graded, np.flatnonzero(~table.patient.isin(tested)), most)
        return prepare(graded, recipe, cache_dir, rows).take(rows)

    def _grades(self, files: FileTree, role: str, labels: str) -> pd.DataFrame:
        column = "Risk of macular edema" if self.task == "edema" else "Retinopathy grade"
        table = read_table(files.root / labels, {"image": ["Image name"], "grade": [column]})
        # The localisation part has folders of the same names, so stay beside the labels.
        beside = re.escape("".join(f"{folder}/" for folder in labels.split("/")[:-2]))
        images = files.by_name(f"^{beside}[^/]*Images/[^/]*{_PARTS[role]}.Set/[^/]+{IMAGE}")
        names = table.image.map(name_key)
        rows = pd.DataFrame(
            {
                # The training and test sets reuse the same names.
                "id": f"{role}/" + names.str.replace("idrid", "IDRiD"),
                "image": names.map(images),
                "label": graded(table.grade, self.tasks[self.task], files.root / labels),
                "split": role,
            }
        )
        if centres := files.one(rf"[^/]*IDRiD_OD_Center_{_PARTS[role]}.Set_Markups\.csv"):
            columns = {"image": ["Image No"], "disc_x": ["X- Coordinate"], "disc_y": ["Y - Coordinate"]}
            discs = read_table(files.root / centres, columns)
            reduced = ImageFile(files.root / next(iter(images.values()))).width / _FULL_WIDTH if images else 1
            for axis in ("disc_x", "disc_y"):
                values = numbers(discs[axis], files.root / centres) * reduced
                rows[axis] = names.map(dict(zip(discs.image.map(name_key), values, strict=True)))
        return rows


def _label_file(files: FileTree, part: str) -> str | None:
    return files.one(rf"[^/]+/[^/]*IDRiD_Disease.Grading_{part}.Labels\.csv")
