"""Classical classifiers as torch modules, so that a saved model needs no pickle and no scikit-learn."""

import torch
from torch import Tensor

from retinalab.models.fitted import Fitted

_JUMPS = "trees and nearest neighbours change in jumps, so their gradient is zero"


def squared_distances(x: Tensor, points: Tensor) -> Tensor:
    """Return the squared Euclidean distances, (len(x), len(points))."""
    return torch.addmm(x.square().sum(1, keepdim=True) + points.square().sum(1), x, points.T, alpha=-2)


class Relu(Fitted):
    """The activation of an MLP."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x)


class SmoothedLog(Fitted):
    """Turns fractions of votes into logits. No class gets probability 0 from a finite number of votes."""

    floor: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return torch.log(x + self.floor)


class RbfKernel(Fitted):
    """Each input's similarity to each support vector."""

    support: Tensor
    gamma: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return torch.exp(-self.gamma * squared_distances(x, self.support))


class Neighbours(Fitted):
    """The mean of the nearest points' `votes`. `ranks` has an entry for each neighbour."""

    why_no_gradient = _JUMPS

    points: Tensor
    votes: Tensor
    ranks: Tensor

    def forward(self, x: Tensor) -> Tensor:
        nearest = squared_distances(x, self.points).topk(len(self.ranks), largest=False).indices
        return self.votes[nearest].mean(dim=1)


class Trees(Fitted):
    """The sum of the leaves reached in many trees, whose nodes are numbered together.

    A leaf is its own child, and `levels` has an entry for each level of the deepest tree.
    """

    why_no_gradient = _JUMPS

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    left: Tensor
    right: Tensor
    value: Tensor
    levels: Tensor

    def forward(self, x: Tensor) -> Tensor:
        node = self.roots.expand(x.shape[0], -1)
        for _ in range(len(self.levels)):
            goes_left = x.gather(1, self.feature[node]) <= self.threshold[node]
            node = torch.where(goes_left, self.left[node], self.right[node])
        return self.value[node].sum(dim=1)
