"""Several labels for each sample, each of which is present, absent or unknown."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from retinalab.targets.base import Target
from retinalab.targets.classes import classes_of
from retinalab.targets.label_metrics import label_point_scores
from retinalab.targets.label_scheme import LabelScheme

if TYPE_CHECKING:
    from torch import Tensor

UNKNOWN = "?"


class MultiLabel(Target):
    """Findings that can occur together. The scheme's classes are their names.

    A sample's label is text with one character for each finding: `1`, `0`, or `?` if it is unknown.
    """

    kind = "multilabel"
    needs = "several labels for each image"
    main_metric = "auroc"
    epoch_metrics = ("auroc", "aupr")
    least_classes = 0

    @classmethod
    def named(cls, *names: str, measure: str = "") -> Self:
        """Return the target with these labels."""
        return cls(LabelScheme.of(measure, *names, ordered=False))

    @classmethod
    def describes(cls, table: pd.DataFrame) -> bool:
        names = classes_of(table)
        return bool(names) and "label" not in table and all(f"label_{name}" in table for name in names)

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        return cls.named(*classes_of(table))

    @property
    def outputs(self) -> int:
        return len(self.scheme.classes)

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Return (samples, labels) float32: 1, 0, or NaN for what is unknown."""
        characters = np.array(labels.tolist(), f"U{self.outputs}").view("U1").reshape(len(labels), self.outputs)
        return np.select([characters == "1", characters == "0"], [1, 0], np.nan).astype(np.float32)

    def decode(self, encoded: np.ndarray) -> list[str]:
        characters = np.select([encoded == 1, encoded == 0], ["1", "0"], UNKNOWN)
        return ["".join(row) for row in characters.tolist()]

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """Return 1 plus the index of each sample's rarest finding, or 0 if it has none."""
        present = encoded == 1
        rarest = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
        return np.where(present.any(axis=1), rarest + 1, 0)

    def required_classes(self, labels: Collection[str]) -> set[str]:
        return set()  # a combination of findings is no class

    @staticmethod
    def activation(logits: Tensor) -> Tensor:
        return logits.sigmoid().mean(dim=0)

    def point_scores(self, encoded: np.ndarray, activated: np.ndarray) -> dict[str, float]:
        return label_point_scores(encoded, activated)

    def prediction_table(self, samples: pd.DataFrame, probabilities: np.ndarray) -> pd.DataFrame:
        """Replace `label` with `label_<name>`, `prediction_<name>` and `p_<name>`, from (samples, labels).

        The predictions are those at a threshold of 0.5, until an operating point is applied.
        """
        parts = {"label": self.encode(samples.label), "prediction": probabilities >= 0.5, "p": probabilities}
        columns = {
            f"{part}_{name}": column if part == "p" else pd.array(column.astype(float), "Int8")
            for part, values in parts.items()
            for name, column in zip(self.scheme.classes, values.T, strict=True)
        }
        return pd.concat([samples.drop(columns="label"), pd.DataFrame(columns, samples.index)], axis=1)

    def arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return self._columns(table, "label"), self._columns(table, "p")

    def _columns(self, table: pd.DataFrame, part: str) -> np.ndarray:
        return np.column_stack(
            [table[f"{part}_{name}"].to_numpy(float, na_value=np.nan) for name in self.scheme.classes]
        )
