"""One class for each image."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from retinalab.targets.base import Target, overall
from retinalab.targets.class_metrics import PER_CLASS, class_estimates, point_scores
from retinalab.targets.estimate import Estimate
from retinalab.targets.label_scheme import LabelScheme

if TYPE_CHECKING:
    from torch import Tensor


class Classes(Target):
    """Two or more classes or grades. Of two, the second is the positive one."""

    kind = "classes"
    needs = "image labels"
    main_metric = "auroc"
    epoch_metrics = ("accuracy", "f1_macro", "auroc")
    least_classes = 2

    @classmethod
    def describes(cls, table: pd.DataFrame) -> bool:
        return "prediction" in table and bool(classes_of(table))

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        return cls(LabelScheme.of("", *classes_of(table), ordered=ordered))

    @property
    def outputs(self) -> int:
        return len(self.scheme.classes)

    @staticmethod
    def activation(logits: Tensor) -> Tensor:
        return logits.softmax(dim=2).mean(dim=0)

    def point_scores(self, encoded: np.ndarray, activated: np.ndarray) -> dict[str, float]:
        return point_scores(encoded, activated, self.scheme.ordered)

    def prediction_table(self, samples: pd.DataFrame, probabilities: np.ndarray) -> pd.DataFrame:
        """Add `prediction` and `p_<class>` to the samples' columns, from probabilities of shape (samples, classes)."""
        classes = self.scheme.classes
        table = samples.assign(prediction=np.array(classes)[probabilities.argmax(axis=1)])
        return table.assign(**{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)})

    def with_calls(self, table: pd.DataFrame, called: np.ndarray) -> pd.DataFrame:
        return table.assign(prediction=np.where(called[:, 0], self.scheme.classes[1], self.scheme.classes[0]))

    def arrays(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return arrays_of(table)

    def class_tables(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        return [table]

    @property
    def gap_metrics(self) -> tuple[str, ...]:
        return ("auroc", "recall", "specificity") if self.outputs == 2 else ("auroc", "balanced_accuracy")

    def estimates(
        self, table: pd.DataFrame, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> dict[str, Estimate]:
        labels, probabilities = arrays_of(table)
        called = _indices(table.prediction, classes_of(table))
        return class_estimates(labels, called, probabilities, folds, patients, count, self.scheme.ordered)

    def by_patient(self, table: pd.DataFrame) -> pd.DataFrame | None:
        """Give each patient their highest label, their highest prediction, and for each grade the highest
        probability that one of their images has that grade or a worse one."""
        classes = classes_of(table)
        if len(classes) > 2 and not self.scheme.ordered:
            return None
        labels, probabilities = arrays_of(table)
        at_least = probabilities[:, :0:-1].cumsum(axis=1)[:, ::-1]
        images = pd.DataFrame(np.column_stack([labels, _indices(table.prediction, classes), at_least]))
        worst = images.groupby([table[name].to_numpy() for name in ("repeat", "fold", "patient")]).max()
        patients = worst.index.to_frame(index=False, name=["repeat", "fold", "patient"])
        label, prediction = np.array(classes)[worst.to_numpy()[:, :2].T.astype(int)]
        each = -np.diff(worst.to_numpy()[:, 2:], prepend=1, append=0)
        columns = {f"p_{name}": column for name, column in zip(classes, each.T, strict=True)}
        return patients.assign(id=patients.patient, label=label, prediction=prediction, **columns)

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        classes = self.scheme.classes
        labels = _indices(table.label, classes)
        support = table.drop_duplicates("id").label.value_counts()
        prevalence = np.bincount(labels, minlength=len(classes)) / len(labels)
        constant = point_scores(labels, np.tile(prevalence, (len(labels), 1)), self.scheme.ordered)
        return {
            "classes": classes,
            "majority_class": classes[prevalence.argmax()],
            "baseline": dict.fromkeys(overall(scores)) | overall(constant),
            "per_class": {
                name: {"support": support.get(name, 0), **each, "ci95": self.per_class(intervals)[name]}
                for name, each in self.per_class(scores).items()
            },
            "confusion": confusion_of(table),
        }

    def score_notes(self, folds: list[dict[str, Any]]) -> list[str]:
        if not (alike := [fold for fold in folds if len(fold["support"]) < 2]):
            return []
        if len(alike) == len(folds):
            where = "In each fold, the" if len(folds) > 1 else "The"
            return [f"{where} test images are all of one class, so there is no AUROC or AUPR."]
        return [
            f"In {len(alike)} of the {len(folds)} folds the test images are all of one class. Images are ranked only "
            f"within a fold, so AUROC and AUPR leave out these {sum(fold['samples'] for fold in alike)} predictions."
        ]

    def per_class(self, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
        names = enumerate(self.scheme.classes)
        return {name: {metric: scores[f"class/{i}/{metric}"] for metric in PER_CLASS} for i, name in names}

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        if len(classes := metrics["classes"]) == 2:
            return f"The positive class is {classes[1]}."
        confusion = np.array(metrics["confusion"])
        true, occurring = confusion.any(axis=1).sum(), (confusion + confusion.T).any(axis=1).sum()
        which = "classes" if true == len(classes) else f"of the {len(classes)} classes that the test labels have"
        if true == occurring:
            return f"AUROC, AUPR, specificity, precision and F1 are means over the {true} {which}."
        return (
            f"AUROC and AUPR are means over the {true} {which}; specificity, precision and F1, over the {occurring} "
            "that are true or predicted."
        )


def classes_of(table: pd.DataFrame) -> list[str]:
    """Return the classes of a predictions table, in order."""
    return [name.removeprefix("p_") for name in table.columns.tolist() if name.startswith("p_")]


def arrays_of(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return a predictions table's class indices, and its probabilities of shape (samples, classes)."""
    classes = classes_of(table)
    return _indices(table.label, classes), np.column_stack([table[f"p_{name}"].to_numpy(float) for name in classes])


def confusion_of(table: pd.DataFrame) -> np.ndarray:
    """Return the confusion matrix of a predictions table, (true class, predicted class)."""
    classes = classes_of(table)
    cells = _indices(table.label, classes) * len(classes) + _indices(table.prediction, classes)
    return np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1)


def _indices(names: pd.Series, classes: list[str]) -> np.ndarray:
    codes, distinct = pd.factorize(names)
    return np.array([classes.index(name) for name in distinct.tolist()], np.int64)[codes]
