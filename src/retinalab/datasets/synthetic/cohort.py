"""Seeded cohorts of synthetic patients, written to disk so that they are loaded as real files are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from retinalab.data.cache_folders import folder_name
from retinalab.data.masks import LESIONS
from retinalab.data.parallel import on_all_cores
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.files import atomic

# Each cycle is short, so that a small cohort has every class.
_GRADES = (0, 2, 1, 3, 0, 4)
_SPLITS = ("train", "train", "test", "train", "train")


@dataclass(frozen=True)
class Cohort:
    """Base class for `patients` synthetic patients with two eyes each, drawn `size` pixels high."""

    patients: int
    size: int
    seed: int

    def describe(self, number: int, eye: str, name: str) -> dict[str, Any]:
        """Return one eye's file names and labels, as table columns."""
        raise NotImplementedError

    def draw(self, row: Any, folder: Path) -> None:
        raise NotImplementedError

    def rows(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "id": (name := f"p{number:04d}_{eye}"),
                "patient": f"p{number:04d}",
                "eye": eye,
                "split": _SPLITS[number % len(_SPLITS)],
                "seed": self.seed * 10**6 + number,
                **self.describe(number, eye, name),
            }
            for number in range(self.patients)
            for eye in ("left", "right")
        )

    def write(self, root: Path) -> Path:
        """Draw the images that are not yet under `root`, and return the cohort's folder."""
        folder = root / folder_name("generated", self)
        jobs = [(row, folder) for row in self.rows().itertuples() if not (folder / row.image).exists()]
        list(on_all_cores(self.draw, jobs, "Generating"))
        return folder


class FundusCohort(Cohort):
    """A cohort of colour fundus photographs with retinopathy grades, glaucoma labels and masks."""

    def describe(self, number: int, eye: str, name: str) -> dict[str, Any]:
        grade = _GRADES[number % len(_GRADES)]
        milder = eye == "right" and number % 7 == 3  # some patients' eyes differ
        return {
            "image": f"{name}.jpg",
            "level": max(grade - milder, 0),
            "glaucoma": int(number % 11 % 3 == 1),
        }

    def draw(self, row: Any, folder: Path) -> None:
        fundus = draw_fundus(row.seed, row.eye, grade=row.level, glaucoma=bool(row.glaucoma), size=self.size)
        for name in (*LESIONS, "disc"):
            save_image(fundus.masks[name], folder / "masks" / f"{row.id}_{name}.png")
        save_image(fundus.image, folder / row.image)


def save_image(pixels: np.ndarray, path: Path) -> None:
    with atomic(path) as scratch:
        Image.fromarray(pixels).save(scratch, quality=95)
