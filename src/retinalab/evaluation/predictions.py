"""The predictions table, from which every score and report is computed."""

from pathlib import Path

import numpy as np
import pandas as pd

from retinalab.run_files import read_run_table


def prediction_table(samples: pd.DataFrame, probabilities: np.ndarray, classes: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "id": samples.id,
            "image": samples.image.where(samples.image != "", samples.faf),
            "patient": samples.patient,
            "repeat": 0,
            "fold": 0,
            "label": samples.label,
            "prediction": np.array(classes)[probabilities.argmax(axis=1)],
        }
    )
    return table.assign(**{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)})


def read_predictions(path: Path) -> pd.DataFrame:
    """Read a predictions table, or refuse one that is damaged."""
    return read_run_table(path)


def classes_of(table: pd.DataFrame) -> list[str]:
    return [name.removeprefix("p_") for name in table if name.startswith("p_")]


def arrays_of(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Class indices, and probabilities of shape (samples, classes)."""
    classes = classes_of(table)
    labels = pd.Index(classes).get_indexer(table.label)
    return labels, table[[f"p_{name}" for name in classes]].to_numpy(float)
