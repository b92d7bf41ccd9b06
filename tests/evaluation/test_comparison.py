from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from commands import metrics_of, refusal, retinalab, tiny
from evaluation.cohorts import label_table, number_table, table_of
from retinalab import InputError
from retinalab.evaluation.comparison import compare
from retinalab.evaluation.runs import FinishedRun
from retinalab.reporting.comparison import print_comparison, write_comparison


def run_with(name, right, right_in_validation):
    def table(hits):
        ids = np.arange(len(hits)).astype(str)
        columns = {"id": ids, "patient": ids, "repeat": 0, "fold": 0, "role": "test", "label": "b"}
        return pd.DataFrame(columns | {"prediction": np.where(hits, "b", "a"), "p_a": 1.0 - hits, "p_b": 1.0 * hits})

    metrics = {"model": name, "classes": ["a", "b"], "ordered": True, "generated": False, "folds": []}
    return FinishedRun(name, metrics, {}, {}, table(right), table(right), table(right_in_validation))


def test_ranking_is_by_validation_and_differences_are_paired():
    patients = np.arange(400)
    chosen, luckier = patients < 280, (patients >= 5) & (patients < 300)
    runs = [run_with("luckier", luckier, patients < 200), run_with("chosen", chosen, patients < 300)]
    comparison = compare(runs, "accuracy")
    assert [run.name for run in comparison.runs] == ["chosen", "luckier"]
    gaps, row = luckier.astype(float) - chosen, comparison.scores.iloc[1]
    error = gaps.std() / np.sqrt(400)  # a third of what it would be unpaired
    assert row.difference == pytest.approx(15 / 400)
    assert row.difference_high - row.difference_low == pytest.approx(2 * 1.96 * error, rel=0.12)
    assert norm.isf(row.p / 2) == pytest.approx(gaps.mean() / error, rel=0.08)


def run_of(name, seed, auroc, validation_auroc, **details):
    def table(auroc):  # the same patients and labels, with each run's own errors
        ill = np.arange(300) < 100
        noise = np.random.default_rng([seed, round(100 * auroc)]).normal(size=300)
        return table_of(ill, norm.cdf(noise + 2**0.5 * norm.ppf(auroc) * (ill - 0.5)))

    metrics = {"model": name, "classes": ["healthy", "ill"], "ordered": True, "generated": False}
    validation = table(validation_auroc).assign(id=lambda rows: "v" + rows.id)
    test, metrics = table(auroc), metrics | {"data": "Eyes", "folds": [{"details": details}]}
    return FinishedRun(name, metrics, {}, {}, test.assign(role="test"), test, validation)


def test_a_network_is_not_ranked_above_a_head_by_the_images_that_chose_its_epoch(capsys):
    comparison = compare([run_of("network", 0, 0.7, 0.95, epoch=7), run_of("head", 1, 0.88, 0.87)])
    assert (comparison.ranked_by, comparison.runs[0].name) == ("test", "head")
    row = comparison.scores.iloc[1]
    assert row.difference_low < -0.18 < row.difference_high < 0 and row.p_holm < 0.05
    print_comparison(comparison)
    printed = " ".join(capsys.readouterr().out.split())
    assert "300 validation images and 300 test images" in printed and "kept the epoch" in printed


def test_a_lead_that_chance_explains_is_named():
    close, clear = (compare([run_of("a", 0, 0.8, 0.8), run_of("b", 1, 0.8, other)]) for other in (0.8, 0.6))
    assert "does not tell" in close.notes[0] and not clear.notes


def test_a_reference_is_tested_against_each_run_and_a_picked_winner_against_all():
    runs = [run_of("a", 0, 0.7, 0.9, epoch=1), run_of("b", 1, 0.9, 0.8), run_of("c", 2, 0.8, 0.8)]
    chosen = compare(runs, reference=runs[0])
    table = chosen.table.set_index("run")
    assert table.difference.drop("a").to_dict() == pytest.approx((table.test - table.test["a"]).drop("a").to_dict())
    assert (chosen.tests, compare(runs).tests) == (2, 3)


