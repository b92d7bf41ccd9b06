"""Linear steps that are fitted to held-out outputs: calibration, and the stacking of an image with covariates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from retinalab.models.fitted import Affine, kind_of_labels, number_scale
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

MIN_SAMPLES = 30
_LEAST_ERROR = 0.03  # of a standardised number
_ROUNDING = 0.5  # in typical errors; below it the absolute error turns quadratic, which is steadier on few samples
_COVARIATE_PRECISION = 4.0  # a priori, all the covariates' corrections together move an output by about a half


@dataclass(frozen=True)
class _Likelihood:
    """How outputs are judged against labels.

    Attributes:
        loss: From outputs, (samples, width), to the negative log-likelihood and its gradient.
        scales: How many scales a score has: one for all its outputs, or one for each.
        bias_precision: Of the normal prior on each bias.
        mean, std: What the outputs are standardised by before `loss` sees them.
    """

    loss: Callable[[np.ndarray], tuple[float, np.ndarray]]
    scales: int = 1
    bias_precision: float = 1.0
    mean: float = 0.0
    std: float = 1.0


def fit_calibration(logits: np.ndarray, labels: np.ndarray) -> Affine | None:
    """Return the step that calibrates held-out outputs, or None if the samples are too few or all alike.

    Classes get one temperature and a bias each, several labels a temperature and a bias each, and a number a slope
    and an intercept. No order is changed within an output.

    Args:
        logits: (samples, outputs); a number is in its own units.
        labels: As their target encodes them.
    """
    if len(labels) < MIN_SAMPLES or len(np.unique(np.nan_to_num(labels), axis=0)) < 2:
        return None
    return fit_stacking(logits, labels, np.empty((len(labels), 0)), np.empty((0, logits.shape[1])))


def fit_stacking(logits: np.ndarray, labels: np.ndarray, covariates: np.ndarray, effects: np.ndarray) -> Affine:
    """Return the step that weighs held-out outputs against covariates, from (outputs + k) columns to the outputs.

    A priori the two are independent evidence, so their scores are added. Normal priors on the log of each score's
    scale, on corrections to `effects` and on the biases let a few samples change that only a little.

    Args:
        logits, labels: As for `fit_calibration`.
        covariates: (samples, k), standardised.
        effects: (k, outputs): the coefficients of a linear model of the labels on the covariates alone.
    """
    likelihood, (count, width) = _LIKELIHOODS[kind_of_labels(labels)](labels, logits), effects.shape
    mean, std = likelihood.mean, likelihood.std
    scores = np.stack([logits.astype(float) - mean, covariates @ effects]) / std
    sizes = [len(scores) * likelihood.scales, count * width, width]
    precision = np.repeat([1.0, _COVARIATE_PRECISION * count, likelihood.bias_precision], sizes)

    def unpack(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_scales, corrections, bias = np.split(parameters, np.cumsum(sizes[:-1]))
        return np.exp(log_scales).reshape(len(scores), 1, -1), corrections.reshape(count, width), bias

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scales, corrections, bias = unpack(parameters)
        scaled = scales * scores
        loss, slope = likelihood.loss(scaled.sum(axis=0) + covariates @ corrections + bias)
        by_scale = (slope * scaled).reshape(len(scores), -1, likelihood.scales).sum(axis=1)
        gradient = np.r_[by_scale.ravel(), (covariates.T @ slope).ravel(), slope.sum(axis=0)]
        return loss + precision @ parameters**2 / 2, gradient + precision * parameters

    best = minimize(objective, np.zeros(sum(sizes)), jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * sum(sizes)).x
    (of_image, of_covariates), corrections, bias = unpack(best)
    weight = np.vstack([of_image * np.eye(width), of_covariates * effects + std * corrections])
    return Affine(weight=weight, bias=std * bias + mean * (1 - of_image[0]))


def _categorical(labels: np.ndarray, logits: np.ndarray) -> _Likelihood:
    truth = np.eye(logits.shape[1])[labels]

    def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(outputs, axis=1)
        return -(truth * log_p).sum(), np.exp(log_p) - truth

    return _Likelihood(loss)


def _bernoulli(labels: np.ndarray, logits: np.ndarray) -> _Likelihood:
    known, truth = ~np.isnan(labels), labels == 1

    def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        return (np.logaddexp(0, outputs) - truth * outputs)[known].sum(), known * (expit(outputs) - truth)

    # A rare label that was trained with balanced weights needs a large bias.
    return _Likelihood(loss, scales=labels.shape[1], bias_precision=0.1)


def _laplace(labels: np.ndarray, logits: np.ndarray) -> _Likelihood:
    """Judge a number by its absolute errors, as the scores do.

    Least squares would follow a skewed number's few large values, and could leave it worse than guessing the median.
    """
    mean, std = number_scale(labels)
    truth = (labels.astype(float)[:, None] - mean) / std
    typical = np.clip(np.abs(logits[:, 0] - labels).mean() / std, _LEAST_ERROR, 1)

    def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        errors = (outputs - truth) / typical
        rounded = np.hypot(errors, _ROUNDING)
        return rounded.sum(), errors / rounded / typical

    return _Likelihood(loss, mean=mean, std=std)


_LIKELIHOODS: dict[type[Target], Callable[[np.ndarray, np.ndarray], _Likelihood]] = {
    Classes: _categorical,
    MultiLabel: _bernoulli,
    Continuous: _laplace,
}
