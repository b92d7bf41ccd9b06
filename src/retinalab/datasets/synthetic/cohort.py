"""Seeded cohorts of generated patients, written to disk so that they go the same way as real files."""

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
from retinalab.datasets.synthetic.widefield import DISEASES, draw_widefield
from retinalab.files import atomic

# Each cycle is short, so that a small cohort has every class.
_GRADES = (0, 2, 1, 3, 0, 4)
_DISEASES = (0, 1, 2, 3, 4, 0)
_ROLES = ("train", "train", "test", "train", "train")


@dataclass(frozen=True)
class Cohort:
    patients: int
    size: int
    seed: int

    def describe(self, number: int, eye: str, name: str) -> dict[str, Any]:
        """One eye's files and findings."""
        raise NotImplementedError

    def draw(self, row: Any, folder: Path) -> None:
        raise NotImplementedError

    def rows(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "id": (name := f"p{number:04d}_{eye}"),
                "patient": f"p{number:04d}",
                "eye": eye,
                "split": _ROLES[number % len(_ROLES)],
                "seed": self.seed * 10**6 + number,
                **self.describe(number, eye, name),
            }
            for number in range(self.patients)
            for eye in ("left", "right")
        )

    def write(self, root: Path) -> Path:
        """Draw whatever is not on disk yet; returns the cohort's folder."""
        folder = root / folder_name("generated", self)
        jobs = [(row, folder) for row in self.rows().itertuples() if not (folder / row.image).exists()]
        list(on_all_cores(self.draw, jobs, "Generating"))
        return folder


class FundusCohort(Cohort):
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
            _save(fundus.masks[name], folder / "masks" / f"{row.id}_{name}.png")
        _save(fundus.image, folder / row.image)


class WidefieldCohort(Cohort):
    def describe(self, number: int, eye: str, name: str) -> dict[str, Any]:
        faf = "" if number % 7 == 3 else f"{name}_faf.jpg"  # missing in every class alike
        return {"image": f"{name}_rg.jpg", "faf": faf, "level": _DISEASES[number % len(_DISEASES)]}

    def draw(self, row: Any, folder: Path) -> None:
        pair = draw_widefield(row.seed, row.eye, disease=DISEASES[row.level], size=self.size)
        if row.faf:
            _save(pair.faf, folder / row.faf)
        _save(pair.colour, folder / row.image)  # last, as it marks the eye as done


def _save(pixels: np.ndarray, path: Path) -> None:
    with atomic(path) as scratch:
        Image.fromarray(pixels).save(scratch, quality=95)
