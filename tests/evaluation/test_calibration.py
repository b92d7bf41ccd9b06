import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve

from evaluation.cohorts import cohort, scored, table_of
from retinalab.evaluation.calibration import calibration, decision_curve
from retinalab.evaluation.curves import reliability


@pytest.mark.parametrize("sharpness", [0.5, 3])
def test_the_slope_and_intercept_agree_with_statsmodels(sharpness):
    table = cohort(0, 400, eyes=2)
    table = table.assign(p_ill=expit(sharpness * logit(table.p_ill)))
    ill, stated = 1.0 * (table.label == "ill"), logit(table.p_ill)
    models = {
        "slope": sm.GLM(ill, sm.add_constant(stated), sm.families.Binomial()),
        "intercept": sm.GLM(ill, np.ones(len(ill)), sm.families.Binomial(), offset=stated),
    }
    found = calibration(table)["ill"]
    for name, model in models.items():
        fits = model.fit(), model.fit(cov_type="cluster", cov_kwds={"groups": table.patient.astype(int)})
        assert found[name] == pytest.approx(fits[0].params.iloc[-1])
        assert np.ptp(found["ci95"][name]) == pytest.approx(2 * 1.96 * max(fit.bse.iloc[-1] for fit in fits), rel=0.02)


def test_repeats_do_not_narrow_the_interval():
    table = cohort(1)
    twice = calibration(pd.concat([table, table.assign(repeat=1)]))["ill"]
    assert twice["ci95"]["slope"] == pytest.approx(calibration(table)["ill"]["ci95"]["slope"])


@pytest.mark.parametrize("scores", [[0, 0.2, 0.8, 1], [0.5] * 4])
def test_classes_that_are_apart_or_tied_have_no_slope(scores):
    found = scored(table_of([0, 0, 1, 1], scores))["calibration"]["ill"]
    assert found["slope"] is found["ci95"]["slope"] is None
    assert found["intercept"] == pytest.approx(0, abs=1e-6)


def test_the_decision_curve_agrees_with_dcurves():
    # dcurves does not install on this Python, so these are what its version 1.1.7 gave for the same table.
    expected = {
        "threshold": [0.01, 0.1, 0.25, 0.5, 0.75, 0.99],
        "model": [0.35858586, 0.29944444, 0.20833333, 0.04, -0.15, 0.01],
        "treat_all": [0.35858586, 0.29444444, 0.15333333, -0.27, -1.54, -62.5],
    }
    rows = np.arange(200)
    risks = (rows * 37 % 99 + 1) / 100  # some equal a threshold
    found = pd.DataFrame(decision_curve(table_of(1 * (rows * 53 % 101 / 101 < 0.7 * risks), risks)))
    chosen = found[found.threshold.round(2).isin(expected["threshold"])]
    pd.testing.assert_frame_equal(chosen[list(expected)].reset_index(drop=True), pd.DataFrame(expected))


def test_the_calibration_plot_agrees_with_scikit_learn():
    table = cohort(3, 300)
    points = reliability(table)
    expected = calibration_curve(table.label == "ill", table.p_ill, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([points.observed, points.predicted], expected)
