"""How the audit reads each kind of label. The checks themselves know only classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from retinalab.data.sample_table import SampleTable
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel

_FAR_APART = 0.5  # standard deviations; an age or a refraction changes a little between visits


@dataclass(frozen=True)
class Contrast:
    """A division of the rows into classes, which a cue may predict.

    Attributes:
        names: The classes.
        labels: Each row's index among them, or -1 if it has none.
    """

    names: list[str]
    labels: np.ndarray


class ClassLabels:
    """The labels of a dataset with one class for each row."""

    heading = "Classes"

    def __init__(self, samples: SampleTable) -> None:
        self.samples, self.names = samples, samples.scheme.classes

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """What a cue is asked to predict."""
        return [Contrast(self.names, self.samples.labels)]

    def in_words(self, labels: pd.Series) -> pd.Series:
        """Return the text of these labels as a caption shows it."""
        return labels

    def conflicts(self, eyes: pd.Series, files: pd.Series) -> pd.Series:
        """Return whether each row's eye has labels that conflict, given each row's eye and each row's file."""
        return differs(self.samples.table.label, eyes)

    def counts(self) -> Iterator[tuple[str, int, int]]:
        """Yield each class with its numbers of images and patients."""
        (contrast,) = self.contrasts
        for index, name in enumerate(contrast.names):
            yield name, *self._size(contrast.labels == index)

    def _size(self, members: np.ndarray) -> tuple[int, int]:
        return int(members.sum()), len(np.unique(self.samples.patients[members]))


class SeveralLabels(ClassLabels):
    """Several labels, each of which is a contrast among the rows where it is known."""

    heading = "Labels"

    @cached_property
    def contrasts(self) -> list[Contrast]:
        columns = np.nan_to_num(self.samples.labels, nan=-1).astype(int).T
        return [Contrast([f"no {name}", name], column) for name, column in zip(self.names, columns, strict=True)]

    def in_words(self, labels: pd.Series) -> pd.Series:
        def words(cells: np.ndarray) -> str:
            named = [name + "?" * bool(np.isnan(cell)) for name, cell in zip(self.names, cells, strict=True) if cell]
            return " + ".join(named) or "no finding"

        return pd.Series(map(words, self.samples.target.encode(labels)), labels.index, str)

    def conflicts(self, eyes: pd.Series, files: pd.Series) -> pd.Series:
        return (pd.DataFrame(self.samples.labels).groupby(eyes).transform("nunique") > 1).any(axis=1)

    def counts(self) -> Iterator[tuple[str, int, int]]:
        for name, column in zip(self.names, self.samples.labels.T, strict=True):
            yield name, *self._size(column == 1)
            if (unknown := np.isnan(column)).any():
                yield f"{name} unknown", *self._size(unknown)


class Numbers(ClassLabels):
    """A number, whose thirds are the classes."""

    heading = "Values"

    @cached_property
    def contrasts(self) -> list[Contrast]:
        values = self.samples.labels
        # By mid-rank, so that a value that most rows share is a class of its own.
        thirds = (3 * (pd.Series(values).rank().to_numpy() - 0.5) / len(values)).astype(int)
        present, labels = np.unique(thirds, return_inverse=True)
        return [Contrast([f"{('low', 'medium', 'high')[third]} {self.names[0]}" for third in present], labels)]

    def conflicts(self, eyes: pd.Series, files: pd.Series) -> pd.Series:
        values = pd.Series(self.samples.labels)
        spread = values.groupby(eyes).transform("max") - values.groupby(eyes).transform("min")
        return (spread > _FAR_APART * values.std()) | differs(values, files).groupby(eyes).transform("any")

    def counts(self) -> Iterator[tuple[str, int, int]]:
        ranges = pd.Series(self.samples.labels).groupby(self.contrasts[0].labels).agg(["min", "max"]).to_numpy()
        for (name, images, patients), (low, high) in zip(super().counts(), ranges, strict=True):
            yield f"{name}: {low:g} to {high:g}", images, patients


_READ_AS = {Classes: ClassLabels, Masks: ClassLabels, MultiLabel: SeveralLabels, Continuous: Numbers}


def labels_of(samples: SampleTable) -> ClassLabels:
    """Return the audit's reading of a dataset's labels."""
    return _READ_AS[type(samples.target)](samples)


def differs(values: pd.Series, groups: pd.Series) -> pd.Series:
    """Return whether each row's group has more than one value."""
    return values.groupby(groups).transform("nunique") > 1
