"""One number for each sample, such as an age or a refraction."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from retinalab.stratify import memberships
from retinalab.targets.base import Target
from retinalab.targets.classes import classes_of
from retinalab.targets.estimate import Estimate
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.number_metrics import number_estimates, number_point_scores

if TYPE_CHECKING:
    from torch import Tensor

MEDIAN = "training_median"


class Continuous(Target):
    """A number, in its own units. The scheme's one class is its name, and a sample's label is the number as text."""

    kind = "number"
    needs = "a number for each image"
    main_metric = "mae"
    epoch_metrics = ("mae", "rmse", "r2")
    least_classes = 0
    patient_rule = "the mean of their images"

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

    def as_recorded(self, metrics: dict[str, Any]) -> Self:
        return self.named(metrics["quantity"], metrics["measure"])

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

    def label_summary(self, labels: pd.Series) -> str:
        values = _numbers(labels)
        return f"{self.name} from {np.nanmin(values):g} to {np.nanmax(values):g}"

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """Return each sample's quantile."""
        return memberships(encoded).argmax(axis=1)

    def required_classes(self, labels: Collection[str]) -> set[str]:
        return set()

    @staticmethod
    def activation(logits: Tensor) -> Tensor:
        return logits.mean(dim=0)

    def point_scores(self, encoded: np.ndarray, activated: np.ndarray) -> dict[str, float]:
        return number_point_scores(encoded, activated.reshape(len(encoded)))

    def prediction_table(self, samples: pd.DataFrame, predicted: np.ndarray) -> pd.DataFrame:
        """Make `label` a number and add `prediction`, from outputs of shape (samples, 1) or (samples,)."""
        return samples.assign(label=_numbers(samples.label), prediction=predicted.reshape(len(samples)))

    def with_baseline(self, table: pd.DataFrame, learned: np.ndarray) -> pd.DataFrame:
        """Add the median of the training labels, which is the best guess that needs no image."""
        return table.assign(**{MEDIAN: float(str(np.nanmedian(learned)))})  # by way of text, so 0.3 stays 0.3

    def arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return _numbers(table.label), table[["prediction"]].to_numpy(float)

    def labels_of(self, table: pd.DataFrame) -> pd.Series:
        return table.label.map(str)

    def support(self, table: pd.DataFrame) -> dict[str, int]:
        return {}

    def baseline_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Guess each fold's training median or, if that is not known, the median of these labels."""
        return table.assign(prediction=table[MEDIAN] if MEDIAN in table else table.label.median())

    @property
    def gap_metrics(self) -> tuple[str, ...]:
        return ("mae", "bias")

    def estimates(
        self, table: pd.DataFrame, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> dict[str, Estimate]:
        labels, predictions = self.arrays(table)
        return number_estimates(labels, predictions[:, 0], patients, count)

    def by_patient(self, table: pd.DataFrame) -> pd.DataFrame:
        patients = table.groupby(["repeat", "fold", "patient"])[["label", "prediction"]].mean().reset_index()
        return patients.assign(id=patients.patient)

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        median = {"value": self.baseline_table(table).prediction.median(), "of_training": MEDIAN in table}
        return {"classes": [], "quantity": self.name, "median": median}

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        return "An error is the prediction minus the label, in the label's units, and the bias is the mean error."


def _numbers(labels: pd.Series) -> np.ndarray:
    return pd.to_numeric(labels, errors="coerce").to_numpy(float, na_value=np.nan)
