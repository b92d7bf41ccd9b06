"""The audit of several labels, numbers, patients as samples and covariates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

from audit.test_demographic_baseline import demographic_predictions
from cohorts import clinic, samples_of
from retinalab.audit.checks import class_sizes
from retinalab.audit.column_cues import column_shortcuts
from retinalab.audit.copies import repeated_eyes
from retinalab.audit.demographic_baseline import baseline_within, demographic_baseline
from retinalab.audit.labels import labels_of
from retinalab.data.covariates import Covariate, Covariates
from retinalab.data.splits import CrossValidation
from retinalab.targets.continuous import Continuous
from retinalab.targets.multilabel import MultiLabel

DISEASES, NUMBER = MultiLabel.named("dr", "amd"), Continuous.named("refraction")


def as_target(rows, target=None, content="image", **info):
    samples = samples_of(rows, content)
    return replace(samples, target=target or samples.target, info=replace(samples.info, **info))


def findings(samples):
    return {finding.title: finding for _, finding in column_shortcuts(samples) if finding}


def digits(present):
    return pd.Series(present).astype(int).astype(str)


def test_a_site_that_gives_one_of_several_labels_away_is_found_among_the_known_cells():
    rows = clinic(patients=200)
    amd = digits(rows.Site == "Site 1").mask(rows.index % 3 == 0, "?")
    (finding,) = findings(as_target(rows.assign(label=rows.label + amd), DISEASES)).values()
    assert "'Site' alone tells amd from the rest with AUROC 1.00." in finding.text and "also" not in finding.text
    assert set(finding.images.label) <= {"amd", "dr + amd", "dr", "no finding"}


def test_a_site_that_shifts_a_number_is_found():
    rows = clinic(patients=200)
    values = np.random.default_rng(0).normal(size=len(rows)) - 6 * (rows.Site == "Site 1")
    (finding,) = findings(as_target(rows.assign(label=values.astype(str)), NUMBER)).values()
    assert "'Site' alone tells low refraction" in finding.text


@pytest.mark.parametrize("seed", range(4))
def test_unrelated_labels_and_numbers_raise_no_alarm(seed):
    rows, random = clinic(seed, 40 + 50 * seed), np.random.default_rng(seed + 100)
    shared = np.repeat(random.normal(size=len(rows) // 2), 2)
    assert not findings(as_target(rows.assign(label=rows.label + digits(shared > 1)), DISEASES))
    assert not findings(as_target(rows.assign(label=shared.astype(str)), NUMBER))


def test_a_number_that_most_share_is_a_class_of_its_own():
    rows = clinic(patients=10).assign(label=["0"] * 16 + ["1.5", "2", "3", "4"])
    assert [count[:2] for count in labels_of(as_target(rows, NUMBER)).counts()] == [
        ("medium refraction: 0 to 0", 16),
        ("high refraction: 1.5 to 4", 4),
    ]


@pytest.mark.parametrize(
    ("target", "labels", "same_file", "conflict"),
    [
        (DISEASES, ["1?", "10"], True, False),
        (DISEASES, ["1?", "00"], False, True),
        (NUMBER, ["1", "1.1"], False, False),
        (NUMBER, ["1", "1.1"], True, True),
        (NUMBER, ["1", "9"], False, True),
    ],
)
def test_the_images_of_one_eye_conflict_only_in_what_is_known_and_far_apart(target, labels, same_file, conflict):
    rows = clinic(patients=4).assign(label=[*labels, *["00", "11"] * 3], eye=["L", "L", *"LR" * 3])
    rows["content"] = rows.image.mask(same_file & (rows.index < 2), "same")
    found = repeated_eyes(as_target(rows, target, "content"), np.empty((0, 2), int), {})
    assert ("Conflicting labels" in [finding.title for finding in found]) == conflict


def test_rare_labels_are_named_from_samples_and_from_predictions():
    rows = clinic(patients=40)
    samples = as_target(rows.assign(label=rows.label + digits(rows.index < 6)), DISEASES)
    predictions = DISEASES.prediction_table(samples.identify(np.arange(80)), np.zeros((80, 2)))
    assert list(labels_of(samples).counts())[1:] == [("amd", 6, 3)]
    for table in (samples.table, predictions):
        (finding,) = class_sizes(DISEASES, table)
        assert "test patients: amd (3)." in finding.text


@pytest.mark.parametrize(
    ("shift", "blank", "title"),
    [
        (1, False, None),
        (5, False, "A covariate gives the label away: IOP"),
        (0, True, "Shortcut: whether 'IOP' was recorded"),
    ],
)
def test_a_covariate_that_gives_the_label_away_by_its_value_or_by_its_absence(shift, blank, title):
    rows = clinic(patients=200)
    values = (np.random.default_rng(0).normal(size=len(rows)) + shift * (rows.label == "1")).round(2)
    rows["IOP"] = values.astype(str).mask(blank & (rows.label == "0") & (rows.index % 3 > 0), "")
    assert not findings(as_target(rows))
    assert list(findings(as_target(rows, covariates=Covariates((Covariate("IOP"),))))) == [title] * bool(title)


def test_a_missing_eye_that_follows_the_label_is_a_shortcut_of_patients():
    rows = clinic(patients=200).assign(label=lambda rows: rows.groupby("patient").label.transform("first"))
    rows = rows[(rows.label == "0") | (rows.eye == np.where(rows.index % 4 < 2, "L", "R"))]
    assert list(findings(as_target(rows, unit="patient"))) == ["Shortcut: the number of a patient's images"]


def test_the_baseline_of_a_number_is_a_regression_on_each_patient_once():
    rows = clinic(patients=300)
    values = rows.Age.astype(int) / 10 + np.repeat(np.random.default_rng(0).normal(size=300), 2)
    samples = as_target(rows.assign(label=values.astype(str)).drop(index=range(0, 300, 4)), NUMBER, unit="patient")
    folds, given = CrossValidation().plan(samples).folds, samples.given_columns()
    design = np.column_stack([np.ones(len(given)), given.Age.astype(float), given.Sex == "M"])
    errors = []
    for learned, test in ((samples.first_rows(fold.learned), samples.first_rows(fold.test)) for fold in folds):
        fitted = sm.OLS(samples.labels[learned], design[learned]).fit()
        errors += list(abs(fitted.predict(design[test]) - samples.labels[test]))
    found = demographic_baseline(samples, folds, demographic_predictions(samples, folds))
    assert (len(errors), found["metric"]) == (300, "mae") and found["mae"] == pytest.approx(np.mean(errors), abs=0.003)


def test_the_baseline_of_several_labels_skips_unknown_cells():
    rows = clinic(patients=200)
    amd = digits(rows.Age.astype(int) > 70).mask(rows.index % 3 == 0, "?")
    samples = as_target(rows.assign(label=rows.label + amd), DISEASES)
    table = samples.with_given_columns(demographic_predictions(samples, CrossValidation().plan(samples).folds))
    known = table.dropna(subset="label_amd")
    assert roc_auc_score(known.label_amd, known.p_amd) > 0.99
    assert baseline_within(table, DISEASES)["difference"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("column", "target", "name"), [("Age", Continuous.named("age"), "sex"), ("Sex", None, "age")])
def test_what_is_predicted_is_no_part_of_its_own_baseline(column, target, name):
    rows = clinic()
    samples = as_target(rows.assign(label=rows[column]), target)
    folds = CrossValidation().plan(samples).folds
    assert demographic_baseline(samples, folds, demographic_predictions(samples, folds))["name"] == name
