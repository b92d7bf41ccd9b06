import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from evaluation.cohorts import cohort, scored, table_of
from retinalab.errors import InputError
from retinalab.evaluation.operating_point import OperatingPoint, ThresholdConfig, choose_operating_point
from retinalab.targets.thresholds import written


@settings(max_examples=30)
@given(st.integers(0, 1000), st.sampled_from([0.01, 0.5, 0.9, 1.0]), st.sampled_from([1, 6]))
def test_each_rule_picks_its_point_on_the_roc_curve(seed, wanted, decimals):
    table = cohort(seed, 60, 0.5, 0.9).round(decimals)
    ill, scores = (table.label == "ill").to_numpy(), table.p_ill.to_numpy()
    false, true, _ = roc_curve(ill, scores, drop_intermediate=False)

    def rates(**rule):
        called = scores >= ThresholdConfig(**rule).choose(scores, ill)
        return called[ill].mean(), (~called[~ill]).mean()

    assert sum(rates()) - 1 == pytest.approx((true - false).max())
    assert rates(sensitivity=wanted)[0] == pytest.approx(true[true >= wanted - 1e-9].min())
    assert rates(specificity=wanted)[1] == pytest.approx(1 - false[1 - false >= wanted - 1e-9].max())


def test_a_wanted_sensitivity_is_kept_on_new_patients():
    random, ill = np.random.default_rng(0), np.ones(10, bool)
    cuts = [ThresholdConfig(sensitivity=0.9).choose(random.random(10), ill) for _ in range(500)]
    assert 1 - np.mean(cuts) == pytest.approx(0.9, abs=0.015)  # the ninth of ten scores would keep 9 in 11


def test_each_fold_has_its_own_threshold_and_no_test_label_moves_it():
    validation, table = (cohort(seed, 2000, 0.25, 0.65, folds=2) for seed in (0, 1))
    validation, table = (each.assign(p_ill=each.p_ill / (2 + 3 * each.fold)) for each in (validation, table))
    point = choose_operating_point(ThresholdConfig(), table.assign(label="ill"), validation)
    found = scored(point.apply(table), point=point)
    assert all(0.4 < fold[name] < 0.8 for fold in found["folds"] for name in ("recall", "specificity"))
    assert point.threshold == pytest.approx(np.mean([*point.thresholds.values()]))
    assert OperatingPoint.from_metrics(found) == point


def test_the_mean_of_the_folds_reaches_a_wanted_sensitivity_on_all_their_validation_images():
    table = cohort(0, 200, folds=5)
    point = choose_operating_point(ThresholdConfig(sensitivity=0.8), table, table)
    assert 0.8 <= (table.p_ill[table.label == "ill"] >= point.threshold).mean() < 0.83


@pytest.mark.parametrize("ill", [[0, 0, 0], [1, 0, 0]])
def test_validation_that_tells_nothing_gives_one_half_and_a_note(ill):
    table = table_of(ill, [0.1, 0.2, 0.3])
    point = choose_operating_point(ThresholdConfig(), table, table)
    assert point.threshold == 0.5 and "No threshold could be chosen" in point.notes[0]


def test_settings_that_cannot_be_met_are_refused():
    table = cohort(0, folds=2)
    assert choose_operating_point(ThresholdConfig(), table) is None
    with pytest.raises(InputError, match="Set only one"):
        ThresholdConfig(sensitivity=0.9, specificity=0.9)
    with pytest.raises(InputError, match="needs validation predictions"):
        choose_operating_point(ThresholdConfig(sensitivity=0.9), table)
    with pytest.raises(InputError, match="no row of fold 1"):
        choose_operating_point(ThresholdConfig(), table, table[table.fold == 0])
    with pytest.raises(InputError, match="two classes"):
        choose_operating_point(ThresholdConfig(value=0.2), table.assign(p_other=0))


def test_a_threshold_is_never_written_as_1():
    assert list(map(written, [0.31234, 0.000012345, 0.99998766])) == ["0.312", "1.23e-05", "0.9999877"]
