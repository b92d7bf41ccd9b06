"""Ridge regressions on several sets of features, stacked on their leave-one-patient-out predictions.

Every part is linear, so the whole stack is one affine step that holds no training sample.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from retinalab.models.fitted import Affine
from retinalab.models.heads.ridge import ridge_regressions
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

Line = tuple[np.ndarray, np.ndarray]  # a weight and a bias
Link = Callable[[np.ndarray, np.ndarray], Line]  # from the stacked scores and the targets
Task = tuple[slice, Link]  # columns that share their penalties and weights: the classes, one label, or the number

_EVEN_SHARES = 30.0  # draws the stack's weights towards equal ones, with the force of so many samples
_CAMERA_PENALTY = 1.0  # of a change between an image and its altered copy, against an error in the target


@dataclass(frozen=True)
class Candidate:
    """The ridge regressions of one set of features. Every array has the penalties on its first axis.

    Attributes:
        held_out: (penalties, samples, columns): each sample's scores from a fit without its patient.
        weight, bias: (penalties, features, columns) and (penalties, columns), from the raw features to the scores.
        inner: For each inner fold, `held_out` of a fit to the other samples alone, and its scores of the fold's own.
    """

    held_out: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    inner: list[tuple[np.ndarray, np.ndarray]]


class Stack:
    """The labels of a fold's samples, to which candidates are fitted and then stacked.

    Args:
        target: What is predicted.
        labels: The samples' encoded labels.
        patients: An integer for each sample.
        inner: (inner folds, samples): whether each inner fold holds a sample out.
    """

    def __init__(self, target: Target, labels: np.ndarray, patients: np.ndarray, inner: np.ndarray) -> None:
        self._truth, self._tasks = _TASKS[type(target)](labels, target.outputs)
        self._patients, self._inner = patients, inner

    def candidate(self, features: np.ndarray, changes: np.ndarray, changed: np.ndarray) -> Candidate:
        """Fit one set of features, (samples, features). `changes` are what another camera adds to samples `changed`."""

        def fitted(known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            # A held-out sample's own copy would average its noise away, which no new image enjoys.
            own, moves = features[known], changes[known[changed]]
            mean, spread = own.mean(axis=0), own.std(axis=0)
            gain = 1 / (spread + 1e-3 * spread.mean() + 1e-6)
            moves = moves * gain * (_CAMERA_PENALTY * len(own) / max(len(moves), 1)) ** 0.5
            truth, patients = self._truth[known], self._patients[known]
            held_out, weight, bias = ridge_regressions((own - mean) * gain, truth, patients, moves)
            weight *= gain[:, None]
            return held_out, weight, bias - mean @ weight

        # Refitted, since leave-one-out scores hold the other samples' labels, and would flatter a stack of them.
        inner = []
        for unseen in self._inner:
            held_out, weight, bias = fitted(~unseen)
            inner.append((held_out, features[unseen] @ weight + bias[:, None]))
        return Candidate(*fitted(np.ones(len(features), bool)), inner)

    def out_of_fold(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """Return the logits of the samples that an inner fold holds out, each from a whole stack made without it."""
        logits = np.zeros(self._truth.shape, np.float32)
        for number, own in enumerate(self._inner):
            held_out, unseen = map(np.stack, zip(*(each.inner[number] for each in candidates), strict=True))
            for columns, link in self._tasks:
                choice = _choose(held_out[..., columns], self._truth[~own, columns], link)
                logits[own, columns] = sum(choice.mixed(unseen[..., columns])) + choice.link[1]
        return logits[self._inner.any(axis=0)]

    def fit(self, candidates: Sequence[Candidate]) -> tuple[Affine, np.ndarray]:
        """Return the step from the candidates' features, side by side, to logits; and each one's share of the stack."""
        held_out, weights, biases, shares = np.stack([each.held_out for each in candidates]), [], [], []
        for columns, link in self._tasks:
            choice = _choose(held_out[..., columns], self._truth[:, columns], link)
            weights.append(np.vstack(choice.mixed([each.weight[..., columns] for each in candidates])))
            biases.append(sum(choice.mixed([each.bias[..., columns] for each in candidates])) + choice.link[1])
            shares.append(choice.shares)
        return Affine(weight=np.hstack(weights), bias=np.concatenate(biases)), np.mean(shares, axis=0)


@dataclass(frozen=True)
class _Choice:
    penalties: np.ndarray  # an index for each candidate
    gains: np.ndarray
    shares: np.ndarray
    link: Line

    def mixed(self, arrays: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Return each candidate's part of the logits, or of their weights, from its (penalties, ..., columns)."""
        chosen = zip(arrays, self.penalties, self.gains, strict=True)
        return [gain * array[penalty] @ self.link[0] for array, penalty, gain in chosen]


