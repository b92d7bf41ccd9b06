"""Scores of a predicted number. An error is the prediction minus the label."""

import numpy as np


def number_point_scores(labels: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Return one model's `mae`, `rmse` and `r2`, from two arrays of shape (samples,)."""
    errors, variance = predictions - labels, labels.var()
    squared = float(np.square(errors).mean())
    r2 = 1 - squared / variance if np.ptp(labels) else np.nan
    return {"mae": float(np.abs(errors).mean()), "rmse": squared**0.5, "r2": float(r2)}
