"""The reports of several labels, of a number, of patients as samples and of a search, made from tables."""

from dataclasses import replace

import numpy as np
import pytest

from evaluation.cohorts import AGE, LABELS, label_table, number_table
from retinalab.data.tables import write_table
from retinalab.evaluation.given_predictions import TableSettings
from retinalab.evaluation.operating_point import ThresholdConfig
from retinalab.reporting.config import ReportConfig
from retinalab.reporting.headline import headline
from retinalab.reporting.report import report_files
from retinalab.run_files import read_predictions_of
from retinalab.training.report_examples import choose_examples
from retinalab.training.rescoring import Rescoring
from retinalab.training.tracking import final_scores

QUICK = ReportConfig(formats=[])


def results_of(table, validation=None, threshold=None):
    return Rescoring(table, validation, TableSettings(), threshold, QUICK).results()


def test_patients_with_several_labels_are_counted_as_patients_and_get_a_threshold_for_each_label():
    table, validation = (label_table(np.random.default_rng(seed), 50, eyes=1).assign(image_count=2) for seed in (0, 1))
    results = results_of(table, validation, ThresholdConfig(sensitivity=0.9))
    search = {"plan": "Two views were tried.", "tried": [{"view": "disc", "network": "N", "score": 0.8, "weight": 1}]}
    description = results.description | {"modality": "oct", "covariates": ["age"]}
    metrics = replace(results, description=description, details={(0, 0): search}).metrics()
    facts, count = headline(metrics).facts, len(results.table)
    assert facts["Test"].endswith(f"{count} test patients, with {2 * count} images")
    assert facts["Input"] == "All of a patient's OCT B-scans together, with age"
    files = {name: content.decode(errors="ignore") for name, content in report_files(results, metrics, QUICK).items()}
    assert f"Labels (patients): DR,{table.label_DR.sum()} (" in files["tables/table_1.csv"]
    assert f"Images,{2 * count}" in files["tables/table_1.csv"]
    written = [float(line.split(",")[1]) for line in files["tables/thresholds.csv"].splitlines()[1:]]
    assert written == pytest.approx(metrics["operating_point"]["threshold"], rel=0.01) and len(set(written)) == 3
    assert "disc,N,1 of 1,1 of 1,0.8,100%" in files["tables/tried.csv"] and search["plan"] in files["report.html"]
    assert final_scores(metrics)["test_auroc/AMD"] == metrics["per_label"]["AMD"]["auroc"]


@pytest.mark.parametrize(("stretch", "verdict"), [(1, "beats"), (1.8, "does not clearly beat"), (5, "is worse than")])
def test_a_number_is_judged_against_guessing_the_median(stretch, verdict):
    table = number_table(np.random.default_rng(0))
    table["prediction"] = table.label + stretch * (table.prediction - table.label)
    top = headline(results_of(table).metrics())
    assert top.verdict.startswith(f"The model {verdict} guessing the median") and top.is_good == (stretch == 1)


def test_the_report_of_a_number_has_its_figures_and_finds_a_biased_group():
    table = number_table(np.random.default_rng(0))
    table = table.assign(
        camera=np.where(table.index < 60, "A", "B"), prediction=table.prediction + 9 * (table.index < 60)
    )
    results = results_of(table)
    metrics = results.metrics(["camera"])
    assert {
        gap["metric"]: gap["highest"] for gap in metrics["subgroups"]["camera"]["gaps"] if gap["beyond_chance"]
    } == {
        "mae": "A",
        "bias": "A",
    }
    files = report_files(results, metrics, ReportConfig(formats=["svg"]))
    assert f"Bias {(table.prediction - table.label).mean():.3f}" in files["figures/bland_altman.svg"].decode()
    assert {"figures/scatter.svg", "figures/errors.svg", "figures/forest.svg"} < set(files)
    assert "Bland JM" in files["methods.md"].decode() and "Wilson" not in files["methods.md"].decode()


def test_columns_added_to_a_run_s_predictions_stay_the_user_s(tmp_path):
    table = label_table(np.random.default_rng(0))
    write_table(tmp_path / "predictions.csv", table.assign(p_value=0.5, label_source="grader"))
    metrics = {"classes": [], "labels": LABELS.scheme.classes, "folds": [{"images": len(table)}]}
    assert list(read_predictions_of(tmp_path, metrics, given=True)) == [*table, "data_p_value", "data_label_source"]


def test_the_examples_are_the_worst_errors_and_cover_every_label():
    numbers, labels = number_table(np.random.default_rng(0)), label_table(np.random.default_rng(0))
    largest = numbers.id[(numbers.prediction - numbers.label).abs().nlargest(12).index]
    assert choose_examples(numbers, AGE)[0].id.tolist() == largest.tolist()
    wrong, right = choose_examples(labels, LABELS)
    assert set(wrong.about) == set(right.about) == set(LABELS.scheme.classes)
    for cases, is_right in ((wrong, False), (right, True)):
        for case in cases.itertuples():
            row = labels.set_index("id").loc[case.id]
            assert (row[f"label_{case.about}"] == row[f"prediction_{case.about}"]) == is_right
