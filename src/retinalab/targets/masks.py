"""One binary mask for each image."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from retinalab.targets.base import Target
from retinalab.targets.estimate import Estimate
from retinalab.targets.label_scheme import presence
from retinalab.targets.pixel_metrics import confusion_counts, pixel_estimates, pixel_scores

if TYPE_CHECKING:
    from torch import Tensor


class Masks(Target):
    """The pixels of one kind of lesion. The two classes say whether an image has any."""

    kind = "masks"
    needs = "masks"
    main_metric = "aupr"
    epoch_metrics = ("f1", "aupr")
    least_classes = 1
    marker = "tp"

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        labels = set(table.get("label", ()))
        return cls(presence(max(labels, key=len).removeprefix("no_") if labels else "lesion"))

    @property
    def outputs(self) -> int:
        return 1

    def required_classes(self, labels: Collection[str]) -> set[str]:
        return set(labels) - {self.scheme.classes[0]}  # a segmenter can learn without healthy eyes

    @staticmethod
    def activation(logits: Tensor) -> Tensor:
        return logits.mean(dim=0).sigmoid()

    def prediction_table(self, samples: pd.DataFrame, counts: np.ndarray) -> pd.DataFrame:
        """Add the pixel counts to the samples' columns, from their `histograms` of shape (samples, 2, BINS)."""
        tp, fp, fn, tn = confusion_counts(counts)
        lesion, background = ([" ".join(map(str, row)) for row in counts[:, side].tolist()] for side in (0, 1))
        return samples.assign(tp=tp, fp=fp, fn=fn, tn=tn, lesion=lesion, background=background)

    @property
    def gap_metrics(self) -> tuple[str, ...]:
        return ("aupr", "f1")

    def estimates(
        self, table: pd.DataFrame, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> dict[str, Estimate]:
        return pixel_estimates(counts_of(table), folds, patients, count)

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        counts = counts_of(table).sum(axis=0)
        nothing_marked = np.zeros_like(counts)
        nothing_marked[:, 0] = counts.sum(axis=1)
        baseline = {name: values[0] for name, values in pixel_scores(nothing_marked[None]).items()}
        return {"classes": [], "majority_class": "background", "baseline": baseline}

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        size = f", at {metrics['size']} px" if metrics.get("size") else ""
        return f"Pixels inside the field of view are pooled over images{size}."


def counts_of(table: pd.DataFrame) -> np.ndarray:
    """Return the histograms in a predictions table, (samples, 2, BINS)."""
    sides = [np.loadtxt(cells.tolist(), np.int64, ndmin=2) for cells in (table.lesion, table.background)]
    return np.stack(sides, axis=1).astype(float)
