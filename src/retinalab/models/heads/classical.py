"""Classical heads: fitted by scikit-learn, then kept as torch modules from features to logits or a number."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn.base import clone
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, SVR
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn

from retinalab.errors import InputError
from retinalab.models.fitted import Affine, FeatureSet, HeadFit
from retinalab.models.heads.any_target import ANY_LABELS
from retinalab.models.heads.estimator_step import Estimator, estimator_scores, predicts_numbers, probe_rows
from retinalab.models.heads.sklearn_layers import Neighbours, RbfKernel, Relu, SmoothedLog, Trees
from retinalab.settings import settings
from retinalab.stratify import assign_parts
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

_NEVER = -20.0  # the logit of a class that the examples lack
_ORDINAL_FOLDS = 10


@settings
class LogisticHead:
    """L2-regularised logistic regression, or ridge regression for a number.

    `balanced` gives each class the same total weight.
    """

    kinds = ANY_LABELS

    c: PositiveFloat = 1.0
    balanced: bool = True

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        model = Ridge(1 / self.c) if examples.is_number else LogisticRegression(alpha=1 / self.c, max_iter=500)
        _fit(model, examples, self.balanced)
        return _head(examples, Affine(weight=np.atleast_2d(model.coef_).T, bias=np.atleast_1d(model.intercept_)))


@settings
class OrdinalHead:
    """For grades: a logistic regression's logits, plus those that follow from a regression on the grade itself.

    The second pools what neighbouring grades have in common, which matters most for the rare ones.
    """

    kinds = (Classes,)

    c: PositiveFloat = 1.0
    ridge: PositiveFloat = 0.5  # of the regression, in units of the features' total variance
    cup_weight: NonNegativeFloat = 0.0  # of the training images' cup-to-disc ratios in the regression's target

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        x, grades, target = examples.features, examples.labels, self._target(examples)
        nominal = _fit(LogisticRegression(alpha=1 / self.c, max_iter=500), examples, balanced=False)
        line = Ridge(self.ridge * max(float(x.var(axis=0).sum()), 1e-12))
        # Held out, since the line fits its own training samples far too well to show how grades overlap.
        folds = assign_parts(-examples.patients, np.zeros_like(grades), [1.0] * _ORDINAL_FOLDS)
        held_out = cross_val_predict(line, x, target, cv=PredefinedSplit(folds))
        steps = LogisticRegression(alpha=0.1).fit(held_out[:, None], grades)
        weight, bias = nominal.coef_.T, nominal.intercept_
        slopes, shares = steps.coef_[:, 0], np.log(np.unique(grades, return_counts=True)[1] / len(grades))
        prior = np.diff(shares) if len(shares) == 2 else shares  # both have it, and it must count once
        # Where there is little to learn, held-out predictions can run against the grade by chance.
        if slopes[-1] > 0:
            line.fit(x, target)
            weight = weight + np.outer(line.coef_, slopes)
            bias = bias + steps.intercept_ + line.intercept_ * slopes - prior
        return _head(examples, Affine(weight=weight, bias=bias))

    @property
    def columns(self) -> list[str]:
        """The dataset's own columns that it learns from."""
        return ["cup_ratio"] if self.cup_weight else []

    def _target(self, examples: FeatureSet) -> np.ndarray:
        """Add the cup-to-disc ratio to the grade, as it tells a borderline eye from a clear one."""
        grades, ratios = examples.labels, examples.columns.get("cup_ratio")
        if ratios is None or np.isnan(ratios).all() or not np.nanstd(ratios):
            return grades
        scores = np.nan_to_num((ratios - np.nanmean(ratios)) / np.nanstd(ratios))
        return grades + self.cup_weight * grades.std() * scores


