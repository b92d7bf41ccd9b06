"""Several labels for each sample, each of which is present, absent or unknown."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from retinalab.errors import listing
from retinalab.targets.base import Target, overall
from retinalab.targets.classes import classes_of
from retinalab.targets.estimate import Estimate
from retinalab.targets.label_metrics import PER_LABEL, label_estimates, label_point_scores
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

    def label_summary(self, labels: pd.Series) -> str:
        counts = (self.encode(labels) == 1).sum(axis=0)
        return ", ".join(f"{name} {count}" for name, count in zip(self.scheme.classes, counts, strict=True))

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
        return self._with_columns(
            samples.drop(columns="label"), self.encode(samples.label), probabilities >= 0.5, probabilities
        )

    def with_calls(self, table: pd.DataFrame, called: np.ndarray) -> pd.DataFrame:
        return table.assign(**self._named("prediction", called))

    def arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return self._columns(table, "label"), self._columns(table, "p")

    def labels_of(self, table: pd.DataFrame) -> pd.Series:
        return pd.Series(self.decode(self._columns(table, "label")), table.index, name="label")

    def support(self, table: pd.DataFrame) -> dict[str, int]:
        return dict(zip(self.scheme.classes, (self._columns(table, "label") == 1).sum(axis=0).tolist(), strict=True))

    def class_tables(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """Return a table of two classes for each label, with the rows in which it is known."""
        tables, samples = [], table[["id", "patient", "repeat", "fold"]]
        for name, truth, scores in zip(self.scheme.classes, *(each.T for each in self.arrays(table)), strict=True):
            columns = {"label": np.where(truth == 1, name, f"no_{name}"), f"p_no_{name}": 1 - scores}
            tables.append(samples.assign(**columns, **{f"p_{name}": scores})[~np.isnan(truth)])
        return [each for each in tables if len(each)]

    @property
    def gap_metrics(self) -> tuple[str, ...]:
        return ("auroc", "recall", "specificity", *(f"auroc/{name}" for name in self.scheme.classes))

    def gap_estimates(self, estimates: dict[str, Estimate]) -> dict[str, Estimate]:
        """Leave out the means of a group that lacks a label, as they are over other labels than the rest's."""
        found = super().gap_estimates(estimates)
        if any(np.isnan(found[f"auroc/{name}"].value) for name in self.scheme.classes):
            return {name: estimate for name, estimate in found.items() if name not in overall(found)}
        return found

    def estimates(
        self, table: pd.DataFrame, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> dict[str, Estimate]:
        """Return the macro scores, and each label's own under names such as `auroc/DR`."""
        labels, probabilities = self.arrays(table)
        macro, each = label_estimates(
            labels, self._columns(table, "prediction") == 1, probabilities, folds, patients, count
        )
        named = zip(self.scheme.classes, each, strict=True)
        return macro | {f"{key}/{name}": estimate for name, scores in named for key, estimate in scores.items()}

    def by_patient(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give each patient their highest probability, and a label if any image has it. They lack it only if every
        image is known to."""
        keys, (labels, probabilities) = ["repeat", "fold", "patient"], self.arrays(table)
        images = np.hstack([np.nan_to_num(labels, nan=0.5), self._columns(table, "prediction"), probabilities])
        worst = pd.DataFrame(images).groupby([table[name].to_numpy() for name in keys]).max()
        labels, called, probabilities = np.hsplit(worst.to_numpy(), 3)
        patients = worst.index.to_frame(index=False, name=keys)
        patients["id"] = patients.patient
        return self._with_columns(patients, np.where(labels == 0.5, np.nan, labels), called, probabilities)

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        labels, same = self._columns(table.drop_duplicates("id"), "label"), np.zeros(table.id.nunique(), np.int64)
        positives, known = (labels == 1).sum(axis=0), (~np.isnan(labels)).sum(axis=0)
        prevalence = np.broadcast_to(positives / np.maximum(known, 1), labels.shape)
        constant, _ = label_estimates(labels, prevalence > 0.5, prevalence, same, same, 1)
        each, limits = self.per_class(scores), self.per_class(intervals)
        return {
            "classes": [],
            "labels": self.scheme.classes,
            "baseline": {name: estimate.value for name, estimate in constant.items()},
            "per_label": {
                name: {"support": positives[place], "known": known[place], **each[name], "ci95": limits[name]}
                for place, name in enumerate(self.scheme.classes)
            },
        }

    def score_notes(self, folds: list[dict[str, Any]]) -> list[str]:
        unranked = {
            name: sum(np.isnan(fold["per_class"][name]["auroc"]) for fold in folds) for name in self.scheme.classes
        }
        notes = []
        if never := [name for name, count in unranked.items() if count == len(folds)]:
            notes.append(
                f"No fold has both a positive and a negative of {listing(never)}, so the mean AUROC and AUPR leave "
                f"{'them' if never[1:] else 'it'} out."
            )
        if partly := [name for name, count in unranked.items() if 0 < count < len(folds)]:
            notes.append(
                f"Some folds have no positive or no negative of {listing(partly)}. Samples are ranked only within a "
                "fold, so those folds add nothing to that label's AUROC and AUPR."
            )
        return notes

    def per_class(self, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {name: {key: scores[f"{key}/{name}"] for key in PER_LABEL} for name in self.scheme.classes}

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        each = metrics["per_label"].values()
        scored = sum(0 < label["support"] < label["known"] for label in each)
        which = "labels" if scored == len(each) else f"of the {len(each)} labels that have positives and negatives"
        skipped = ", each scored where it is known" * any(label["known"] < metrics["samples"] for label in each)
        return f"The scores are means over the {scored} {which}{skipped}."

    def _columns(self, table: pd.DataFrame, part: str) -> np.ndarray:
        return table[[f"{part}_{name}" for name in self.scheme.classes]].to_numpy(float, na_value=np.nan)

    def _with_columns(
        self, samples: pd.DataFrame, labels: np.ndarray, called: np.ndarray, probabilities: np.ndarray
    ) -> pd.DataFrame:
        columns = self._named("label", labels) | self._named("prediction", called) | self._named("p", probabilities)
        return pd.concat([samples, pd.DataFrame(columns, samples.index)], axis=1)

    def _named(self, part: str, values: np.ndarray) -> dict[str, Any]:
        """Return the columns of a table for (samples, labels). Ticks are whole numbers, and empty if unknown."""
        columns = values.T if part == "p" else [pd.array(column, "Int8") for column in values.T.astype(float)]
        return {f"{part}_{name}": column for name, column in zip(self.scheme.classes, columns, strict=True)}
