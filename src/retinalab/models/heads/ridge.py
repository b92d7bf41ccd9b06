"""Ridge regression for many penalties at once, with leave-one-patient-out predictions in closed form."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

PENALTIES = np.array([0.03, 0.1, 0.3, 1, 3, 10, 30], np.float32)  # in units of the features' total variance
_NEGLIGIBLE = 1e-6  # of the largest eigenvalue: below it, 32 bits give noise


def ridge_regressions(
    features: np.ndarray, truth: np.ndarray, patients: np.ndarray, changes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress each column of `truth`, (samples, columns), on the samples in which it is not NaN.

    Returns:
        For each of `PENALTIES`: `RidgePath.held_out`, and the weight and bias of `RidgePath.coefficients`. They are 0
        for an unknown cell, and for a column that fewer than two patients have.
    """
    held_out, weight, bias = (
        np.zeros((len(PENALTIES), *shape, truth.shape[1]), np.float32)
        for shape in (features.shape[:1], features.shape[1:], ())
    )
    unknown = np.isnan(truth)
    patterns = [column.tobytes() for column in unknown.T]
    for pattern in dict.fromkeys(patterns):
        columns = np.flatnonzero([each == pattern for each in patterns])
        rows = np.flatnonzero(~unknown[:, columns[0]])
        if len(np.unique(patients[rows])) > 1:
            path, targets = RidgePath(features[rows], patients[rows], changes), truth[rows[:, None], columns]
            held_out[:, rows[:, None], columns] = path.held_out(targets)
            weight[..., columns], bias[..., columns] = path.coefficients(targets)
    return held_out, weight, bias


class RidgePath:
    """One decomposition of the features, from which every penalty's fit follows.

    The smaller of the two Gram matrices is decomposed, so with many samples the cost is linear in their number.

    Args:
        features: (samples, features) float32.
        patients: An integer for each sample. A patient's samples are left out together.
        changes: (any, features): changes that should not move a prediction. Each counts as a squared error.
    """

    def __init__(self, features: np.ndarray, patients: np.ndarray, changes: np.ndarray) -> None:
        self._mean, self._patients = features.mean(axis=0), patients
        self._design = centred = np.vstack([features - self._mean, changes])
        self.penalties = PENALTIES * max(features.var(axis=0).sum(), 1e-12)
        is_wide = centred.shape[0] <= centred.shape[1]
        values, vectors = eigh(centred @ centred.T if is_wide else centred.T @ centred, driver="evd")
        kept = values > _NEGLIGIBLE * max(values[-1], 0) + 1e-12
        self._values, vectors = values[kept], vectors[:, kept]
        self._basis = vectors if is_wide else centred @ (vectors / np.sqrt(self._values))

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """Predict each sample of (samples, outputs) without its patient, as (penalties, samples, outputs).

        Each prediction is given as its difference from the other patients' mean. That mean falls as a sample's own
        target rises, so a later fit could read the target from it.
        """
        count, basis = len(targets), self._basis[: len(targets)]
        centred = (targets - targets.mean(axis=0)).astype(np.float32)
        shrinkage = self._values / (self._values + self.penalties[:, None])
        residuals = centred - basis @ (shrinkage[:, :, None] * (basis.T @ centred))
        predicted = np.empty_like(residuals)
        for rows in _by_size(self._patients):
            own, size = basis[rows], rows.shape[1]
            others_mean = -centred[rows].sum(axis=1, keepdims=True) / (count - size)
            for place, factors in enumerate(shrinkage):
                leverage = (own * factors) @ own.mT + 1 / count
                errors = np.linalg.solve(np.eye(size) - leverage, residuals[place][rows])
                predicted[place][rows] = centred[rows] - errors - others_mean
        return predicted

    def coefficients(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights, (penalties, features, outputs), and biases that predict the difference from the mean."""
        centred = (targets - targets.mean(axis=0)).astype(np.float32)
        projected = self._basis[: len(targets)].T @ centred
        weight = self._design.T @ (self._basis @ (projected / (self._values + self.penalties[:, None])[..., None]))
        return weight, -self._mean @ weight


def _by_size(patients: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows of the patients who have equally many samples, as (patients, samples each)."""
    order = np.argsort(patients, kind="stable")
    _, starts, sizes = np.unique(patients[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        yield order[starts[sizes == size, None] + np.arange(size)]
