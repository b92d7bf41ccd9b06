"""Scoring a predictions table: every score with its interval, by fold, by patient and by subgroup."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import Row, best_of
from scipy.special import softmax

from retinalab.evaluation.operating_point import ThresholdConfig, choose_operating_point
from retinalab.evaluation.summary import summarise
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme


def predictions(count: int, target: Classes, columns: int) -> pd.DataFrame:
    """Return five folds of patients with two eyes. Of the own columns, half have five groups and half are numbers."""
    random, patients = np.random.default_rng(0), np.arange(count) // 2
    labels = random.integers(target.outputs, size=count)
    logits = random.normal(size=(count, target.outputs)) + np.eye(target.outputs)[labels]
    samples = {"id": np.arange(count).astype(str), "patient": patients.astype(str), "repeat": 0, "fold": patients % 5}
    table = pd.DataFrame(samples | {"label": np.take(target.scheme.classes, labels)})
    given = {f"column_{n}": random.integers(100 if n % 2 else 5, size=count).astype(str) for n in range(columns)}
    return target.prediction_table(table, softmax(logits, axis=1)).assign(**given)


def seconds(count: int, classes: int, columns: int) -> float:
    target = Classes(LabelScheme.of("", *"abcde"[:classes], ordered=True))
    table = predictions(count, target, columns)

    def score() -> None:
        point = choose_operating_point(ThresholdConfig(), table, table)
        subgroups = [name for name in table if name.startswith("column_")]
        summarise(point.apply(table) if point else table, target, table, point=point, subgroups=subgroups)

    return best_of(score, 2)


def rows() -> Iterator[Row]:
    for count, classes, columns in ((500, 2, 0), (50_000, 2, 10), (50_000, 5, 10)):
        what = f"Score {count:,} predictions of {classes} classes" + f", by {columns} columns" * bool(columns)
        yield what, seconds(count, classes, columns), "", math.nan
