"""Fitting any head to classes, to several labels or to a number."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
import pandas as pd
from torch import nn

from retinalab.models.branches import EVERYTHING, Branches
from retinalab.models.fitted import Affine, FeatureSet, HeadFit, kind_of_labels, number_scale
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

ANY_LABELS = (Classes, MultiLabel, Continuous)


class Head(Protocol):
    """A learner on fixed features. It may also have these attributes.

    Attributes:
        kinds: The kinds of target that it learns; by default classes and several labels.
        columns: The dataset's own columns that it learns from.
        draws_features: Whether it picks features at random and ignores their scale, as trees do.
    """

    def fit(self, examples: FeatureSet, seed: int) -> HeadFit:
        """Return a module of `Fitted` steps, from features to `examples.n_classes` outputs.

        It is given either classes, for each of which it returns a logit, or a standardised number.
        """


def kinds_of(head: Head) -> tuple[type[Target], ...]:
    """Return the kinds of target that a head learns."""
    return getattr(head, "kinds", (Classes, MultiLabel))


def fit_head(head: Head, examples: FeatureSet, seed: int) -> HeadFit:
    """Fit a head to labels of any kind. It then gives a logit for each class or label, or a number in its own units."""
    return _FITS[kind_of_labels(examples.labels)](head, examples, seed)


def _to_each_label(head: Head, examples: FeatureSet, seed: int) -> HeadFit:
    """Fit a head of two classes to each label's known cells. Its details and history are the means over the labels."""
    fits = [_to_label(head, examples, cells, seed) for cells in examples.labels.T]
    details = pd.DataFrame([fit.details for fit in fits]).mean(numeric_only=True).to_dict()
    searches = [pd.DataFrame(fit.history) for fit in fits if fit.history]
    mean = pd.concat(searches).groupby(level=0).mean().astype(searches[0].dtypes) if searches else pd.DataFrame()
    return HeadFit(Branches.of((EVERYTHING, fit.module) for fit in fits), details, mean.to_dict("records"))


def _to_label(head: Head, examples: FeatureSet, cells: np.ndarray, seed: int) -> HeadFit:
    positives, negatives = np.sum(cells == 1), np.sum(cells == 0)
    if not (positives and negatives):  # nothing can be learned but the smoothed odds
        odds = np.log([(positives + 0.5) / (negatives + 0.5)])
        return HeadFit(Affine(weight=np.zeros((examples.features.shape[1], 1)), bias=odds))
    known = replace(examples, labels=(cells == 1).astype(np.int64), n_classes=2).take(~np.isnan(cells))
    return _followed_by(head.fit(known, seed), Affine(weight=np.array([[-1.0], [1.0]]), bias=np.zeros(1)))


def _to_number(head: Head, examples: FeatureSet, seed: int) -> HeadFit:
    mean, std = number_scale(examples.labels)
    fit = head.fit(replace(examples, labels=(examples.labels - mean) / std), seed)
    return _followed_by(fit, Affine(weight=np.array([[std]]), bias=np.array([mean])))


def _followed_by(fit: HeadFit, step: nn.Module) -> HeadFit:
    return replace(fit, module=nn.Sequential(fit.module, step))


_FITS: dict[type[Target], Callable[[Head, FeatureSet, int], HeadFit]] = {
    Classes: lambda head, examples, seed: head.fit(examples, seed),
    MultiLabel: _to_each_label,
    Continuous: _to_number,
}
