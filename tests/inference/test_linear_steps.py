"""Principal components do not outlive a linear head."""

import numpy as np
import pytest
import torch
from torch import nn

from retinalab.inference.linear_steps import multiplied_out
from retinalab.models.branches import EVERYTHING, Branches
from retinalab.models.covariates import ScaleCovariates, beside
from retinalab.models.fitted import Affine
from retinalab.models.heads.sklearn_layers import Relu


def linear(inputs, outputs, seed=0):
    chance = np.random.default_rng(seed)
    return Affine(weight=chance.normal(size=(inputs, outputs)) / inputs, bias=chance.normal(size=outputs))


@pytest.mark.parametrize("covariates", [0, 2])
@pytest.mark.parametrize("labels", [1, 3])
def test_the_product_predicts_the_same_from_one_direction_for_each_output(covariates, labels):
    x = torch.from_numpy(np.random.default_rng(0).normal(size=(8, 50 + covariates))).float()
    x[0, 50:] = torch.nan
    first = beside(linear(50, 20), ScaleCovariates.fit(x[:, 50:].numpy())) if covariates else linear(50, 20)
    heads = [nn.Sequential(linear(20 + covariates, 1, seed), linear(1, 1)) for seed in range(labels)]
    steps = [first, *(heads[0] if labels == 1 else [Branches.of((EVERYTHING, head) for head in heads)])]
    merged = multiplied_out(steps)
    torch.testing.assert_close(nn.Sequential(*merged)(x), nn.Sequential(*steps)(x))
    assert max(len(each.bias) for each in nn.Sequential(*merged).modules() if isinstance(each, Affine)) == labels
    assert multiplied_out(merged) == merged


def test_steps_stay_apart_across_a_rectifier_and_where_they_widen():
    steps = [linear(50, 20), linear(20, 30), Relu(), linear(30, 1)]
    assert multiplied_out(steps) == steps
