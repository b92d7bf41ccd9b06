from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

from cohorts import clinic, samples_of
from retinalab.audit.demographic_baseline import _predictions, _predictors, demographic_baseline
from retinalab.data.splits import CrossValidation, Holdout


def demographic_predictions(samples, folds):
    return _predictions(samples, folds, _predictors(samples, folds))


def aged(patients=400):
    rows = clinic(patients=patients)
    risk = 1 / (1 + np.exp(-(rows.Age.astype(int) - 60) / 15 - 0.8 * (rows.Sex == "M")))
    return rows.assign(label=np.where(np.random.default_rng(0).random(len(rows)) < risk, "1", "0"))


def test_the_predictions_are_those_of_a_logistic_regression_that_never_saw_the_fold():
    samples = samples_of(aged())
    folds, given = CrossValidation().plan(samples).folds, samples.given_columns()
    design = np.column_stack([np.ones(len(given)), given.Age.astype(float), given.Sex == "M"])
    fitted = (sm.Logit(samples.labels[fold.learned], design[fold.learned]).fit(disp=0) for fold in folds)
    expected = np.concatenate([model.predict(design[fold.test]) for model, fold in zip(fitted, folds, strict=True)])
    assert demographic_predictions(samples, folds).p_1.to_numpy() == pytest.approx(expected, abs=0.005)


def test_a_model_that_only_sees_age_and_sex_does_not_beat_it_and_a_better_one_does():
    samples = samples_of(aged())
    folds = Holdout(test_share=0.4).plan(samples).folds
    table = demographic_predictions(samples, folds)
    same = demographic_baseline(samples, folds, table)
    assert (same["name"], same["difference"]) == ("age and sex", 0)
    assert same["ci95"][0] < same["auroc"] == pytest.approx(roc_auc_score(table.label, table.p_1))
    ill = (table.p_1 + 0.5 * (table.label == "1")) / 1.5
    better = demographic_baseline(samples, folds, table.assign(p_0=1 - ill, p_1=ill))
    assert better["difference"] == pytest.approx(roc_auc_score(table.label, ill) - same["auroc"])
    assert 0 < better["difference_ci95"][0] < better["difference"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"Sex": "F"}, "age"),
        ({"Age": ""}, "sex"),
        ({"Age": lambda rows: rows.Age.mask(rows.index % 7 == 0, "n/a")}, "age and sex"),
        ({"Age": lambda rows: rows.Age.str[0] + "0-" + rows.Age.str[0] + "9"}, "age and sex"),
    ],
)
def test_it_uses_what_the_table_has(change, name):
    samples = samples_of(aged(200).assign(**change))
    folds = CrossValidation().plan(samples).folds
    found = demographic_baseline(samples, folds, demographic_predictions(samples, folds))
    assert found["name"] == name and (found["auroc"] > 0.7) == ("age" in name)


def test_there_is_none_without_those_columns_or_without_training_and_the_label_is_never_a_predictor():
    samples = samples_of(clinic().drop(columns="Age"))
    folds = Holdout().plan(samples).folds
    assert demographic_baseline(samples, [replace(folds[0], train=np.arange(0))], pd.DataFrame()) is None
    of_sex = replace(samples, info=replace(samples.info, standard_columns=("Sex",)))
    assert demographic_baseline(of_sex, folds, pd.DataFrame()) is None
