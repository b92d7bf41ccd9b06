"""One class for each image."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from retinalab.targets.base import Scorer, Target, overall
from retinalab.targets.class_metrics import PER_CLASS, ClassScorer, point_scores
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
    marker = "prediction"

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        return cls(LabelScheme.of("", *classes_of(table), ordered=ordered))

    @property
    def outputs(self) -> int:
        return len(self.scheme.classes)

    @staticmethod
    def activation(logits: "Tensor") -> "Tensor":
        return logits.softmax(dim=2).mean(dim=0)

    def prediction_table(self, samples: pd.DataFrame, probabilities: np.ndarray) -> pd.DataFrame:
        """Add `prediction` and `p_<class>` to the samples' columns, from probabilities of shape (samples, classes)."""
        classes = self.scheme.classes
        table = samples.assign(prediction=np.array(classes)[probabilities.argmax(axis=1)])
        return table.assign(**{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)})

    def scorer(self, table: pd.DataFrame) -> Scorer:
        return ClassScorer(*arrays_of(table), self.scheme.ordered)

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        classes = self.scheme.classes
        labels, probabilities = arrays_of(table)
        support = table.drop_duplicates("id").label.value_counts()
        prevalence = np.bincount(labels, minlength=len(classes)) / len(labels)
        scorer = ClassScorer(labels, probabilities)
        return {
            "classes": classes,
            "majority_class": classes[prevalence.argmax()],
            "baseline": overall(point_scores(labels, np.tile(prevalence, (len(labels), 1)), self.scheme.ordered)),
            "per_class": {
                name: {"support": support.get(name, 0), **each, "ci95": self.per_class(intervals)[name]}
                for name, each in self.per_class(scores).items()
            },
            "confusion": scorer.confusion(scorer.once)[0].astype(int),
        }

    def per_class(self, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
        names = enumerate(self.scheme.classes)
        return {name: {metric: scores[f"class/{i}/{metric}"] for metric in PER_CLASS} for i, name in names}

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        if len(classes := metrics["classes"]) == 2:
            return f"The positive class is {classes[1]}."
        return f"AUROC, AUPR, specificity, precision and F1 are means over the {len(classes)} classes."


def classes_of(table: pd.DataFrame) -> list[str]:
    """Return the classes of a predictions table, in order."""
    return [name.removeprefix("p_") for name in table if name.startswith("p_")]


def arrays_of(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return a predictions table's class indices, and its probabilities of shape (samples, classes)."""
    classes = classes_of(table)
    return pd.Index(classes).get_indexer(table.label), table[[f"p_{name}" for name in classes]].to_numpy(float)