def _choose(scores: np.ndarray, truth: np.ndarray, link: Link) -> _Choice:
    """Choose the stack of one task, from held-out scores of shape (candidates, penalties, samples, columns)."""
    known = ~np.isnan(truth[:, 0])
    targets, scores, count = truth[known].astype(float), scores[:, :, known].astype(float), len(scores)
    even = np.full(count, 1 / count)
    if not len(targets):
        return _Choice(np.zeros(count, int), 0 * even, even, link(targets, targets))
    centred, flat = (targets - targets.mean(axis=0)).ravel(), scores.reshape(*scores.shape[:2], -1)
    norms = np.linalg.norm(flat, axis=2) + 1e-12
    # By correlation, as the stack makes up for the scale that a large penalty takes away.
    penalties = (flat @ centred / norms).argmax(axis=1)
    norms = norms[np.arange(count), penalties]
    units = flat[np.arange(count), penalties] / norms[:, None]
    # The candidates are much alike, so on few samples their best weights are mostly noise.
    mean, pull = even @ units, np.sqrt(_EVEN_SHARES / len(targets))
    size = max(mean @ centred / (mean @ mean + 1e-12), 0.01 * np.linalg.norm(centred), 1e-12)
    weights = nnls(np.vstack([units.T, pull * np.eye(count)]), np.r_[centred, pull * size * even])[0]
    weights = weights if weights.any() else size * even
    stacked = (weights @ units).reshape(targets.shape)
    return _Choice(penalties, weights / norms * (norms > 1e-9), weights / weights.sum(), link(stacked, targets))


def _to_classes(scores: np.ndarray, truth: np.ndarray) -> Line:
    """Apply linear discriminant analysis to the scores, by which a rare grade borrows from those beside it."""
    counts, classes = truth.sum(axis=0), truth.shape[1]
    prior = (counts + 0.5) / (counts + 0.5).sum()
    # Calibrated scores have these class means, which steady those of rare classes.
    spread = scores.T @ scores / max(len(scores), 1)
    means = (truth.T @ scores + _EVEN_SHARES * spread / prior[:, None]) / (counts[:, None] + _EVEN_SHARES)
    errors = scores - truth @ means
    within = errors.T @ errors / max(len(scores), 1)
    weight = np.linalg.solve(within + (0.01 * np.trace(spread) / classes + 1e-12) * np.eye(classes), means.T)
    return weight, np.log(prior) - (means * weight.T).sum(axis=1) / 2


def _to_log_odds(scores: np.ndarray, truth: np.ndarray) -> Line:
    weight, bias = _to_classes(scores * [-1, 1], np.hstack([1 - truth, truth]))
    return np.diff(np.diff(weight, axis=0)), np.diff(bias)


def _to_number(scores: np.ndarray, truth: np.ndarray) -> Line:
    return np.ones((1, 1)), truth.sum(axis=0) / max(len(truth), 1)


def _each_column(count: int, link: Link) -> list[Task]:
    return [(slice(column, column + 1), link) for column in range(count)]


# For each kind of target, the columns that are regressed on, with NaN for what is unknown; and their tasks.
_TASKS: dict[type[Target], Callable[[np.ndarray, int], tuple[np.ndarray, list[Task]]]] = {
    Classes: lambda labels, count: (np.eye(count)[labels], [(slice(count), _to_classes)]),
    MultiLabel: lambda labels, count: (labels, _each_column(count, _to_log_odds)),
    Continuous: lambda labels, count: (labels[:, None], _each_column(count, _to_number)),
}
