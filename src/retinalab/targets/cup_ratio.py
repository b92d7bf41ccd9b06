"""A disc and cup model's ratio, scored against glaucoma labels. No model is trained on this target."""

from typing import Any, Self

import numpy as np
import pandas as pd

from retinalab.targets.base import Target
from retinalab.targets.estimate import Estimate
from retinalab.targets.label_scheme import GLAUCOMA
from retinalab.targets.ranking import Ranking

_QUARTILES = [0.25, 0.5, 0.75]


class CupRatio(Target):
    """How well the vertical cup-to-disc ratio ranks eyes with glaucoma above the others. It calls no eye positive."""

    kind = "cup_ratio"
    needs = "glaucoma labels"
    main_metric = "auroc"
    marker = "vcdr_reason"

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        return cls(GLAUCOMA)

    @property
    def gap_metrics(self) -> tuple[str, ...]:
        return ("auroc",)

    def estimates(
        self, table: pd.DataFrame, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> dict[str, Estimate]:
        ranking = Ranking(ratios_of(table), has_glaucoma(table), folds, patients, count)
        return {"auroc": ranking.auroc(), "aupr": ranking.average_precision()}

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        ratios = table.vcdr.astype(float).groupby(table.label)
        return {
            "classes": [],
            "majority_class": table.label.mode()[0],
            "baseline": {"auroc": 0.5, "aupr": has_glaucoma(table).mean()},
            "ratios": {
                name: {
                    "images": len(each),
                    "no_ratio": each.isna().sum(),
                    "quartiles": each.quantile(_QUARTILES).tolist(),
                }
                for name, each in ratios
            },
            "no_ratio": table.vcdr.isna().sum(),
        }

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        return "The ratio only ranks the eyes, and no cut-off is applied." + without_ratio(metrics)


def ratios_of(table: pd.DataFrame) -> np.ndarray:
    """Return the ratios of a predictions table. Where no disc was found it counts as 0, so no image is dropped."""
    return table.vcdr.astype(float).fillna(0).to_numpy()


def has_glaucoma(table: pd.DataFrame) -> np.ndarray:
    """Return which rows of a predictions table are labelled as glaucoma."""
    return (table.label == GLAUCOMA.classes[1]).to_numpy()


def without_ratio(metrics: dict[str, Any]) -> str:
    """Return a sentence, with a space before it, on the images that have no ratio, if there are any."""
    if not (count := metrics.get("no_ratio")):
        return ""
    return f" No disc was found in {count} of the images, or only part of one; there the ratio counts as 0."
