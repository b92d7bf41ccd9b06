"""The threshold that reaches a wanted sensitivity on a run's validation predictions."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from retinalab.errors import InputError, listing
from retinalab.inference.ensemble import BUNDLE
from retinalab.run_files import read_record, read_run_table, reading
from retinalab.targets.thresholds import written

_Z = 1.959964  # the normal quantile for a 95% confidence interval


@dataclass(frozen=True)
class Threshold:
    """A decision threshold and its validation scores. A probability of at least `value` predicts `positive`."""

    value: float
    positive: str
    sensitivity: float
    interval: tuple[float, float]
    specificity: float
    patients: int  # those with a positive image

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"Predicting {self.positive} from a probability of {written(self.value)}. In validation that had a "
            f"sensitivity of {self.sensitivity:.3f} (95% interval {low:.2f} to {high:.2f}, from {self.patients} "
            f"positive patients) and a specificity of {self.specificity:.3f}."
        )


def threshold_for(run: Path, label: str, sensitivity: float) -> Threshold:
    """Return the highest threshold whose validation sensitivity for the class `label` reaches `sensitivity`."""
    if not 0 < sensitivity <= 1:
        raise InputError(f"The sensitivity must be above 0 and at most 1, such as 0.95, not {sensitivity:g}.")
    if (run / BUNDLE).exists():
        return _from_bundle(run, label, sensitivity)
    path = run / "val_predictions.csv"
    table = read_run_table(path)
    with reading(path):
        if f"p_{label}" not in table:
            raise ValueError(f"it has no column p_{label}")
    truth = table.label == label if "label" in table else table[f"label_{label}"].dropna() == 1
    table, positive = table.loc[truth.index], truth.to_numpy(bool)
    scores, patients = table[f"p_{label}"].to_numpy(float), table.patient
    if positive.all() or not positive.any():
        raise InputError(f"A threshold needs validation samples with and without {label}, which {path} does not have.")
    ranked = np.sort(scores[positive])[::-1]
    value = float(ranked[np.argmax(np.arange(1, len(ranked) + 1) / len(ranked) >= sensitivity)])
    reached, specificity = float((ranked >= value).mean()), float((scores[~positive] < value).mean())
    # An image may be validated in several folds, and two eyes are not independent, so patients are counted.
    count = patients[positive].nunique()
    return Threshold(value, label, reached, _wilson(reached, count), specificity, count)


def _from_bundle(bundle: Path, label: str, sensitivity: float) -> Threshold:
    saved = read_record(bundle / BUNDLE).get("sensitivities", {})
    if (found := saved.get(label, {}).get(f"{sensitivity:g}")) is None:
        raise InputError(
            f"A bundle has no validation predictions, so it has thresholds of {label} only for these sensitivities: "
            f"{listing(saved.get(label, ())) or 'none'}. Use --threshold, or the run itself."
        )
    return Threshold(**found | {"interval": tuple(found["interval"])})


def _wilson(share: float, count: int) -> tuple[float, float]:
    spread = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4)
    low, high = ((count * share + _Z**2 / 2 + side * spread) / (count + _Z**2) for side in (-1, 1))
    return low, high
