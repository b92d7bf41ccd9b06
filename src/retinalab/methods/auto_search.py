"""The choice of views within one fold, cheap ones first."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from retinalab.methods.auto_features import ViewFeatures
from retinalab.methods.auto_plan import AutoPlan
from retinalab.methods.base import TrainingFold, activated
from retinalab.models.features.view_statistics import View
from retinalab.models.heads.stack import Candidate, Stack
from retinalab.targets.base import higher_is_better

_INNER_FOLDS = 5
_FIELD_MUST_ADD = 0.02  # to the disc crop's AUROC, or to its MAE in standard deviations
_FINER_MAY_COST = 0.01  # in the same units; a view that loses less may be as good as the rest but for chance


@dataclass
class Search:
    """One fold's trials of views."""

    features: ViewFeatures
    fold: TrainingFold

    def __post_init__(self) -> None:
        data = self.fold.data
        self._rows = np.arange(len(data.samples))
        first = data.samples.first_rows(self._rows)
        labels, patients = data.samples.labels[first], data.patients[first]
        inner = self.fold.inner_folds(_INNER_FOLDS)
        self._target, self._labels = data.samples.target, labels[inner.any(axis=0)]
        self.stack = Stack(self._target, labels, patients, inner)
        self.tried: dict[View, list[Candidate]] = {}

    def choose(self, plan: AutoPlan) -> list[View]:
        """Return the views to keep: the disc crop alone if that is enough, or else finer tiles while they help."""
        kept = list(plan.first)
        disc, field = ([view for view in kept if view.frame == frame] for frame in ("disc", "field"))
        if disc and field and self._gain(disc, field) > 0 and self._gain(kept, disc) < _FIELD_MUST_ADD:
            return disc
        for view in plan.further:
            if self._gain([*kept, view], kept) < -_FINER_MAY_COST:
                break
            kept.append(view)
        return kept

    def score(self, views: list[View]) -> float:
        """Return the target's main score of these views' stack, on out-of-fold predictions."""
        logits = self.stack.out_of_fold(self.candidates(views))
        return self._target.point_scores(self._labels, activated(self._target, logits))[self._target.main_metric]

    def candidates(self, views: list[View]) -> list[Candidate]:
        """Return a candidate for each layer of each view."""
        return [each for view in views for each in self._candidates(view)]

    def _gain(self, views: list[View], others: list[View]) -> float:
        difference = self.score(views) - self.score(others)
        if higher_is_better(self._target.main_metric):
            return difference
        return -difference / (float(self._labels.std()) or 1.0)

    def _candidates(self, view: View) -> list[Candidate]:
        if view not in self.tried:
            arguments = (view, self.fold.data, self._rows, self.fold.backend)
            features, (changes, rows) = self.features.of_samples(*arguments), self.features.changes(*arguments)
            changed = self.fold.data.samples.sample_index(self._rows)[rows]
            layers = pairwise(accumulate(self.features.widths(view), initial=0))
            self.tried[view] = [self.stack.candidate(features[:, a:b], changes[:, a:b], changed) for a, b in layers]
        return self.tried[view]
