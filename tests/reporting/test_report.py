"""A run's report files, and `retinalab report`."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import recall_score, roc_auc_score

import retinalab
from commands import metrics_of, refusal, tiny
from commands import retinalab as command
from reporting.test_given_predictions import predictions
from retinalab.files import read_json, write_json
from retinalab.reporting.headline import headline

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
BY_SITE = ("model=knn", "data.task=referable", "data.patients=45", "data.limit=80", "split=group", "split.column=site")
QUICK = "report.formats=[]"


@pytest.fixture
def run(trained):
    return trained(*BY_SITE, "report.subgroups=[sex,age]", "threshold.sensitivity=0.8", "report.formats=[svg,png]")


def table_of(folder, name):
    return pd.read_csv(folder / f"tables/{name}.csv", index_col=0)


def test_figures_are_vector_files_and_300_dpi_pictures(run):
    names = {"roc", "precision_recall", "calibration", "decision_curve", "confusion_matrix", "forest", "flow"}
    assert {path.name for path in (run / "figures").iterdir()} == {
        f"{n}.{kind}" for n in names for kind in ("svg", "png")
    }
    for name in names:
        assert not ElementTree.parse(run / f"figures/{name}.svg").findall(".//{*}image")
        with Image.open(run / f"figures/{name}.png") as picture:
            assert round(picture.info["dpi"][0]) == 300 and picture.width > 700


def test_the_tables_agree_with_the_predictions(run):
    rows = retinalab.Run(run).predictions
    people, first = rows.drop_duplicates("patient"), table_of(run, "table_1")
    assert first.All["Patients"] == str(len(people))
    assert first.referable["Images"] == str((rows.label == "referable").sum())
    women = (people.site == "North") & (people.sex == "female")
    assert first["Test: North"]["sex (patients): female"].startswith(f"{women.sum()} (")
    assert float(first.All["age (patients): Median (IQR)"].split()[0]) == people.age.median()
    assert table_of(run, "flow").Images.tolist() == [90, 90 - len(rows), len(rows)]
    for site, own in rows.groupby("site"):
        assert table_of(run, "sites").AUROC[site] == pytest.approx(roc_auc_score(own.label, own.p_referable))
    for sex, own in rows.groupby("sex"):
        expected = recall_score(own.label, own.prediction, pos_label="referable")
        assert table_of(run, "subgroups").Sensitivity[f"sex: {sex}"] == pytest.approx(expected)
    sheets = openpyxl.load_workbook(run / "tables/tables.xlsx").sheetnames
    assert {name.lower().replace(" ", "_") for name in sheets} == {path.stem for path in run.glob("tables/*.csv")}


def test_the_methods_say_what_this_run_did(run, trained):
    text = (run / "methods.md").read_text("utf-8")
    for part in ("data.limit", "nearest neighbours", "sensitivity of 0.8", "Wilson", "Holm S.", "in 32-bit precision"):
        assert part in text
    assert f"NumPy {np.__version__}" in text and "epoch" not in text
    other = (trained() / "methods.md").read_text("utf-8")
    assert "for 1 epoch" in other and "AdamW" in other and "Holm" not in other and "neighbours" not in other


def test_a_run_scored_again_gives_its_own_scores(run):
    own, again = metrics_of(run), retinalab.score(run)
    assert {key for key in own if own[key] != again[key]} <= {"notes"}  # which have lost their ids
    from_table = retinalab.score(retinalab.Run(run).predictions, overrides={"report.subgroups": ["sex", "age"]})
    assert all(from_table[key] == own[key] for key in ("pooled", "ci95", "by_patient", "subgroups", "site_gaps"))


def test_no_lead_is_claimed_over_a_baseline_below_chance(run):
    def verdict(auroc):
        other = {"name": "age", "auroc": auroc, "difference": 0.3, "difference_ci95": [0.1, 0.5]}
        return headline(metrics_of(run) | {"demographic_baseline": other}).verdict

    assert "It beats age alone" in verdict(0.55)
    assert "It beats age alone" not in verdict(0.4)


def test_another_threshold_is_reached_on_validation_data_and_leaves_the_run_alone(run, tmp_path):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    command(
        "report", run, "--out", tmp_path, "threshold.specificity=0.9", "report.subgroups=[]", "report.formats=[pdf]"
    )
    assert all(path.read_bytes() == content for path, content in before.items())
    metrics, validation = metrics_of(tmp_path), pd.read_csv(run / "val_predictions.csv").query("label != 'referable'")
    test = pd.read_csv(tmp_path / "predictions.csv")
    for fold in metrics["operating_point"]["folds"]:
        assert (validation.p_referable[validation.fold == fold["fold"]] < fold["threshold"]).mean() >= 0.9
        own = test[test.fold == fold["fold"]]
        assert (own.prediction == "referable").equals(own.p_referable >= fold["threshold"])
    assert not metrics["subgroups"] and (tmp_path / "figures/roc.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", ["elm", "unet"])
def test_a_run_of_format_1_keeps_its_predictions(name, tmp_path):
    command("report", FORMAT_1 / name, "--out", tmp_path, QUICK)
    old, new = metrics_of(FORMAT_1 / name), metrics_of(tmp_path)
    assert new["pooled"]["f1"] == pytest.approx(old["pooled"]["f1"]) and new["operating_point"] is None
    assert [stage["images"] for stage in new["flow"]] == [24, 4]
    assert (table_of(tmp_path, "table_1").loc["Images"].astype(int) > 0).all()
    assert "retinalab 0.1.0" in (tmp_path / "methods.md").read_text("utf-8")


def test_a_head_that_validates_by_inner_folds_is_described_without_a_validation_set(trained):
    head, network = (table_of(run, "table_1") for run in (trained("model=knn"), trained()))
    assert "Validation" not in head
    assert int(head.Training["Images"]) == int(network.Training["Images"]) + int(network.Validation["Images"])


def test_a_run_without_subgroups_is_scored_again(trained):
    assert retinalab.score(trained())["pooled"] == metrics_of(trained())["pooled"]


def test_a_segmenter_scored_on_one_patients_lesions_has_a_wide_interval():
    low, high = retinalab.score(FORMAT_1 / "exudate_svm")["ci95"]["aupr"]
    assert high - low > 0.9


def test_a_run_of_format_1_takes_a_threshold():
    assert retinalab.score(FORMAT_1 / "elm", threshold="youden")["operating_point"]["rule"] == "youden"


def test_a_second_report_replaces_only_the_first_ones_unchanged_files(tmp_path):
    predictions().assign(sex=["F", "F", "M", "M"] * 20).to_csv(source := tmp_path / "predictions.csv", index=False)
    assert "would replace the input" in refusal("report", source, "--out", tmp_path, QUICK)
    command("report", source, "--out", out := tmp_path / "out", "report.subgroups=[sex]", QUICK)
    (out / "tables/mine.csv").write_text("mine")
    command("report", source, "--out", out, QUICK)
    assert (out / "tables/mine.csv").exists() and not (out / "tables/subgroups.csv").exists()
    (out / "methods.md").write_text("My own words")
    assert "methods.md" in refusal("report", source, "--out", out, QUICK)


def test_the_first_screen_says_when_a_model_is_no_better_than_chance_or_fails_a_group(tmp_path, capsys):
    table = predictions(400).assign(camera=["A"] * 200 + ["B"] * 200)
    table.loc[200:, "probability"] = 1 - table.probability[200:]
    table.to_csv(tmp_path / "a.csv", index=False)
    command("report", tmp_path / "a.csv", "--out", tmp_path / "out", "report.subgroups=[camera]", QUICK)
    for text in (capsys.readouterr().out, (tmp_path / "out/report.html").read_text("utf-8").partition("<h2>")[0]):
        assert "does not beat chance" in text and "more than chance explains between the groups of camera" in text


def test_table_1_names_nobody_and_no_cell_is_a_formula(tmp_path):
    table = predictions().assign(
        Surname=["Smith", "Jones"] * 40,
        code=[f"{7654321 + n // 2}" for n in range(80)],
        visit=[f"2021-03-{n % 28 + 1:02}" for n in range(80)],
        ward=["=1+1"] * 79 + ["Mrs Rare's"],
    )
    retinalab.report(table, tmp_path, overrides=[QUICK, "data.columns.patient=patient"])
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "tables/tables.xlsx")["Table 1"] for cell in row]
    assert {cell.data_type for cell in cells if cell.value} == {"s"} and "=1+1" in {cell.value for cell in cells}
    for name in ("report.html", "tables/table_1.csv", "metrics.json"):
        text = (tmp_path / name).read_text("utf-8")
        assert "2021" in text and not any(word in text for word in ("Smith", "76543", "2021-03", "Rare", "P0-1"))


def test_mistakes_are_refused_before_any_training(run, tmp_path):
    assert "no column of the data" in refusal("train", *tiny("report.subgroups=[sexx]"), f"hydra.run.dir={tmp_path}/a")
    assert "two classes" in refusal(
        "train", *tiny("data.task=grade", "threshold.value=0.2"), f"hydra.run.dir={tmp_path}/a"
    )
    assert not (tmp_path / "a").exists()
    (tmp_path / "figures").mkdir()
    assert "has figures" in refusal("train", *tiny(), f"hydra.run.dir={tmp_path}")
    assert "holds a run" in refusal("report", run, "--out", shutil.copytree(run, tmp_path / "copy"))
    assert "threshold.sensitivity=90 cannot work" in refusal(
        "report", run, "--out", tmp_path, "threshold.sensitivity=90"
    )


def test_a_run_that_was_resumed_on_another_device_names_both(trained, tmp_path):
    run = shutil.copytree(trained("model=knn"), tmp_path / "run")
    write_json(run / "run.json", read_json(run / "run.json") | {"device": "cuda (X)", "precision": "bf16-mixed"})
    (run / "fold_0/fold.json").unlink()
    command("train", *tiny("model=knn"), f"hydra.run.dir={run}", "resume=true", QUICK, "report.images=false")
    assert "on cuda (X) in mixed bfloat16 precision and, after it was resumed, on cpu" in (
        run / "methods.md"
    ).read_text("utf-8")
