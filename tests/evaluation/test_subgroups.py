import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from evaluation.cohorts import cohort, scored, table_of
from retinalab.errors import InputError
from retinalab.evaluation.subgroups import subgroup_rows
from retinalab.evaluation.summary import summarise
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme


def sizes(values, heading="x", name=None):
    table = table_of([0] * len(values), [0] * len(values), **{heading: values})
    return {group: len(rows) for group, rows in subgroup_rows(table, name or heading).items()}


def test_a_real_gap_is_stated_and_a_chance_one_is_not():
    joined = pd.concat([cohort(0, 400, auroc=0.95), cohort(1, 400, auroc=0.65)])
    columns = {"Camera": np.repeat(["new", "old"], 400), "sex": np.tile(["F", "male", "f", "M", ""], 160)}
    table = table_of(joined.label == "ill", joined.p_ill, **columns)
    found = scored(table, subgroups=["camera", "sex"])["subgroups"]

    for group, (name, rows) in zip(found["camera"]["groups"], table.groupby("Camera"), strict=True):
        assert (group["name"], group["pooled"]["auroc"]) == (
            name,
            pytest.approx(sk.roc_auc_score(rows.label, rows.p_ill)),
        )
    gap = found["camera"]["gaps"][0]
    assert (gap["metric"], gap["lowest"], gap["beyond_chance"]) == ("auroc", "old", True)
    new, old = (group["pooled"]["auroc"] for group in found["camera"]["groups"])
    assert gap["difference"] == pytest.approx(new - old) and 0.1 < np.ptp(gap["ci95"]) < 0.2
    assert "larger than chance explains" in gap["statement"]
    assert {each["name"]: each["images"] for each in found["sex"]["groups"]} == {
        "female": 320,
        "male": 320,
        "unknown": 160,
    }
    assert [gap["beyond_chance"] for gap in found["sex"]["gaps"]] == [False] * 3


def test_a_tiny_group_does_not_hide_the_gap_between_large_ones():
    joined = pd.concat([cohort(0, 400, auroc=0.95), cohort(1, 400, auroc=0.7), table_of([0, 1], [0.6, 0.4])])
    table = table_of(joined.label == "ill", joined.p_ill, site=np.repeat(["a", "b", "c"], [400, 400, 2]))
    gap = scored(table, subgroups=["site"])["subgroups"]["site"]["gaps"][0]
    assert (gap["lowest"], gap["highest"], gap["beyond_chance"]) == ("b", "a", True)


def test_numbers_and_dates_are_binned_and_codes_are_not():
    ages = [*map(str, range(30, 60)), ""]
    assert sizes(ages, "Patient Age", "age") == {"under 40": 10, "40 to under 50": 10, "50 and over": 10, "unknown": 1}
    assert sizes([0] * 40 + list(range(1, 21))) == {"under 1": 40, "1 and over": 20}
    days = pd.date_range("2021-03-01", periods=12).strftime("%Y-%m-%d")
    assert list(sizes(days)) == ["before 2021-03-05", "2021-03-05 to before 2021-03-09", "from 2021-03-09"]
    assert list(sizes(["10", "2", "1", "2"]).items()) == [("1", 1), ("2", 2), ("10", 1)]


def test_a_column_that_cannot_be_used_is_refused():
    with pytest.raises(InputError, match="Choose from: site"):
        sizes(["a"], "site", "sight")
    with pytest.raises(InputError, match="60 different values"):
        sizes([f"remark {n}" for n in range(60)])


def test_a_patient_is_scored_by_the_worse_eye():
    table = cohort(0, eyes=2)
    worse = table.groupby("patient")[["label", "prediction", "p_ill"]].max()
    found = scored(table)["by_patient"]
    assert found["pooled"]["auroc"] == pytest.approx(sk.roc_auc_score(worse.label, worse.p_ill))
    assert found["confusion"] == sk.confusion_matrix(worse.label, worse.prediction).tolist()
    assert scored(table, patient_ids=False)["by_patient"] is scored(cohort(0))["by_patient"] is None


def test_only_ordered_classes_have_a_worse_eye():
    samples = pd.DataFrame({"id": list("wxyz"), "patient": list("ppqq"), "repeat": 0, "fold": 0, "label": list("acba")})
    grades, diseases = (Classes(LabelScheme.of("", *"abc", ordered=ordered)) for ordered in (True, False))
    table = grades.prediction_table(samples, np.array([[6, 3, 1], [2, 5, 3], [5, 1, 4], [7, 2, 1]]) / 10)
    patients = grades.by_patient(table)
    assert (patients.label.tolist(), patients.prediction.tolist()) == (["c", "b"], ["b", "a"])
    np.testing.assert_allclose(patients[["p_a", "p_b", "p_c"]], [[0.2, 0.5, 0.3], [0.5, 0.1, 0.4]])
    assert summarise(table, diseases)["by_patient"] is None
