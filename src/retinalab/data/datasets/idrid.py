"""IDRiD's disease grading part (Porwal et al. 2018)."""

import re
from typing import ClassVar

import pandas as pd

from retinalab.data.cells import graded
from retinalab.data.folders import IMAGE, FileTree, name_key
from retinalab.data.module import RetinaData
from retinalab.data.scales import EDEMA, RETINOPATHY
from retinalab.data.tables import numbers, read_table
from retinalab.imaging.reading import ImageFile

_PARTS = {"train": "Training", "test": "Testing"}
_FULL_WIDTH = 4288  # the size that the published disc centres refer to


class Idrid(RetinaData):
    title = "IDRiD"
    expected = "'2. Groundtruths/a. IDRiD_Disease Grading_Training Labels.csv'"
    origin = "Download 'B. Disease Grading' from https://idrid.grand-challenge.org and unpack it."
    tasks: ClassVar = RETINOPATHY | {"edema": EDEMA}

    def read(self, files: FileTree) -> pd.DataFrame:
        parts = [
            self._grades(files, role, labels)
            for role, part in _PARTS.items()
            if (labels := files.one(rf"[^/]+/[^/]*IDRiD_Disease.Grading_{part}.Labels\.csv"))
        ]
        if not parts:
            raise self.not_found()
        return pd.concat(parts)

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