@settings
class SvmHead:
    """An SVM with an RBF kernel for each class against the rest, or support vector regression."""

    kinds = ANY_LABELS

    c: PositiveFloat = 1.0
    width: PositiveFloat = 1.0  # of the kernel, in units of the features' total variance
    balanced: bool = True
    max_samples: PositiveInt = 6000  # the cost grows with their square

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        strata = np.zeros(len(examples.labels), int) if examples.is_number else examples.labels
        examples = examples.take(_at_most(strata, self.max_samples, seed))
        x, labels, present = examples.features, examples.labels, np.unique(examples.labels)
        gamma = 1 / (self.width * max(float(x.var(axis=0).sum()), 1e-12))
        if examples.is_number:
            machine, targets = SVR(C=self.c, gamma=gamma), [labels]
        else:
            machine = SVC(C=self.c, gamma=gamma, class_weight="balanced" if self.balanced else None)
            targets = [labels == each for each in (present[1:] if len(present) == 2 else present)]
        duals, biases = np.zeros((len(x), len(targets))), np.zeros(len(targets))
        for column, target in enumerate(targets):
            machine.fit(x, target)
            duals[machine.support_, column], biases[column] = machine.dual_coef_[0], machine.intercept_[0]
        used = duals.any(axis=1)
        return _head(examples, RbfKernel(support=x[used], gamma=gamma), Affine(weight=duals[used], bias=biases))


@settings
class KnnHead:
    """The votes of the nearest neighbours by Euclidean distance, or their mean."""

    kinds = ANY_LABELS

    neighbours: PositiveInt = 15

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        count = min(self.neighbours, len(examples.labels))
        votes = examples.targets if examples.is_number else examples.labels[:, None] == np.unique(examples.labels)
        nearest = Neighbours(points=examples.features, votes=votes.astype(np.float32), ranks=np.arange(count))
        return _voting_head(examples, nearest, count)


@settings
class ForestHead:
    """A random forest."""

    kinds, draws_features = ANY_LABELS, True

    trees: PositiveInt = 300
    min_leaf: PositiveInt = 1
    balanced: bool = True

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        # A third of the features at each split is Breiman's choice for regression.
        forest = RandomForestRegressor(max_features=1 / 3) if examples.is_number else RandomForestClassifier()
        forest.set_params(n_estimators=self.trees, min_samples_leaf=self.min_leaf, n_jobs=-1, random_state=seed)
        trees = [estimator.tree_ for estimator in _fit(forest, examples, self.balanced).estimators_]
        votes = _trees(trees, [tree.value[:, 0] / self.trees for tree in trees])
        return _voting_head(examples, votes, self.trees)


@settings
class BoostingHead:
    """Gradient-boosted trees."""

    kinds, draws_features = ANY_LABELS, True

    rounds: PositiveInt = 100
    rate: PositiveFloat = 0.1
    depth: PositiveInt = 3
    balanced: bool = True

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        model = (GradientBoostingRegressor if examples.is_number else GradientBoostingClassifier)(
            n_estimators=self.rounds,
            learning_rate=self.rate,
            max_depth=self.depth,
            max_features="sqrt",
            init="zero",
            random_state=seed,
        )
        rounds = _fit(model, examples, self.balanced).estimators_  # a tree per round and class
        outputs = self.rate * np.eye(rounds.shape[1])
        values = [tree.tree_.value[:, 0] * outputs[column] for (_, column), tree in np.ndenumerate(rounds)]
        return _head(examples, _trees([tree.tree_ for tree in rounds.flat], values))


@settings
class MlpHead:
    """A perceptron with one hidden layer of ReLUs and an L2 penalty."""

    kinds = ANY_LABELS

    hidden: PositiveInt = 64
    penalty: NonNegativeFloat = 1.0
    epochs: PositiveInt = 200

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        perceptron = MLPRegressor if examples.is_number else MLPClassifier
        model = perceptron(
            hidden_layer_sizes=(self.hidden,), alpha=self.penalty, max_iter=self.epochs, random_state=seed
        )
        _fit(model, examples, balanced=False)
        first, last = (Affine(weight=w, bias=b) for w, b in zip(model.coefs_, model.intercepts_, strict=True))
        return _head(examples, first, Relu(), last)


