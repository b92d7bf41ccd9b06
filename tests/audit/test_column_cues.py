import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from cohorts import clinic, samples_of
from retinalab.audit.column_cues import column_shortcuts
from retinalab.audit.column_kinds import kind_of


def audited(rows):
    """The strengths by cue, and the findings by title."""
    judged = list(column_shortcuts(samples_of(rows)))
    return {each.cue: each for each, _ in judged if each}, {each.title: each for _, each in judged if each}


def mostly(rows, ill, healthy):
    """A column that follows the label in nine patients of ten."""
    return np.where((rows.label == "1") ^ rows.patient.str.endswith("0"), ill, healthy)


def test_columns_that_have_nothing_to_do_with_the_label_raise_no_alarm():
    for seed in range(15):
        strengths, findings = audited(clinic(seed, 20 + 15 * seed, classes=2 + seed % 2))
        assert len(strengths) == 6 and not findings


def test_a_site_is_named_with_the_auroc_of_its_prevalence_and_no_site_in_the_text():
    rows, random = clinic(patients=900, sites=3), np.random.default_rng(0)
    prevalence = rows.Site.map({"Site 0": 0.15, "Site 1": 0.6, "Site 2": 0.08})
    rows["label"] = np.where(random.random(len(rows)) < prevalence, "1", "0")
    strengths, findings = audited(rows)
    assert strengths["the column 'Site'"].auroc == pytest.approx(roc_auc_score(rows.label, prevalence), abs=0.02)
    (finding,) = findings.values()
    assert "split=group split.column=Site" in finding.advice and "Site 1" not in str(finding.note)
    assert set(finding.images.remark[finding.images.label == "1"]) == {"Site 1"}
    (finding,) = (each for _, each in column_shortcuts(samples_of(rows), "Site") if each)
    assert "split=group" not in finding.note.text


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"])
def test_a_period_in_the_middle_is_found_whatever_the_form_of_the_dates(form):
    rows = clinic(patients=200)
    rows["label"] = np.where(rows.Date.between("2021-06", "2022-09"), "1", "0")
    rows["Date"] = pd.to_datetime(rows.Date).dt.strftime(form).mask(rows.index < 4, "not recorded")
    (finding,) = audited(rows)[1].values()
    assert "split=temporal split.column=Date" in finding.advice


def test_the_order_of_ids_is_by_number_and_falls_back_on_the_files():
    rows = clinic(patients=200)
    rows["label"] = np.where(rows.patient.str[1:].astype(int) < 60, "1", "0")
    strengths, findings = audited(rows)
    assert list(findings) == ["Shortcut: the patient number"] and strengths["the patient number"].auroc > 0.98
    assert list(audited(rows.assign(patient=""))[1]) == ["Shortcut: the file number"]


@pytest.mark.parametrize("name", ["{label}/{number}.jpg", "{label}/{word}_{number}.jpg"])
def test_files_that_are_numbered_within_their_class_raise_no_alarm(name):
    rows = pd.DataFrame({"label": ["0"] * 300 + ["1"] * 40, "patient": ""})
    numbered = zip(rows.label, rows.groupby("label").cumcount(), strict=True)
    rows["image"] = [name.format(label=label, word="ab"[int(label)], number=n) for label, n in numbered]
    assert audited(rows)[1] == {}


def test_clinical_columns_predict_without_an_alarm():
    rows = clinic(patients=1500)
    noise = np.random.default_rng(1).normal(size=len(rows))
    rows["Thickness"] = (rows.label.astype(int) + noise).round(2).astype(str)
    rows["Age"] = (55 + 15 * rows.label.astype(int) + 8 * noise).round().astype(str)
    rows = rows.assign(Referred=mostly(rows, "yes", "no"), Diagnosis=mostly(rows, "POAG", "none"))
    strengths, findings = audited(rows)
    assert strengths["the column 'Thickness'"].auroc == pytest.approx(norm.cdf(2**-0.5), abs=0.03)
    assert sum(each.predicts for each in strengths.values()) == 4
    assert not findings and not any(each.shortcut for each in strengths.values())


def test_a_predictive_column_of_unknown_meaning_is_pointed_out():
    rows = clinic()
    (finding,) = audited(rows.assign(Gebouw=mostly(rows, "A", "B")))[1].values()
    assert finding.title == "Columns that predict the label" and "'Gebouw'" in finding.text


@pytest.mark.parametrize(
    ("kind", "headings"),
    [
        ("acquisition", ["Site", "hospital_name", "CameraModel", "Date of exam", "Accession No.", "Gerät"]),
        ("clinical", ["Date of birth", "Clinic diagnosis", "HbA1c", "Diabetes duration (years)"]),
        ("column", ["Centre involved", "Number of injections", "Date of surgery", "Study eye", "2"]),
    ],
)
def test_a_heading_counts_as_acquisition_only_if_no_word_changes_its_meaning(kind, headings):
    assert {kind_of(heading) for heading in headings} == {kind}
