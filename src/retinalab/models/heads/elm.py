"""The extreme learning machine: a random or searched hidden layer under a least-squares output layer."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import ConfigDict, Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor
from torch.nn.functional import cross_entropy

from retinalab.models.fitted import FeatureSet, Fitted, HeadFit
from retinalab.models.heads.any_target import ANY_LABELS
from retinalab.models.heads.reduction import moments
from retinalab.models.heads.search import Search
from retinalab.stratify import assign_parts

FOLDS = 3
SEARCH_SAMPLES = 3000  # enough to rank hidden layers; the output weights still see every sample
BLOCK = 2**23  # values in the hidden matrices at a time
EPSILON = torch.finfo(torch.float32).eps


class Elm(Fitted):
    """Maps features (batch, features) to logits (batch, classes), or to a number (batch, 1)."""

    mean: Tensor  # (features,)
    gain: Tensor  # one factor, which keeps the sigmoids out of saturation
    input_weight: Tensor  # (features, hidden), in [-1, 1]
    input_bias: Tensor  # (hidden,), in [-1, 1]
    output_weight: Tensor  # (hidden, classes), fitted to one-hot targets
    sharpness: Tensor  # the inverse temperature, which turns those scores into logits
    output_bias: Tensor  # (classes,), zero but for the classes that had no examples

    def hidden(self, x: Tensor) -> Tensor:
        return torch.sigmoid((x - self.mean) * self.gain @ self.input_weight + self.input_bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.hidden(x) @ self.output_weight * self.sharpness + self.output_bias


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class ElmHead:
    """Fits an `Elm` with `hidden` sigmoid units.

    `ridge` weighs the squared output weights against the summed squared error; 0 gives the pseudo-inverse.
    `search` tunes the hidden layer for the least squared error on held-out patients; None leaves it random.
    `balanced` gives each class the same total weight.
    """

    kinds = ANY_LABELS

    hidden: PositiveInt = 32
    ridge: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0
    search: Search | None = None
    balanced: bool = False

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        """Return the fitted `Elm`, its diagnostics and the search's history."""
        x = examples.features
        labels = np.zeros(len(x), int) if examples.is_number else examples.labels  # a number's samples weigh the same
        rng = np.random.default_rng(seed)
        counts = np.bincount(labels, minlength=examples.n_classes)
        weights = len(x) / (np.count_nonzero(counts) * counts[labels]) if self.balanced else np.ones(len(x))
        mean, variance = moments(x)
        # Uniform weights have variance 1/3, so this gives a unit's input a variance of 1 on average.
        gain = math.sqrt(3 / (variance.sum() or 1))
        validator = _CrossValidator(examples, weights, mean, gain, self.hidden, self.ridge, rng)

        dims = self.hidden * (len(mean) + 1)
        point, history = rng.uniform(-1, 1, dims), []
        if self.search is not None:
            found = self.search.minimise(validator.fitness, dims, (-1.0, 1.0), int(rng.integers(2**32)))
            point = found.point
            history = [{"iteration": t, "fitness": value} for t, value in enumerate(found.curve.tolist(), 1)]

        layer = point.reshape(self.hidden, -1).T
        output_bias = np.where(counts > 0, 0, -math.log(len(x) + 1))  # an absent class gets odds below 1 / samples
        elm = Elm(
            mean=mean,
            gain=gain,
            input_weight=layer[:-1],
            input_bias=layer[-1],
            output_weight=np.zeros((self.hidden, examples.n_classes)),
            sharpness=1.0 if examples.is_number else validator.sharpness(point, counts > 0),
            output_bias=output_bias,
        )
        condition = _fit_output(elm, examples, weights, self.ridge)
        details = {"output_weight_norm": float(elm.output_weight.norm()), "condition_number": condition}
        return HeadFit(elm, details, history)


