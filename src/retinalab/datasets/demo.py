"""Generated cohorts, for trying things without patients' data."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from retinalab.data.folders import FileTree
from retinalab.data.masks import LESIONS
from retinalab.datasets.base import RetinaData
from retinalab.datasets.synthetic.cohort import Cohort, FundusCohort, OctCohort
from retinalab.files import default_cache_dir
from retinalab.imaging.recipe import Geometry
from retinalab.settings import checked
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_scheme import GLAUCOMA, RETINOPATHY, presence
from retinalab.targets.multilabel import MultiLabel

Size = Annotated[int, Field(ge=96, le=4096)]
_TRUTH = ["seed", "level", "glaucoma", "drusen", "subtle"]  # what the images were drawn from
_DISEASES = MultiLabel.named("retinopathy", "glaucoma", "amd")


class Generated(RetinaData):
    """A cohort of synthetic images, which are written below `root` on first use."""

    generated = True
    cohort: Cohort

    def __init__(self, *, root: Path | None = None, **common: Any) -> None:
        super().__init__(root=root or default_cache_dir() / "generated", **common)

    def files(self) -> FileTree:
        return FileTree(self.cohort.write(self.root))

    def read(self, files: FileTree) -> pd.DataFrame:
        rows = self.cohort.rows()
        return rows.drop(columns=_TRUTH, errors="ignore").assign(label=self.labels(rows))

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = self.cohort.rows().drop(columns=_TRUTH, errors="ignore")
        return rows.assign(**{f"mask_{name}": "masks/" + rows.id + f"_{name}.png" for name in self.structures})

    def labels(self, rows: pd.DataFrame) -> pd.Series | list[str]:
        """Return the chosen task's label for each of the cohort's rows."""
        return rows.level.map(self.tasks[self.task].class_of_level)


class Demo(Generated):
    """Synthetic fundus photographs of `size` pixels, two for each of `patients`, with made-up records.

    In the tasks that label a patient, some patients have only one eye.
    """

    title = "Generated images"
    tasks: ClassVar = (
        {"referable": RETINOPATHY["referable"]}
        | RETINOPATHY
        | {"glaucoma": GLAUCOMA, "worse_eye": RETINOPATHY["referable"]}
    )
    targets: ClassVar = {"diseases": _DISEASES, "age": Continuous.named("age")}
    patient_tasks = ("worse_eye", "diseases")
    label_columns: ClassVar = {"age": ["age"]}
    mask_tasks = (*LESIONS, "lesions", "disc_cup", "vessels", "artery_vein")

    @checked
    def __init__(
        self, *, patients: PositiveInt = 80, size: Size = 512, seed: NonNegativeInt = 0, **common: Any
    ) -> None:
        super().__init__(**common)
        self.cohort = FundusCohort(patients, size, seed)
        self.id_namespace += f" {seed}"

    def files(self) -> FileTree:
        files = super().files()
        if self.task in self.patient_tasks:
            lost = set(self.cohort.rows().pipe(lambda rows: rows.image[_is_lost(rows)]))
            files.paths = [path for path in files.paths if path not in lost]
        return files

    def read(self, files: FileTree) -> pd.DataFrame:
        rows = super().read(files)
        return rows[~_is_lost(rows)] if self.task in self.patient_tasks else rows

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = super().read_masks(files)
        return rows.assign(disc_mask="masks/" + rows.id + "_disc.png") if self.task in LESIONS else rows

    def labels(self, rows: pd.DataFrame) -> pd.Series | list[str]:
        worst = rows.level.mask(_is_lost(rows), 0).groupby(rows.patient).transform("max")
        if self.task == "age":
            return self.targets["age"].decode(rows.age.to_numpy(float))
        if self.task == "diseases":
            found = np.column_stack([worst >= 2, rows.glaucoma, rows.drusen]).astype(float)
            found[_number(rows)[:, None] % 11 == [5, 8, 9]] = np.nan  # each disease is unknown in some patients
            return _DISEASES.decode(found)
        level = {"glaucoma": rows.glaucoma, "worse_eye": worst}.get(self.task, rows.level)
        return super().labels(rows.assign(level=level))


class DemoOct(Generated):
    """Synthetic OCT B-scans, `size` pixels high, through the fovea of both eyes of `patients`."""

    title = "Generated OCT scans"
    tasks: ClassVar = {"edema": presence("edema")}
    mask_tasks = ("fluid",)
    geometry = Geometry(modality="oct")

    @checked
    def __init__(
        self, *, patients: PositiveInt = 60, size: Size = 320, seed: NonNegativeInt = 0, **common: Any
    ) -> None:
        super().__init__(**common)
        self.cohort = OctCohort(patients, size, seed)
        self.id_namespace += f" {seed}"


def _number(rows: pd.DataFrame) -> np.ndarray:
    return rows.patient.str[1:].to_numpy(int)


def _is_lost(rows: pd.DataFrame) -> np.ndarray:
    """Return which eyes were not photographed, in the tasks that label a patient."""
    return _number(rows) % 7 == np.where(rows.eye == "left", 1, 4)
