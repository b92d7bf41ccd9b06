"""Generated cohorts, for trying things without patients' data."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from retinalab.data.folders import FileTree
from retinalab.data.masks import LESIONS
from retinalab.datasets.base import RetinaData
from retinalab.datasets.synthetic.cohort import Cohort, FundusCohort
from retinalab.files import default_cache_dir
from retinalab.settings import checked
from retinalab.stratify import random_ranks
from retinalab.targets.label_scheme import GLAUCOMA, RETINOPATHY

Size = Annotated[int, Field(ge=96, le=4096)]
_TRUTH = ["seed", "level", "glaucoma"]  # what the images were drawn from
_SITES = ("North", "South", "West")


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
        level = rows.glaucoma if self.task == "glaucoma" else rows.level
        labels = level.map(self.tasks[self.task].class_of_level)
        return rows.drop(columns=_TRUTH, errors="ignore").assign(label=labels)


class Demo(Generated):
    """Synthetic fundus photographs of `size` pixels, two for each of `patients`, with made-up records."""

    title = "Generated images"
    tasks: ClassVar = {"referable": RETINOPATHY["referable"]} | RETINOPATHY | {"glaucoma": GLAUCOMA}
    mask_tasks = LESIONS

    @checked
    def __init__(
        self, *, patients: PositiveInt = 60, size: Size = 512, seed: NonNegativeInt = 0, **common: Any
    ) -> None:
        super().__init__(**common)
        self.cohort = FundusCohort(patients, size, seed)
        self.id_namespace += f" {seed}"

    def read(self, files: FileTree) -> pd.DataFrame:
        return super().read(files).join(self._records())

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        rows = self.cohort.rows().drop(columns=_TRUTH).join(self._records())
        return rows.assign(mask="masks/" + rows.id + f"_{self.task}.png", disc_mask="masks/" + rows.id + "_disc.png")

    def _records(self) -> pd.DataFrame:
        """Return each image's age, sex, site and date. Only the age is related to the diseases."""
        rows = self.cohort.rows()

        def draw(name: str, choices: int) -> np.ndarray:
            return (random_ranks(rows.patient, name, self.cohort.seed) % choices).astype(int)

        worst = rows.groupby("patient")[["level", "glaucoma"]].transform("max")
        days = pd.date_range("2020-01-01", "2023-12-31").strftime("%Y-%m-%d")
        columns = {
            "age": (35 + draw("age", 40) + 2 * worst.level + 5 * worst.glaucoma).astype(str),
            "sex": np.take(["female", "male"], draw("sex", 2)),
            "site": np.take(_SITES, draw("site", len(_SITES))),
            "date": days[draw("date", len(days))],
        }
        return pd.DataFrame(columns)