def test_runs_cut_at_other_operating_points_are_compared_with_a_warning():
    runs = [run_of(name, 0, 0.8, 0.8) for name in "ab"]
    runs[0].metrics["operating_point"] = {"rule": "sensitivity", "wanted": 0.9}
    for metric, is_warned in (("Sensitivity", True), ("auroc", False)):
        assert any("thresholds" in note for note in compare(runs, metric).notes) == is_warned


def test_a_sweep_with_a_fold_per_job_is_joined_ranked_and_written(trained, tmp_path):
    settings = ("model=knn", "split=cv5", "split.n_folds=3", "report.images=false")
    sweep = (*tiny(*settings), "split.folds=0,1,2", "model.head.neighbours=3,7", f"hydra.sweep.dir={tmp_path}/sweep")
    retinalab("train", "-m", *sweep)
    retinalab("compare", tmp_path / "sweep", "--out", tmp_path)
    table = pd.read_csv(tmp_path / "comparison.csv").set_index("model.head.neighbours")
    assert sorted(table.index) == [3, 7] and table.validation.is_monotonic_decreasing
    whole = metrics_of(trained(*settings, "model.head.neighbours=7"))
    assert table.test[7] == pytest.approx(whole["pooled"]["auroc"])
    assert [table.test_low[7], table.test_high[7]] == pytest.approx(whole["ci95"]["auroc"])
    assert table.fold_sd[7] == pytest.approx(whole["fold_sd"]["auroc"])
    assert "\\toprule" in (tmp_path / "comparison.tex").read_text()
    assert "image/svg" in (tmp_path / "comparison.html").read_text()


def test_runs_with_other_folds_are_not_paired(trained, capsys):
    runs = trained("model=knn"), trained("model=knn", "split.seed=1")
    assert "folds differ" in refusal("compare", *runs)
    assert "folds differ" in refusal("compare", runs[0], "--reference", runs[1])
    retinalab("compare", *runs, "--unpaired")
    printed = capsys.readouterr().out
    assert "split.seed" in printed and "Holm" not in printed


def test_a_network_that_kept_its_best_epoch_is_not_ranked_by_validation_beside_one_that_kept_its_last():
    one, other = run_of("a", 0, 0.7, 0.95, epoch=7), run_of("b", 1, 0.88, 0.87, epoch=30)
    assert compare([one, other]).ranked_by == "validation"
    assert compare([replace(one, config={"model.monitor": "auroc"}), other]).ranked_by == "test"


def test_many_settings_stand_below_the_scores_on_the_page(tmp_path):
    runs = [replace(run_of(name, 0, 0.8, 0.8), typed={f"key_{n}": name for n in range(5)}) for name in "ab"]
    write_comparison(compare(runs), tmp_path)
    page = (tmp_path / "comparison.html").read_text("utf-8")
    assert page.index("p (Holm)") < page.index("key_0") < page.index("key_4")


def _finished(name, table, **metrics):
    metrics |= {"model": name, "data": "Eyes", "classes": [], "ordered": False, "generated": False, "folds": []}
    return FinishedRun(name, metrics, {}, {}, table.assign(role="test"), table, table)


def test_the_smaller_error_ranks_first_and_a_bias_ranks_nothing(tmp_path):
    close = number_table(np.random.default_rng(0))
    runs = [_finished("far", close.assign(prediction=2 * close.prediction - close.label)), _finished("close", close)]
    for metric in (None, "RMSE", "r2"):
        assert compare(runs, metric).runs[0].name == "close"
    comparison = compare(runs)
    assert comparison.scores.difference[1] == pytest.approx((close.prediction - close.label).abs().mean())
    assert comparison.scores.difference_low[1] > 0
    write_comparison(comparison, tmp_path)
    assert "Lower is better" in (tmp_path / "comparison.html").read_text("utf-8")
    with pytest.raises(InputError, match=r"Choose from: mae, rmse, r2\."):
        compare(runs, "bias")


def test_runs_are_compared_by_one_label_and_paired_only_if_all_labels_agree():
    table = label_table(np.random.default_rng(0))
    runs = [_finished("turned", table.assign(p_AMD=1 - table.p_AMD)), _finished("right", table)]
    assert compare(runs, "AUC/AMD").runs[0].name == "right"
    assert compare(runs, "auroc/DR").scores.difference[1] == 0
    with pytest.raises(InputError, match="labels differ"):
        compare([runs[0], _finished("other", table.assign(label_myopia=0))])
