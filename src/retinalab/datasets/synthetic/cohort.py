"""Seeded cohorts of synthetic patients, written to disk so that they are loaded as real files are."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from retinalab.data.cache_folders import folder_name
from retinalab.data.parallel import on_all_cores
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.datasets.synthetic.oct import draw_scan
from retinalab.files import atomic

# Each cycle is short, so that a small cohort has every class.
_GRADES = (0, 2, 1, 3, 0, 4)
_SPLITS = ("train", "train", "test", "train", "train")
_SITES = ("North", "South", "West")
_CLEAR_CASES = 12  # the first patients are never hard cases, so that a tiny cohort can be learned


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
    """A cohort of colour fundus photographs with retinopathy, glaucoma and drusen, made-up records and masks."""

    def describe(self, number: int, eye: str, name: str) -> dict[str, Any]:
        grade, glaucoma, drusen = _GRADES[number % len(_GRADES)], number % 11 % 3 == 1, number % 13 in (2, 3, 6, 11)
        milder = eye == "right" and number % 7 == 3  # some patients' eyes differ
        chance = np.random.default_rng([self.seed, number, 1])
        return {
            "image": f"{name}.jpg",
            "level": max(grade - milder, 0),
            "glaucoma": int(glaucoma),
            "drusen": int(drusen),
            "subtle": _is_subtle(number),
            "age": str(chance.integers(30, 65) + 4 * grade + 5 * glaucoma + 8 * drusen),
            "sex": "male" if chance.random() < 0.3 + 0.12 * grade else "female",
            "site": _SITES[chance.integers(len(_SITES))],
            "date": str(date(2020, 1, 1) + timedelta(int(chance.integers(4 * 365)))),
            "hba1c": "" if number % 5 == 4 else f"{chance.normal(7 + 0.5 * grade, 1):.1f}",
        }

    def draw(self, row: Any, folder: Path) -> None:
        signs = {"glaucoma": bool(row.glaucoma), "drusen": bool(row.drusen), "subtle": bool(row.subtle)}
        fundus = draw_fundus(row.seed, row.eye, grade=row.level, age=float(row.age), size=self.size, **signs)
        for name, mask in fundus.masks.items():
            save_image(mask, folder / "masks" / f"{row.id}_{name}.png")
        save_image(fundus.image, folder / row.image)  # last, as it marks the eye as done


class OctCohort(Cohort):
    """A cohort of OCT B-scans with macular oedema and drusen, and masks of the fluid."""

    def describe(self, number: int, eye: str, name: str) -> dict[str, Any]:
        signs = {"level": number % 2, "drusen": int(number % 3 == 2), "subtle": _is_subtle(number)}
        return {"image": f"{name}.jpg", **signs}

    def draw(self, row: Any, folder: Path) -> None:
        signs = {"edema": bool(row.level), "drusen": bool(row.drusen), "subtle": bool(row.subtle)}
        scan = draw_scan(row.seed, row.eye, size=self.size, **signs)
        save_image(scan.fluid, folder / "masks" / f"{row.id}_fluid.png")
        save_image(scan.image, folder / row.image)


def _is_subtle(number: int) -> bool:
    return number >= _CLEAR_CASES and number % 7 in (0, 2, 5)


def save_image(pixels: np.ndarray, path: Path) -> None:
    with atomic(path) as scratch:
        Image.fromarray(pixels).save(scratch, quality=95)
