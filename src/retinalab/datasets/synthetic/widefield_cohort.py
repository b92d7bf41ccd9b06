"""A seeded cohort of synthetic ultra-widefield colour and FAF pairs."""

from pathlib import Path
from typing import Any

from retinalab.datasets.synthetic.cohort import Cohort, save_image
from retinalab.datasets.synthetic.widefield import DISEASES, draw_widefield

_DISEASES = (0, 1, 2, 3, 4, 0)  # the cycle is short, so that a small cohort has every class


class WidefieldCohort(Cohort):
    def describe(self, number: int, eye: str, name: str) -> dict[str, Any]:
        faf = "" if number % 7 == 3 else f"{name}_faf.jpg"  # missing in every class alike
        return {"image": f"{name}_rg.jpg", "faf": faf, "level": _DISEASES[number % len(_DISEASES)]}

    def draw(self, row: Any, folder: Path) -> None:
        pair = draw_widefield(row.seed, row.eye, disease=DISEASES[row.level], size=self.size)
        if row.faf:
            save_image(pair.faf, folder / row.faf)
        save_image(pair.colour, folder / row.image)  # last, as it marks the eye as done
