"""What every kind of target provides."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from retinalab.targets.estimate import Estimate
from retinalab.targets.label_scheme import LabelScheme

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Target:
    """What a model predicts.

    Code elsewhere either calls these methods, or looks up its own part in a table that is keyed by the subclass.

    Attributes:
        scheme: The image-level classes, or the names of the labels or of the number.
        kind: The name in saved models and in metrics.json.
        needs: What a dataset must provide, in words.
        main_metric: The metric that ranks runs and that a sweeper maximises.
        epoch_metrics: The metrics that are logged after each validation epoch.
        least_classes: How many of the classes the data must have.
        has_classes: Whether the samples' labels say something, and are worth counting.
        patient_rule: How `by_patient` joins a patient's images. It completes "each patient counts once, by ...".
        marker: A column that only this kind's predictions table has, if `describes` goes by one.
    """

    scheme: LabelScheme

    kind: ClassVar[str]
    needs: ClassVar[str]
    main_metric: ClassVar[str]
    epoch_metrics: ClassVar[tuple[str, ...]]
    least_classes: ClassVar[int]
    has_classes: ClassVar[bool] = True
    patient_rule: ClassVar[str] = "the worse eye"
    marker: ClassVar[str]

    @classmethod
    def describes(cls, table: pd.DataFrame) -> bool:
        """Return whether a predictions table is of this kind."""
        return cls.marker in table

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        """Return the target that a predictions table of this kind describes."""
        raise NotImplementedError

    def as_recorded(self, metrics: dict[str, Any]) -> Self:
        """Return the target of a predictions table with the names that only its metrics.json holds."""
        return self

    @property
    def outputs(self) -> int:
        """The number of a network's output channels."""
        raise NotImplementedError

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Return each label's index among the classes, or -1 if it is unknown."""
        return pd.Index(self.scheme.classes).get_indexer(labels).astype(np.int64)

    def decode(self, encoded: np.ndarray) -> list[str]:
        """Return the labels as the text that `encode` takes."""
        return np.array([*self.scheme.classes, ""])[encoded].tolist()

    def label_summary(self, labels: pd.Series) -> str:
        """Return a few words on what these labels are like, such as each class's count."""
        counts = labels.value_counts()
        return ", ".join(f"{name} {counts.get(name, 0)}" for name in self.scheme.classes)

    def strata(self, encoded: np.ndarray) -> np.ndarray:
        """Return the group of each sample that folds and samplers keep in proportion, as (samples,) integers."""
        return encoded

    def required_classes(self, labels: Collection[str]) -> set[str]:
        """Return those of the data's labels that every training set must contain."""
        return set(labels)

    @staticmethod
    def activation(logits: Tensor) -> Tensor:
        """Turn the logits of an ensemble's members, (members, batch, outputs, ...), into its probabilities."""
        raise NotImplementedError

    def point_scores(self, encoded: np.ndarray, activated: np.ndarray) -> dict[str, float]:
        """Return one model's scores without intervals, among them `main_metric` and `epoch_metrics`.

        Args:
            encoded: The labels, from `encode`.
            activated: The predictions, from `activation`: (samples, outputs).
        """
        raise NotImplementedError

    def prediction_table(self, samples: pd.DataFrame, predicted: np.ndarray, /) -> pd.DataFrame:
        """Add this kind's prediction columns to those of `SampleTable.identify`."""
        raise NotImplementedError

    def with_baseline(self, table: pd.DataFrame, learned: np.ndarray) -> pd.DataFrame:
        """Add to a fold's predictions table what its baseline needs of the encoded labels that the model learned."""
        return table

    def with_calls(self, table: pd.DataFrame, called: np.ndarray) -> pd.DataFrame:
        """Replace a table's predictions. `called` is (samples, labels) bool, or (samples, 1) for two classes."""
        raise NotImplementedError

    def arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the encoded labels and the activated outputs, (samples, outputs), of a predictions table."""
        raise NotImplementedError

    def labels_of(self, table: pd.DataFrame) -> pd.Series:
        """Return the labels of a predictions table as the text that `encode` takes."""
        return table.label

    def support(self, table: pd.DataFrame) -> dict[str, int]:
        """Return how many rows of a predictions table have each class or label."""
        return {str(name): count for name, count in table.label.value_counts().sort_index().items()}

    def class_tables(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Return a predictions table as tables of classes, which have curves and a calibration. There may be none."""
        return []

    def baseline_table(self, table: pd.DataFrame) -> pd.DataFrame | None:
        """Return the predictions of a guess that ignores the image, if its score varies from sample to sample."""
        return None

    @property
    def gap_metrics(self) -> tuple[str, ...]:
        """The metrics in which subgroups and sites are tested for gaps."""
        raise NotImplementedError

    def gap_estimates(self, estimates: dict[str, Estimate]) -> dict[str, Estimate]:
        """Return those of a group's `gap_metrics` that can be compared with another group's."""
        return {name: estimates[name] for name in self.gap_metrics}

    def estimates(
        self, table: pd.DataFrame, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> dict[str, Estimate]:
        """Score one repeat of a predictions table.

        Args:
            table: The predictions.
            folds: Each row's fold, from 0. No score may rank the outputs of two folds' models against each other.
            patients: Each row's patient, from 0.
            count: The number of patients, some of whom may have no row here.
        """
        raise NotImplementedError

    def by_patient(self, table: pd.DataFrame) -> pd.DataFrame | None:
        """Return a predictions table with a row for each patient, by `patient_rule`, or None if that has no meaning."""
        return None

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        """Return this kind's own entries of metrics.json, among them `classes`, `majority_class` and `baseline`."""
        raise NotImplementedError

    def score_notes(self, folds: list[dict[str, Any]]) -> list[str]:
        """Return notes on what the scores leave out, given the `folds` of metrics.json."""
        return []

    def per_class(self, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Group the per-class metrics by the class's name."""
        return {}

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        """Return a sentence that says how the scores in a metrics.json were averaged."""
        raise NotImplementedError


def higher_is_better(metric: str) -> bool:
    """Return the direction of a metric, which may have a prefix such as `val_`, or name a part, as in `brier/DR`."""
    return not metric.partition("/")[0].endswith(("loss", "brier", "lr_negative", "mae", "rmse"))


def overall(scores: dict[str, Any]) -> dict[str, Any]:
    """Return the metrics that are not those of a single class or label. A structure's Dice is among them."""
    return {name: value for name, value in scores.items() if "/" not in name or name.startswith("dice/")}
