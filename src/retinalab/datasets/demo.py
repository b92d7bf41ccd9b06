"""Generated cohorts, for trying things without patients' data."""

from typing import Annotated, Any, ClassVar

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from retinalab.data.folders import FileTree
from retinalab.data.masks import LESIONS
from retinalab.datasets.base import RetinaData
from retinalab.datasets.synthetic.cohort import Cohort, FundusCohort, WidefieldCohort
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.widefield import Widefield
from retinalab.settings import checked
from retinalab.targets.label_scheme import GLAUCOMA, INHERITED, RETINOPATHY

Size = Annotated[int, Field(ge=96, le=4096)]


class Generated(RetinaData):
    generated = True
    cohort: Cohort

    def files(self) -> FileTree:
        return FileTree(self.cohort.write(self.root))

    def read(self, files: FileTree) -> pd.DataFrame:
        rows = self.cohort.rows()
        level = rows.glaucoma if self.task == "glaucoma" else rows.level
        return rows.assign(label=level.map(self.tasks[self.task].class_of_level))


class Demo(Generated):
    title = "Generated images"
    tasks: ClassVar = {"referable": RETINOPATHY["referable"]} | RETINOPATHY | {"glaucoma": GLAUCOMA}
    mask_tasks = LESIONS

    @checked
    def __init__(self, *, patients: PositiveInt, size: Size, seed: NonNegativeInt, **common: Any) -> None:
        super().__init__(**common)
        self.cohort = FundusCohort(patients, size, seed)
        self.registry += f" {seed}"

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = self.cohort.rows()
        return rows.assign(mask="masks/" + rows.id + f"_{self.task}.png", disc_mask="masks/" + rows.id + "_disc.png")


class WidefieldDemo(Generated):
    title = "Generated ultra-widefield images"
    tasks: ClassVar = {"disease": INHERITED}

    @checked
    def __init__(
        self,
        *,
        patients: PositiveInt,
        size: Annotated[Size, Field(ge=256)],
        seed: NonNegativeInt,
        widefield: Widefield,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.cohort = WidefieldCohort(patients, size, seed)
        self.registry += f" {seed}"
        self.geometry = Geometry(widefield=widefield)
