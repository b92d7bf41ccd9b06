"""Scores keep their figures on any scale."""

import numpy as np
import pytest

from retinalab.reporting.wording import number


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.8444, "0.844"),
        (0.05, "0.050"),
        (0.00996, "0.010"),
        (-0.00123, "-0.0012"),
        (4.24e-6, "4.2e-06"),
        (-1e-17, "0.000"),
    ],
)
def test_a_score_has_three_decimals_or_two_figures(value, text):
    assert number(value) == text


def test_no_scale_loses_more_than_a_twentieth():
    for value in 10 ** np.random.default_rng(0).uniform(-12, 4, 300):
        assert float(number(value)) == pytest.approx(value, rel=0.05, abs=0)
