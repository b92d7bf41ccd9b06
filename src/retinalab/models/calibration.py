"""A temperature and a bias per class, fitted to held-out logits."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from retinalab.models.fitted import Affine

MIN_SAMPLES = 30
_PRIOR = 1.0  # a unit normal prior on the log temperature and the biases: a few samples move them little


def fit_calibration(logits: np.ndarray, labels: np.ndarray) -> Affine | None:
    """Return the step that calibrates these logits, or None if there are too few samples or only one class."""
    if len(labels) < MIN_SAMPLES or len(np.unique(labels)) < 2:
        return None
    logits = logits.astype(np.float64)
    truth = np.eye(logits.shape[1])[labels]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(parameters[0]) * logits
        log_p = log_softmax(scaled + parameters[1:], axis=1)
        slope = np.exp(log_p) - truth
        gradient = np.r_[(slope * scaled).sum(), slope.sum(axis=0)] + _PRIOR * parameters
        return -(truth * log_p).sum() + _PRIOR * (parameters @ parameters) / 2, gradient

    start = np.zeros(1 + logits.shape[1])
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start)).x
    return Affine(weight=np.exp(best[0]) * np.eye(logits.shape[1]), bias=best[1:])
