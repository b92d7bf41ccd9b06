"""One number for each sample, such as an age or a refraction."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from retinalab.targets.base import Target
from retinalab.targets.classes import classes_of
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.number_metrics import number_point_scores

if TYPE_CHECKING:
    from torch import Tensor

MEDIAN = "training_median"
_MOST_STRATA, _LEAST_IN_STRATUM = 5, 20


class Continuous(Target):
    """A number, in its own units. The scheme's one class is its name, and a sample's label is the number as text."""

    kind = "number"
    needs = "a number for each image"
    main_metric = "mae"
    epoch_metrics = ("mae", "rmse", "r2")
    least_classes = 0

    @classmethod
    def named(cls, name: str, measure: str = "") -> Self:
        """Return the target for the number with this name."""
        return cls(LabelScheme.of(measure, name))

    @classmethod
    def describes(cls, table: pd.DataFrame) -> bool:
        return "prediction" in table and not classes_of(table)

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        return cls.named("label")

    @property
    def name(self) -> str:
        """What the number measures, such as `age`."""
        return self.scheme.classes[0]

    @property
    def outputs(self) -> int:
        return 1

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Return (samples,) float32, with NaN for what is unknown."""
        return _numbers(labels).astype(np.float32)

    def decode(self, encoded: np.ndarray) -> list[str]:
        return ["" if np.isnan(value) else str(value) for value in encoded]

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """Return each sample's quintile, or one of fewer bins if there are few samples. Equal numbers share a bin."""
        known = encoded[~np.isnan(encoded)]
        bins = min(max(len(known) // _LEAST_IN_STRATUM, 1), _MOST_STRATA)
        edges = np.quantile(known, np.arange(1, bins) / bins) if bins > 1 else []
        return np.unique(np.searchsorted(edges, encoded), return_inverse=True)[1]

    def required_classes(self, labels: Collection[str]) -> set[str]:
        return set()

    @staticmethod
    def activation(logits: Tensor) -> Tensor:
        return logits.mean(dim=0)

    def point_scores(self, encoded: np.ndarray, activated: np.ndarray) -> dict[str, float]:
        return number_point_scores(encoded.astype(float), activated.reshape(len(encoded)).astype(float))

    def prediction_table(self, samples: pd.DataFrame, predicted: np.ndarray) -> pd.DataFrame:
        """Make `label` a number and add `prediction`, from outputs of shape (samples, 1) or (samples,)."""
        return samples.assign(label=_numbers(samples.label), prediction=predicted.reshape(len(samples)))

    def with_baseline(self, table: pd.DataFrame, learned: np.ndarray) -> pd.DataFrame:
        """Add the median of the training labels, which is the best guess that needs no image."""
        return table.assign(**{MEDIAN: float(str(np.nanmedian(learned)))})  # by way of text, so 0.3 stays 0.3

    def arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return _numbers(table.label), table[["prediction"]].to_numpy(float)


def _numbers(labels: pd.Series) -> np.ndarray:
    return pd.to_numeric(labels, errors="coerce").to_numpy(float, na_value=np.nan)