def _fit_output(elm: Elm, examples: FeatureSet, weights: np.ndarray, ridge: float) -> float:
    """Set the output weights by weighted ridge regression; return the hidden matrix's condition number."""
    units, classes = elm.output_weight.shape
    plain, weighted = torch.empty(0, units).double(), torch.empty(0, units + classes).double()
    targets, step = examples.targets, max(units, BLOCK // (len(elm.mean) + 8 * (units + classes)))
    for start in range(0, len(weights), step):
        rows = slice(start, start + step)
        hidden = elm.hidden(torch.tensor(examples.features[rows], dtype=torch.float32)).double()
        system = torch.hstack([hidden, torch.from_numpy(targets[rows])])
        # A triangular factor stands for all the rows so far, without squaring the condition number.
        plain = _qr_update(plain, hidden)
        weighted = _qr_update(weighted, system * torch.from_numpy(weights[rows, None]).sqrt())

    left, singular, right = torch.linalg.svd(weighted[:, :units], full_matrices=False)
    inverse = torch.where(singular > 10 * EPSILON * singular[0], singular / (singular**2 + ridge), 0)
    elm.output_weight.copy_(right.T * inverse @ left.T @ weighted[:, units:])
    singular = torch.linalg.svdvals(plain)
    return float(singular[0] / singular[-1].clamp(min=1e-16 * singular[0]))  # finite, for JSON


def _qr_update(*blocks: Tensor) -> Tensor:
    return torch.linalg.qr(torch.vstack(blocks), mode="r").R


class _CrossValidator:
    """Scores hidden layers by cross-validation over patients, a whole population in one solve.

    Every sample is held out once, which a search overfits less than it does a single held-out part.
    """

    def __init__(
        self,
        examples: FeatureSet,
        weights: np.ndarray,
        mean: np.ndarray,
        gain: float,
        hidden: int,
        ridge: float,
        rng: np.random.Generator,
    ) -> None:
        fold = _patient_folds(examples, rng)
        parts = [rng.permutation(np.flatnonzero(fold == f))[: SEARCH_SAMPLES // FOLDS] for f in range(FOLDS)]
        # The folds are padded to one length with samples of no weight.
        rows = np.zeros((FOLDS, max(map(len, parts))), dtype=int)
        root = np.zeros((FOLDS, 1, rows.shape[1]))
        for f, part in enumerate(parts):
            rows[f, : len(part)], root[f, 0, : len(part)] = part, np.sqrt(weights[part])
        x = torch.from_numpy((examples.features[rows.ravel()] - mean) * gain).float()
        self.inputs = torch.vstack([x.T, torch.ones(len(x))])  # (features + 1, folds * samples)
        self.root = torch.from_numpy(root).float()  # the weights' square roots, (folds, 1, samples)
        self.one_hot = torch.from_numpy(examples.targets[rows]).float().mT
        self.targets = (self.one_hot * self.root).contiguous()  # (folds, classes, samples)
        self.hidden, self.ridge = hidden, ridge

    def fitness(self, points: np.ndarray) -> np.ndarray:
        """Return each hidden layer's weighted out-of-fold squared error, (points,)."""
        batch_size = max(1, BLOCK // (self.hidden * (self.inputs.shape[1] + FOLDS * self.hidden)))
        errors = [
            (self._scores(some) - self.targets).square().sum(dim=(1, 2, 3))
            for some in torch.from_numpy(points).float().split(batch_size)
        ]
        return (torch.cat(errors) / self.root.square().sum()).numpy()

    def sharpness(self, point: np.ndarray, present: np.ndarray) -> float:
        """Return the inverse temperature that minimises the out-of-fold log loss."""
        real = self.root[:, 0] > 0
        root = self.root[:, 0][real]
        scores = self._scores(torch.from_numpy(point).float()[None])[0].mT[real][:, present] / root[:, None]
        one_hot = self.one_hot.mT[real][:, present]
        factors = np.geomspace(0.25, 64, 49).tolist()
        # As in Platt scaling, soft targets keep a few separable samples from claiming certainty.
        soft = 2 / (len(root) + 2)
        losses = [cross_entropy(f * scores, one_hot, reduction="none", label_smoothing=soft) for f in factors]
        return factors[int((torch.stack(losses) @ root.square()).argmin())]

    def _scores(self, points: Tensor) -> Tensor:
        """Return the out-of-fold outputs times `root`, as (points, folds, classes, samples)."""
        hidden = (points.reshape(-1, len(self.inputs)) @ self.inputs).sigmoid_()
        hidden = hidden.view(len(points), self.hidden, FOLDS, -1).transpose(1, 2).contiguous().mul_(self.root)
        gram, cross = hidden @ hidden.mT, hidden @ self.targets.mT
        total = gram.sum(dim=1, keepdim=True)
        # A ridge below the rounding error of these products would leave them singular.
        floor = 10 * EPSILON * total.diagonal(dim1=-2, dim2=-1).sum(dim=-1, keepdim=True)
        gram = total - gram
        gram.diagonal(dim1=-2, dim2=-1).add_(floor.clamp(min=self.ridge))
        output = torch.linalg.solve_ex(gram, cross.sum(dim=1, keepdim=True) - cross).result
        return output.mT @ hidden


def _patient_folds(examples: FeatureSet, rng: np.random.Generator) -> np.ndarray:
    """Return each sample's fold. Patients are shuffled within each class, which stratifies the folds."""
    _, first, patient = np.unique(examples.patients, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first)), examples.labels[first]))
    return assign_parts(order.argsort(), np.zeros_like(order), [1.0] * FOLDS)[patient]
