"""The scores of several labels and of numbers, against scikit-learn and in simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import foldnorm, norm
from sklearn import metrics as sk

from evaluation.cohorts import AGE, LABELS, identified, label_table, number_table
from retinalab.data.tables import write_table
from retinalab.evaluation.intervals import difference
from retinalab.evaluation.jackknife import jackknife
from retinalab.evaluation.operating_point import ThresholdConfig, choose_operating_point
from retinalab.evaluation.summary import summarise
from retinalab.run_files import read_run_table
from retinalab.targets.kinds import target_of


def test_labels_and_numbers_are_encoded_and_given_strata():
    encoded = LABELS.encode(pd.Series(["100", "1?1", "000", "", "110", "010"]))
    assert encoded.dtype == np.float32
    assert LABELS.decode(encoded) == ["100", "1?1", "000", "???", "110", "010"]
    assert LABELS.strata(encoded).tolist() == [1, 3, 0, 0, 2, 2]
    assert AGE.decode(AGE.encode(pd.Series(["0.3", "", "-2"]))) == ["0.3", "", "-2.0"]
    assert (np.diff(strata := AGE.strata(np.arange(200.0))) >= 0).all()
    assert strata.max() > 1
    assert np.ptp(np.bincount(strata)) <= 1


@pytest.mark.parametrize(("make", "target"), [(label_table, LABELS), (number_table, AGE)])
def test_a_predictions_table_reads_back_as_its_kind(tmp_path, make, target):
    table = make(np.random.default_rng(0))
    write_table(tmp_path / "predictions.csv", table)
    read = read_run_table(tmp_path / "predictions.csv")
    assert type(target_of(read)) is type(target)
    for written, found in zip(target.arrays(table), target.arrays(read), strict=True):
        np.testing.assert_allclose(written, found, rtol=1e-6)


def test_point_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(1)
    truth, probabilities = LABELS.arrays(label_table(rng))
    probabilities = probabilities.round(1)  # with ties
    known = [(t[~np.isnan(t)], p[~np.isnan(t)]) for t, p in zip(truth.T, probabilities.T, strict=True)]
    assert LABELS.point_scores(truth, probabilities) == pytest.approx(
        {
            "auroc": np.mean([sk.roc_auc_score(*each) for each in known]),
            "aupr": np.mean([sk.average_precision_score(*each) for each in known]),
        }
    )
    pair = AGE.arrays(number_table(rng))
    expected = {"mae": sk.mean_absolute_error, "rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
    assert AGE.point_scores(*pair) == pytest.approx({name: score(*pair) for name, score in expected.items()})


def test_each_label_is_scored_where_it_is_known_as_by_scikit_learn():
    table = label_table(np.random.default_rng(2))
    found = summarise(table, LABELS)
    for name in LABELS.scheme.classes:
        known = table.dropna(subset=f"label_{name}")
        truth, called = (known[f"{part}_{name}"].to_numpy(int) for part in ("label", "prediction"))
        expected = {
            "support": truth.sum(),
            "known": len(known),
            "auroc": sk.roc_auc_score(truth, known[f"p_{name}"]),
            "aupr": sk.average_precision_score(truth, known[f"p_{name}"]),
            "brier": sk.brier_score_loss(truth, known[f"p_{name}"]),
            "recall": sk.recall_score(truth, called),
            "specificity": sk.recall_score(truth, called, pos_label=0),
            "precision": sk.precision_score(truth, called),
            "npv": sk.precision_score(truth, called, pos_label=0),
            "f1": sk.f1_score(truth, called),
        }
        assert {key: found["per_label"][name][key] for key in expected} == pytest.approx(expected)
    for key, value in found["pooled"].items():
        assert value == pytest.approx(np.mean([each[key] for each in found["per_label"].values()]))
    assert found["baseline"]["auroc"] == 0.5


def test_a_label_without_positives_or_known_cells_is_left_out_of_the_means():
    table = label_table(np.random.default_rng(3), folds=2).assign(label_AMD=0, label_myopia=np.nan)
    found = summarise(table, LABELS, point=choose_operating_point(ThresholdConfig(), table, table))
    assert found["pooled"] == {key: pytest.approx(found["per_label"]["DR"][key]) for key in found["pooled"]}
    assert "means over the 1 of the 3 labels" in LABELS.averaging(found)
    assert any("a negative of AMD, myopia" in note for note in found["score_notes"])
    assert any("No threshold could be chosen for AMD, myopia" in note for note in found["score_notes"])


def test_a_patient_has_a_label_if_one_eye_has_it_and_lacks_it_only_if_both_do():
    table = LABELS.prediction_table(identified(["10?", "?00"], eyes=2), np.array([[0.2, 0.1, 0.7], [0.6, 0.3, 0.4]]))
    patient = LABELS.by_patient(table)
    assert LABELS.labels_of(patient).tolist() == ["10?"]
    assert LABELS.arrays(patient)[1].tolist() == [[0.6, 0.3, 0.7]]


@pytest.mark.parametrize(("rule", "label"), [("sensitivity", 1), ("specificity", 0)])
def test_each_label_gets_the_threshold_of_its_own_fold_s_validation_rows(rule, label):
    rng = np.random.default_rng(4)
    test, validation = label_table(rng, folds=2), label_table(rng, 200, folds=2)
    point = choose_operating_point(ThresholdConfig(**{rule: 0.9}), test.assign(label_DR=0), validation)
    assert point == choose_operating_point(ThresholdConfig(**{rule: 0.9}), test, validation)
    for _, rows in point.apply(validation).groupby("fold"):
        for name in LABELS.scheme.classes:
            right = rows[f"prediction_{name}"][rows[f"label_{name}"].eq(label).fillna(False)] == label
            assert 0.9 <= right.mean() < 0.9 + 1 / len(right)


def test_the_scores_of_a_number_and_their_jackknife_agree_with_plain_arithmetic():
    def plainly(rows):
        errors = rows.prediction - rows.label
        return {
            "mae": sk.mean_absolute_error(rows.label, rows.prediction),
            "rmse": sk.root_mean_squared_error(rows.label, rows.prediction),
            "r2": sk.r2_score(rows.label, rows.prediction),
            "bias": errors.mean(),
            "loa_lower": errors.mean() - 1.96 * errors.std(),
            "loa_upper": errors.mean() + 1.96 * errors.std(),
        }

    table = number_table(np.random.default_rng(5), 12, folds=3)
    without = pd.DataFrame([plainly(table[table.patient != patient]) for patient in sorted(set(table.patient))])
    for name, estimate in jackknife(table, AGE).items():
        assert estimate.value == pytest.approx(plainly(table)[name])
        assert estimate.value + estimate.shifts == pytest.approx(without[name].to_numpy())


def test_the_baseline_of_a_number_is_the_training_median_if_that_is_known():
    table = number_table(np.random.default_rng(6))
    found = summarise(AGE.with_baseline(table, np.array([30, 50, 90], np.float32)), AGE)
    assert found["baseline"]["mae"] == pytest.approx((table.label - 50).abs().mean())
    assert found["minus_baseline"]["value"] == pytest.approx(found["pooled"]["mae"] - found["baseline"]["mae"])
    assert summarise(table, AGE)["median"] == {"value": table.label.median(), "of_training": False}


def test_a_number_without_spread_or_without_errors_or_of_one_patient_has_no_false_precision():
    table = number_table(np.random.default_rng(7), 5)
    assert np.isnan(summarise(table.assign(label=0.1), AGE)["pooled"]["r2"])
    perfect = summarise(table.assign(prediction=table.label), AGE)
    assert (perfect["ci95"]["mae"], perfect["ci95"]["r2"]) == ([0, 0], [1, 1])
    alone = summarise(table.assign(patient="one"), AGE)
    assert set(alone["ci95"].values()) == {None} == {alone["minus_baseline"]["ci95"]}


def test_intervals_of_numbers_and_labels_hold_the_truth_though_eyes_are_alike():
    rng, runs = np.random.default_rng(8), 120
    truth = {"mae": foldnorm(1 / 5, scale=5).mean(), "rmse": 26**0.5, "r2": 0.74, "bias": 1, "loa_upper": 10.8}
    truth |= {"auroc": norm.cdf(1.2 / 2**0.5), "recall": norm.cdf(0.2), "specificity": norm.cdf(1), "gap": 0}
    held = dict.fromkeys(truth, 0)
    for _ in range(runs):
        table, labels = number_table(rng, 40), label_table(rng, 40)
        estimates = jackknife(table, AGE) | jackknife(labels, LABELS)
        rival = table.assign(prediction=table.label + 1 + 5 * rng.normal(size=len(table)))
        gap = difference(estimates["mae"], jackknife(rival, AGE)["mae"])
        for name, value in truth.items():
            low, high = estimates[name].interval() if name in estimates else (gap.low, gap.high)
            held[name] += low <= value <= high
    # With eyes counted as independent, the bias's interval would hold the truth about 87% of the time.
    assert min(held.values()) / runs > 0.9 and 0.935 < np.mean([*held.values()]) / runs < 0.975
