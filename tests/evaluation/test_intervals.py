import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn.metrics import class_likelihood_ratios, precision_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from evaluation.cohorts import cohort, scored, table_of
from retinalab.evaluation.intervals import difference, holm
from retinalab.evaluation.jackknife import jackknife
from retinalab.targets.class_metrics import proportion
from retinalab.targets.kinds import target_of


def estimates(table):
    return jackknife(table, target_of(table))


def of_counts(tp, fn, fp, tn):
    return table_of(np.repeat([1, 1, 0, 0], [tp, fn, fp, tn]), np.repeat([0.9, 0.1, 0.9, 0.1], [tp, fn, fp, tn]))


def test_with_one_image_a_patient_the_rates_have_wilsons_intervals():
    table = of_counts(tp=31, fn=9, fp=14, tn=66)
    found = scored(table)
    for name, counts in {"recall": (31, 40), "specificity": (66, 80), "precision": (31, 45), "npv": (66, 75)}.items():
        (low, _), (_, high) = (
            proportion_confint(counts[0] + step, counts[1], method="wilson") for step in (-0.25, 0.25)
        )
        assert found["ci95"][name] == pytest.approx([low, high])
    assert found["pooled"]["npv"] == precision_score(table.label, table.prediction, pos_label="healthy")
    ratios = class_likelihood_ratios(table.label, table.prediction)
    assert [found["pooled"][name] for name in ("lr_positive", "lr_negative")] == pytest.approx(ratios)
    for name, counts in {"lr_positive": (31, 40, 14, 80), "lr_negative": (9, 40, 66, 80)}.items():
        score = confint_proportions_2indep(*counts, compare="ratio", method="score", correction=False)
        assert found["ci95"][name] == pytest.approx(score, rel=0.05)


@pytest.mark.parametrize("positives", [5, 7, 10, 20])
def test_the_exact_coverage_of_a_sensitivity(positives):
    true, hits = np.linspace(0.5, 0.995, 100)[:, None], np.arange(positives + 1)
    low, high = np.array([proportion(1.0 * (hits[1:] <= count), np.ones(positives)).bounds() for count in hits]).T
    coverage = (binom.pmf(hits, positives, true) * ((low <= true) & (true <= high))).sum(axis=1)
    assert coverage.min() > 0.93 and coverage.mean() < 0.985


def test_intervals_hold_the_truth_with_two_eyes_and_few_patients():
    rate = norm.cdf(norm.ppf(0.9) / 2**0.5)
    truth = {"auroc": 0.9, "recall": rate, "specificity": rate}
    draws = [estimates(cohort(seed, 60, 0.2, 0.9, eyes=2, folds=3)) for seed in range(200)]
    for name, value in truth.items():
        low, high = np.array([each[name].bounds() for each in draws]).T
        assert np.mean((low <= value) & (value <= high)) >= 0.92, name


def test_the_interval_of_aupr_allows_for_the_bias_of_small_folds():
    truth = estimates(cohort(0, 40_000, 0.25, 0.7))["aupr"].value
    draws = [estimates(cohort(seed, 120, 0.25, 0.7, folds=10))["aupr"] for seed in range(60)]
    assert np.mean([each.value for each in draws]) > truth + 0.08
    assert np.mean([each.bounds()[0] <= truth for each in draws]) >= 0.9


def test_a_large_sample_has_delongs_interval():
    table = cohort(0, 2000)
    ill, healthy = (table.p_ill[table.label == name].to_numpy() for name in ("ill", "healthy"))
    in_order = ill[:, None] > healthy
    error = np.sqrt(in_order.mean(axis=1).var(ddof=1) / len(ill) + in_order.mean(axis=0).var(ddof=1) / len(healthy))
    assert np.ptp(estimates(table)["auroc"].bounds()) == pytest.approx(2 * 1.96 * error, rel=0.02)


@pytest.mark.parametrize("counts", [(6, 0, 0, 6), (0, 6, 6, 0), (1, 0, 0, 1), (0, 3, 0, 9)])
def test_no_interval_has_zero_width_or_leaves_out_its_score(counts):
    found = scored(of_counts(*counts))
    for name, value in found["pooled"].items():
        if value is not None:
            low, high = (np.inf if limit is None else limit for limit in found["ci95"][name])
            assert low <= value <= high and high - low > 0.1, name


def test_an_unpaired_difference_has_newcombes_interval():
    first = np.arange(100) < 40
    one, other = (
        proportion(1.0 * rows * (rows.cumsum() <= hits), 1.0 * rows) for rows, hits in ((first, 30), (~first, 33))
    )
    found = difference(one, other)
    assert (found.low, found.high) == pytest.approx(
        confint_proportions_2indep(30, 40, 33, 60, method="newcomb"), abs=0.01
    )
    limit, _ = confint_proportions_2indep(30, 40, 33, 60, method="newcomb", alpha=found.p)
    assert limit == pytest.approx(0, abs=0.01)
    assert difference(one, one).p == 1


def test_holms_correction():
    p = np.array([0.01, 0.04, 0.03, 0.005, 0.9])
    np.testing.assert_allclose(holm(np.r_[np.nan, p]), np.r_[np.nan, multipletests(p, method="holm")[1]])