@dataclass(frozen=True)
class EstimatorHead:
    """Fits a clone of `estimator`. Each `random_state` in it that is None takes the fold's seed."""

    estimator: Any

    @property
    def kinds(self) -> tuple[type[Target], ...]:
        """The kinds of target that the estimator learns."""
        return (Continuous,) if predicts_numbers(self.estimator) else (Classes, MultiLabel)

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        import skops.io

        estimator = clone(self.estimator)
        given, width = estimator.get_params(), examples.features.shape[1]
        estimator.set_params(
            **{name: seed for name, value in given.items() if name.endswith("random_state") and value is None},
            **{name: "ovr" for name in given if name.endswith("decision_function_shape")},  # a score for each class
        )
        try:
            scores = estimator_scores(estimator.fit(examples.features, examples.labels), probe_rows(width))
        except ValueError as error:
            size = f"{len(examples.labels)} samples of {width} features"
            raise InputError(f"{type(estimator).__name__} cannot be fitted to {size}: {error}") from error
        classes = len(np.unique(examples.labels))
        if not examples.is_number and scores.shape[1] not in ((2, 1) if classes == 2 else (classes,)):
            raise InputError(f"{type(estimator).__name__} must give one score for each of the {classes} classes.")
        content = np.frombuffer(skops.io.dumps(estimator), np.uint8).copy()
        step = Estimator(content=content, width=width, probe_scores=scores)
        return _head(examples, step, each_class=scores.shape[1] > 1)


def _at_most(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return the rows of a random subset of `count`, which leaves out samples of the commonest classes first."""
    order = np.random.default_rng(seed).permutation(len(labels))
    place_in_class = np.eye(labels.max() + 1, dtype=int)[labels[order]].cumsum(axis=0)[
        np.arange(len(order)), labels[order]
    ]
    return np.sort(order[np.argsort(place_in_class, kind="stable")[:count]])


def _fit(model: Any, examples: FeatureSet, balanced: bool) -> Any:
    is_weighted = balanced and not examples.is_number
    weights = {"sample_weight": compute_sample_weight("balanced", examples.labels)} if is_weighted else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the cap on iterations is part of the recipe
        return model.fit(examples.features, examples.labels, **weights)


def _head(examples: FeatureSet, *steps: nn.Module, each_class: bool = False) -> HeadFit:
    """Add a step that spreads the outputs over all classes. Of two classes, most heads score just the second."""
    if examples.is_number:
        return HeadFit(nn.Sequential(*steps))
    present = np.unique(examples.labels)
    scored = present[1:] if len(present) == 2 and not each_class else present
    bias = np.where(np.isin(np.arange(examples.n_classes), present), 0.0, _NEVER)
    return HeadFit(nn.Sequential(*steps, Affine(weight=np.eye(examples.n_classes)[scored], bias=bias)))


def _voting_head(examples: FeatureSet, mean_vote: nn.Module, voters: int) -> HeadFit:
    """Turn fractions of votes for classes into logits. The mean vote for a number is the prediction itself."""
    logarithm = [] if examples.is_number else [SmoothedLog(floor=0.5 / voters)]
    return _head(examples, mean_vote, *logarithm, each_class=True)


def _trees(trees: list[Any], values: list[np.ndarray]) -> Trees:
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])

    def children(side: str) -> np.ndarray:
        links = [(getattr(tree, side), root) for tree, root in zip(trees, roots, strict=True)]
        return np.concatenate([np.where(child < 0, np.arange(len(child)), child) + root for child, root in links])

    exact = np.concatenate([tree.threshold for tree in trees])
    rounded = exact.astype(np.float32)
    return Trees(
        roots=roots,
        feature=np.concatenate([tree.feature.clip(0) for tree in trees]),
        threshold=np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded),  # the same test in float32
        left=children("children_left"),
        right=children("children_right"),
        value=np.concatenate(values),
        levels=np.arange(max(tree.max_depth for tree in trees)),
    )
