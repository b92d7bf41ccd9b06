"""A binary mask for each structure in an image."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from retinalab.targets.base import Target
from retinalab.targets.cup_ratio import ratios_of, without_ratio
from retinalab.targets.estimate import Estimate, mean_over_classes
from retinalab.targets.label_scheme import LabelScheme, presence
from retinalab.targets.pixel_metrics import confusion_counts, image_dice, image_mean, pixel_estimates, pixel_scores
from retinalab.targets.structures import ANATOMY, CUP, DISC

if TYPE_CHECKING:
    from torch import Tensor

# The headings of this kind's own columns: those of whole numbers, of scores that may be empty, and of text.
COUNT_COLUMN = r"(tp|fp|fn|tn)(_.+)?"
SCORE_COLUMN = r"dice(_.+)?|vcdr(_reference)?"
HISTOGRAM_COLUMN = r"lesion|background|logits_(in|out)_.+"
MASK_TEXT_COLUMN = re.compile(f"{HISTOGRAM_COLUMN}|vcdr_reason")
_COUNTS, _HISTOGRAMS = ("tp", "fp", "fn", "tn"), ("logits_in", "logits_out")
_OF_ONE_LESION = dict(zip(_HISTOGRAMS, ("lesion", "background"), strict=True))


@dataclass(frozen=True)
class Masks(Target):
    """The pixels of one or more structures, which may overlap.

    The two classes say whether an image has any. Only for a single lesion is that also a finding about the image.
    """

    kind = "masks"
    needs = "masks"
    main_metric = "aupr"
    epoch_metrics = ("f1", "aupr")
    least_classes = 1
    marker = "tp"

    def __post_init__(self) -> None:
        if self.has_anatomy:  # which is compared by Dice in the literature, as lesions are by AUPR
            object.__setattr__(self, "main_metric", "dice")

    @classmethod
    def of(cls, structures: Sequence[str]) -> Self:
        """Return the target that marks these structures, such as `("disc", "cup")`."""
        if len(structures) == 1 and structures[0] not in ANATOMY:
            return cls(presence(structures[0]))
        return cls(LabelScheme.of("+".join(structures), "unmarked", "marked"))

    @classmethod
    def describes(cls, table: pd.DataFrame) -> bool:
        return any(name == cls.marker or name.startswith("logits_in_") for name in table)

    @classmethod
    def of_table(cls, table: pd.DataFrame, ordered: bool) -> Self:
        if structures := [name.removeprefix("logits_in_") for name in table if name.startswith("logits_in_")]:
            return cls.of(structures)
        labels = set(table.get("label", ()))
        return cls(presence(max(labels, key=len).removeprefix("no_") if labels else "lesion"))

    @property
    def is_one_lesion(self) -> bool:
        """Whether it is a single lesion, so that an image is positive or not."""
        return self.scheme == presence(self.scheme.measure)

    @property
    def structures(self) -> tuple[str, ...]:
        """The structures' names, in the order of a network's outputs."""
        return (self.scheme.measure,) if self.is_one_lesion else tuple(self.scheme.measure.split("+"))

    @property
    def anatomy(self) -> tuple[str, ...]:
        """The structures that every eye has. They are scored at their mask files' own resolution."""
        return () if self.is_one_lesion else tuple(name for name in self.structures if name in ANATOMY)

    @property
    def has_anatomy(self) -> bool:
        return bool(self.anatomy)

    @property
    def has_classes(self) -> bool:  # type: ignore[override]
        """Whether it says anything of an image that it is marked, which all are for anatomy."""
        return not self.has_anatomy

    @property
    def has_ratio(self) -> bool:
        """Whether it gives a cup-to-disc ratio."""
        return {DISC, CUP} <= set(self.anatomy)

    @property
    def outputs(self) -> int:
        return len(self.structures)

    def label_summary(self, labels: pd.Series) -> str:
        return super().label_summary(labels) if self.is_one_lesion else f"masks of {', '.join(self.structures)}"

    def required_classes(self, labels: Collection[str]) -> set[str]:
        return set(labels) - {self.scheme.classes[0]}  # a segmenter can learn without healthy eyes

    @staticmethod
    def activation(logits: Tensor) -> Tensor:
        return logits.mean(dim=0).sigmoid()

    def column(self, name: str, structure: str) -> str:
        """Return the heading of a structure's `tp`, `dice` and so on in a predictions table."""
        return _OF_ONE_LESION.get(name, name) if self.is_one_lesion else f"{name}_{structure}"

    def prediction_table(self, samples: pd.DataFrame, counts: np.ndarray) -> pd.DataFrame:
        """Add Dice and the pixel counts to the samples' columns, from `histograms` (samples, structures, 2, BINS)."""
        layers = counts.reshape(len(counts), self.outputs, 2, -1).swapaxes(0, 1)
        numbers, texts = {}, {}
        for structure, layer in zip(self.structures, layers, strict=True):
            for name, values in zip((*_COUNTS, "dice"), (*confusion_counts(layer), image_dice(layer)), strict=True):
                numbers[self.column(name, structure)] = values
            for side, name in enumerate(_HISTOGRAMS):
                texts[self.column(name, structure)] = [" ".join(map(str, row)) for row in layer[:, side].tolist()]
        return samples.assign(**numbers, **texts)

    def counts(self, table: pd.DataFrame, structure: str) -> np.ndarray:
        """Return a structure's histograms in a predictions table, (samples, 2, BINS)."""
        sides = [np.loadtxt(table[self.column(name, structure)].tolist(), np.int64, ndmin=2) for name in _HISTOGRAMS]
        return np.stack(sides, axis=1).astype(float)

    def dice(self, table: pd.DataFrame, structure: str) -> np.ndarray:
        """Return each row's Dice for a structure, or NaN where its reference is empty."""
        return image_dice(self.counts(table, structure))

    @property
    def gap_metrics(self) -> tuple[str, ...]:
        return ("dice", *["vcdr_mae"] * self.has_ratio) if self.has_anatomy else ("aupr", "f1")

    def estimates(
        self, table: pd.DataFrame, folds: np.ndarray, patients: np.ndarray, count: int
    ) -> dict[str, Estimate]:
        each = {name: pixel_estimates(self.counts(table, name), folds, patients, count) for name in self.structures}
        estimates = first = each[self.structures[0]]
        if len(each) > 1:
            estimates = {key: mean_over_classes([scores[key] for scores in each.values()]) for key in first}
            estimates |= {f"{key}/{name}": value for name, scores in each.items() for key, value in scores.items()}
        if self.has_ratio:
            estimates["vcdr_mae"] = image_mean(
                np.abs(ratios_of(table) - table.vcdr_reference.to_numpy(float)), patients, count
            )
        return estimates

    def per_class(self, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
        grouped: dict[str, dict[str, Any]] = {}
        for key, value in scores.items():
            if (parts := key.partition("/"))[2]:
                grouped.setdefault(parts[2], {})[parts[0]] = value
        return grouped

    def summary(self, table: pd.DataFrame, scores: dict[str, Any], intervals: dict[str, Any]) -> dict[str, Any]:
        first = (table.repeat == table.repeat.min()).to_numpy()
        counts = np.stack([self.counts(table, name) for name in self.structures])
        baseline = self._baseline(counts)
        entries = {
            "classes": [],
            "majority_class": "background",
            "anatomy": list(self.anatomy),
            "structures": {
                name: {
                    "images": int(histogram[first, 0].any(axis=1).sum()),
                    **self.per_class(scores).get(name, scores),
                    "ci95": self.per_class(intervals).get(name, intervals),
                }
                for name, histogram in zip(self.structures, counts, strict=True)
            },
        }
        if self.has_ratio:
            reference = table.vcdr_reference.astype(float)
            baseline["vcdr_mae"] = (reference - reference.median()).abs().mean()
            entries["no_ratio"] = table.id[table.vcdr.isna()].nunique()
            entries["no_cup"] = table.id[reference == 0].nunique()
        return entries | {"baseline": baseline}

    def _baseline(self, counts: np.ndarray) -> dict[str, float]:
        """Score marking nothing or, as any model would beat that Dice, marking every pixel for anatomy."""
        guessed = np.zeros_like(counts)
        guessed[..., -1 if self.has_anatomy else 0] = counts.sum(axis=3)
        scores = pd.DataFrame(pixel_scores(guessed.sum(axis=1)), self.structures)
        scores["dice"] = pd.DataFrame(map(image_dice, guessed), self.structures).mean(axis=1)
        each = {f"dice/{name}": value for name, value in scores.dice.items() if self.outputs > 1}
        return scores.mean().to_dict() | each

    @classmethod
    def averaging(cls, metrics: dict[str, Any]) -> str:
        structures, anatomy = metrics.get("structures", ()), metrics.get("anatomy", ())
        size = f"at {metrics['size']} px" if metrics.get("size") else "at the model's resolution"
        if anatomy:
            size = "at the mask files' own resolution" + f" (lesions {size})" * (len(anatomy) < len(structures))
        if not structures:  # format 1 has pooled scores only
            return f"Pixels inside the field of view are pooled over images, {size}."
        return (
            f"Pixels inside the field of view are scored {size}. Dice is the mean over the images that have the "
            "structure; the other scores pool all images' pixels, so F1 is the pooled Dice."
            + " Overall scores are means over the structures." * (len(structures) > 1)
            + without_ratio(metrics)
            + f" The masks of {metrics.get('no_cup')} of the images mark no cup, so their reference ratio is 0."
            * bool(metrics.get("no_cup"))
        )
