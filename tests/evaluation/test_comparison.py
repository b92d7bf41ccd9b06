import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from commands import metrics_of, refusal, retinalab, tiny
from retinalab.evaluation.comparison import compare
from retinalab.evaluation.intervals import holm
from retinalab.evaluation.runs import FinishedRun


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


def test_holms_correction():
    corrected = holm(np.array([np.nan, 0.01, 0.04, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(corrected, [np.nan, 0.04, 0.09, 0.09, 0.025, 0.9])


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
    retinalab("compare", *runs, "--unpaired")
    printed = capsys.readouterr().out
    assert "split.seed" in printed and "Holm" not in printed
