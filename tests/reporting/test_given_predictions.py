"""`retinalab.score` on tables that other tools made."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, recall_score, roc_auc_score, roc_curve

import retinalab
from retinalab import InputError


def predictions(count=80, seed=0):
    random = np.random.default_rng(seed)
    label = np.repeat(random.random(count // 2) < 0.4, 2).astype(int)
    probability = (1 / (1 + np.exp(0.8 - 1.5 * label - random.normal(size=count)))).round(4)
    return pd.DataFrame(
        {"patient": [f"P{seed}-{n // 2}" for n in range(count)], "label": label, "probability": probability}
    )


def named(table):
    return table.assign(label=np.take(["Normal", "Glaucoma"], table.label))


def called(table):
    return table.assign(pred=(table.probability > 0.5).astype(int))


def per_class(table, **columns):
    values = {
        heading: table.probability if positive else 1 - table.probability for heading, positive in columns.items()
    }
    return table.drop(columns="probability").assign(**values)


@pytest.mark.parametrize(
    "written",
    [
        lambda table: table,
        named,
        lambda table: table.rename(columns={"label": "y_true", "probability": "y_pred", "patient": "Subject ID"}),
        lambda table: table.assign(label=table.label.astype(bool)),
        lambda table: table.assign(probability=table.probability.map("{:.2%}".format)),
        lambda table: per_class(named(table), p_glaucoma=True, p_normal=False),  # in the alphabet's order
        lambda table: per_class(named(table), p_normal=False),
        lambda table: per_class(table.assign(label=table.label.astype(float)), prob_1=True, prob_0=False),
        lambda table: per_class(named(table), p_glaucoma=True, p_normal=False).assign(repeat=1),
        lambda table: named(table).assign(pred=(table.probability > 0.5).astype(int)),
        lambda table: table.assign(pred=table.probability > 0.5),
        lambda table: pd.concat([table.assign(split="test"), predictions(seed=1).assign(split="train")]).assign(
            repeat=0
        ),
    ],
)
def test_the_usual_forms_give_scikit_learns_scores(written):
    table = predictions()
    metrics = retinalab.score(written(table))
    assert metrics["pooled"]["auroc"] == pytest.approx(roc_auc_score(table.label, table.probability))
    assert metrics["pooled"]["recall"] == pytest.approx(recall_score(table.label, table.probability > 0.5))
    assert (metrics["patients"], metrics["patient_ids"]) == (40, True)


def test_a_file_with_a_title_semicolons_and_decimal_commas_reads_alike(tmp_path):
    table = predictions()
    (tmp_path / "a.csv").write_text("Our study\n\n" + table.to_csv(sep=";", decimal=",", index=False), "utf-16")
    assert retinalab.score(tmp_path / "a.csv")["ci95"] == retinalab.score(table)["ci95"]


def test_grades_are_put_in_order():
    random = np.random.default_rng(0)
    chances, label = random.dirichlet(np.ones(3), 60), random.integers(3, size=60)
    table = pd.DataFrame({"label": label} | {f"p_{grade}": chances[:, grade] for grade in (2, 0, 1)})
    expected = cohen_kappa_score(label, chances.argmax(axis=1), weights="quadratic")
    assert retinalab.score(table)["pooled"]["qwk"] == pytest.approx(expected)


def test_the_threshold_comes_from_validation_rows_and_never_from_the_test_rows():
    test, validation = predictions(), predictions(seed=1)
    mistaken, found, cuts = roc_curve(validation.label, validation.probability)
    lowest_called = cuts[np.argmax(found - mistaken)]
    together = pd.concat(
        [test.assign(split="test"), validation.assign(split="val"), predictions(seed=2).assign(split="train")]
    )
    for metrics in (retinalab.score(test, validation=validation), retinalab.score(together)):
        threshold = metrics["operating_point"]["threshold"]
        assert (validation.probability >= threshold).equals(validation.probability >= lowest_called)
        assert metrics["pooled"]["recall"] == pytest.approx(recall_score(test.label, test.probability >= threshold))
    assert [stage["images"] for stage in metrics["flow"]] == [240, 160, 80]
    with pytest.raises(InputError, match="chosen on validation predictions"):
        retinalab.score(test, overrides={"threshold.sensitivity": 0.9})
    assert any("40 test patients are also" in note for note in retinalab.score(test, validation=test)["notes"])


def test_a_tables_own_calls_are_kept_until_a_threshold_is_set():
    table = predictions().assign(prediction=1)
    assert retinalab.score(table)["pooled"]["specificity"] == 0
    assert retinalab.score(table, overrides={"threshold.value": 1})["pooled"]["specificity"] == 1


def test_rows_without_a_label_or_a_probability_are_counted():
    table = predictions().astype({"label": float})
    table.loc[:2, "label"], table.loc[5, "probability"] = np.nan, np.nan
    listed, scored = retinalab.score(table)["flow"]
    assert {each["reason"]: each["images"] for each in listed["left_out"]} == {
        "have no label": 3,
        "have no probability": 1,
    }
    assert (listed["images"], scored["images"]) == (80, 76)


def test_names_that_pair_up_raise_a_question_whose_answer_joins_them():
    table = (
        predictions()
        .drop(columns="patient")
        .assign(image=[f"{n // 2}_{('left', 'right')[n % 2]}.jpg" for n in range(80)])
    )
    with pytest.raises(InputError, match=r"data\.patient_pattern"):
        retinalab.score(table)
    assert retinalab.score(table, overrides={"data.patient_pattern": r"^(\d+)_"})["patients"] == 40
    alone = retinalab.score(table, overrides={"data.patient_pattern": "none"})
    assert not alone["patient_ids"] and "no patient ids" in alone["notes"][0]


@pytest.mark.parametrize(
    ("spoilt", "message"),
    [
        (lambda table: table.assign(probability=table.probability * 100), "row 0: probability is .* no probability"),
        (lambda table: table.assign(probability="high"), "row 0: probability is 'high', not a number"),
        (lambda table: table.drop(columns="probability"), "has no probabilities"),
        (lambda table: table.assign(label=np.take(["A", "B"], table.label)), "Which of 'A' and 'B' is the positive"),
        (lambda table: table.assign(label=np.arange(80) % 3), "needs two classes"),
        (lambda table: per_class(table, p_0=True, p_1=True), "add up to"),
        (lambda table: per_class(named(table), p_0=False, p_1=True), "row 0: label is 'Normal'"),
        (lambda table: table.assign(image="a.jpg"), "a.jpg in rows 0, 1, 2"),
        (lambda table: per_class(table.assign(label=np.take(["N", "G"], table.label)), p_G=1, p_N=0), "Which of 'N'"),
        (lambda table: called(table).assign(probability=1 - table.probability), "are those of 0"),
        (lambda table: called(table).assign(probability=0.5 + abs(table.probability - 0.5)), "whichever class"),
        (lambda table: table[:0], "no rows"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(spoilt, message):
    with pytest.raises(InputError, match=message):
        retinalab.score(spoilt(predictions()))


def test_a_model_that_only_knows_the_age_does_not_beat_it():
    table = predictions(400)
    table["Age"] = (40 + 40 * table.probability).round(3)
    metrics = retinalab.score(table)
    found = metrics["demographic_baseline"]
    assert found["name"] == "age" and found["difference_ci95"][0] < 0 < found["difference_ci95"][1]
    assert found["difference"] == pytest.approx(metrics["pooled"]["auroc"] - found["auroc"])
    assert found["auroc"] == pytest.approx(roc_auc_score(table.label, table.Age), abs=0.02)
    table["Age"] = np.random.default_rng(1).permutation(table.Age)
    assert retinalab.score(table)["demographic_baseline"]["difference_ci95"][0] > 0


def test_rows_without_a_patient_raise_a_question():
    table = predictions()
    merged = table.assign(patient=table.patient.mask(table.patient.duplicated()))
    with pytest.raises(InputError, match=r"(?s)row 1 has no patient id.*missing_patients=above"):
        retinalab.score(merged)
    above, skip, separate = (
        retinalab.score(merged, overrides={"data.missing_patients": name}) for name in ("above", "skip", "separate")
    )
    assert above["ci95"] == retinalab.score(table)["ci95"]
    assert (skip["images"], separate["patients"]) == (40, 80)


def test_patients_on_both_sides_of_the_tools_split_are_named():
    table = predictions()
    assert "several folds: 40" in retinalab.score(table.assign(fold=np.arange(80) % 2))["notes"][0]
    assert "training rows: 40" in retinalab.score(table.assign(split=["train", "test"] * 40))["notes"][0]
    halves = np.repeat(["train", "test"], 40)
    folds = pd.concat([table.assign(fold=0, split=halves), table.assign(fold=1, split=halves[::-1])])
    assert not any("flatters" in note for note in retinalab.score(folds)["notes"])


def test_named_folds_need_no_numbers():
    table = predictions().assign(fold_name=np.repeat(["Leeds", "York"], 40))
    found = {fold["name"]: fold["auroc"] for fold in retinalab.score(table)["folds"]}
    sites = table.groupby("fold_name")
    assert found == pytest.approx({name: roc_auc_score(rows.label, rows.probability) for name, rows in sites})


def test_probabilities_that_are_no_risks_are_remarked_on():
    random = np.random.default_rng(0)
    risk = random.random(600)
    table = pd.DataFrame({"patient": range(600), "label": (random.random(600) < risk) * 1, "probability": risk})
    assert not any("calibration" in note for note in retinalab.score(table)["notes"])
    assert "calibration intercept of" in retinalab.score(table.assign(probability=risk**3))["notes"][-1]


def test_columns_that_only_begin_like_a_class_s_are_the_user_s_own():
    table = named(predictions())
    own = {"p_value": np.linspace(0, 0.002, 80), "p_other_test": 0.3, "label_source": ["A", "B"] * 40}
    expected = retinalab.score(table)["pooled"]
    for form in (table, per_class(table, p_glaucoma=True), per_class(table, p_glaucoma=True, p_normal=False)):
        found = retinalab.score(form.assign(**own), overrides={"report.subgroups": ["label_source"]})
        assert found["pooled"] == pytest.approx(expected)
        assert [group["name"] for group in found["subgroups"]["label_source"]["groups"]] == ["A", "B"]


def several_labels():
    one, other = predictions(), predictions(seed=1)
    columns = {"label_DR": one.label, "p_DR": one.probability, "prob_AMD": other.probability}
    return (
        one[["patient"]]
        .assign(**columns, label_AMD=np.take(["no", "Yes"], other.label))
        .assign(label_DR=one.label.mask(one.index % 7 == 0), p_value=0.5, label_source="grader", diagnosis="see notes")
    )


def test_a_table_of_several_labels_is_scored_where_they_are_known():
    table = several_labels()
    found, known = retinalab.score(table, overrides={"threshold.value": 0.3}), table.dropna()
    aurocs = [roc_auc_score(known.label_DR, known.p_DR), roc_auc_score(table.label_AMD == "Yes", table.prob_AMD)]
    assert found["labels"] == ["DR", "AMD"] and found["pooled"]["auroc"] == pytest.approx(np.mean(aurocs))
    assert found["per_label"]["DR"]["recall"] == pytest.approx(recall_score(known.label_DR, known.p_DR >= 0.3))
    with pytest.raises(InputError, match="row 3: label_AMD is 'maybe', not 1 or 0"):
        retinalab.score(table.assign(label_AMD=table.label_AMD.mask(table.index == 3, "maybe")))


def test_a_table_of_a_number_is_told_from_one_of_classes():
    table = predictions()
    ages = table[["patient"]].assign(label=np.arange(80) + 20, prediction=np.arange(80) + 20 + table.probability)
    assert retinalab.score(ages.assign(p_value=0.1, score=3))["pooled"]["mae"] == pytest.approx(
        table.probability.mean()
    )
    renamed = ages.rename(columns={"label": "years", "prediction": "guess"}).mask(ages.isin([21]).to_numpy())
    found = retinalab.score(renamed, overrides={"data.columns.label": "years", "data.columns.prediction": "guess"})
    assert (found["quantity"], found["images"]) == ("years", 79)
    grades = table[["patient"]].assign(label=np.arange(80) % 4, prediction=np.arange(80) % 2)
    with pytest.raises(InputError, match=r"add data\.target=number"):
        retinalab.score(grades)
    assert retinalab.score(grades, overrides={"data.target": "number"})["pooled"]["bias"] == -1
