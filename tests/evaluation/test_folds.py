"""No score or curve ranks the outputs of two folds' models against each other."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import metrics as sk

from evaluation.cohorts import cohort, scored, table_of
from retinalab.evaluation.curves import class_curves, pixel_curve
from retinalab.evaluation.jackknife import jackknife, patients_of
from retinalab.targets.kinds import target_of
from retinalab.targets.label_scheme import presence
from retinalab.targets.masks import Masks
from retinalab.targets.pixel_metrics import histograms


def stratified_auroc(table):
    folds = [(rows.label == "ill", rows.p_ill) for _, rows in table.groupby("fold") if rows.label.nunique() == 2]
    weights = [ill.sum() * (~ill).mean() for ill, _ in folds]
    return np.average([sk.roc_auc_score(*fold) for fold in folds], weights=weights)


def test_sites_of_unlike_prevalence_do_not_turn_a_working_model_into_a_bad_one():
    sites = {"North": (0.6, -3), "South": (0.15, 0), "West": (0.08, 0.5)}  # each model expects the others' prevalence
    parts = [cohort(fold, 300, prevalence, 0.63) for fold, (prevalence, _) in enumerate(sites.values())]
    folds = np.arange(3).repeat(300)
    joined, shifts = pd.concat(parts), np.array([shift for _, shift in sites.values()])
    scores = expit(logit(joined.p_ill) + shifts[folds])
    table = table_of(joined.label == "ill", scores, folds=folds, fold_name=np.array(list(sites))[folds])
    assert sk.roc_auc_score(table.label, table.p_ill) < 0.4

    found, unshifted = scored(table), scored(table.assign(p_ill=joined.p_ill.to_numpy()))

    assert found["pooled"]["auroc"] == pytest.approx(stratified_auroc(table))
    assert 0.5 < found["ci95"]["auroc"][0] < 0.63 < found["ci95"]["auroc"][1]
    assert found["pooled"]["aupr"] == pytest.approx(unshifted["pooled"]["aupr"])
    each = {name: sk.roc_auc_score(part.label, part.p_ill) for name, part in zip(sites, parts, strict=True)}
    assert {fold["name"]: fold["auroc"] for fold in found["folds"]} == pytest.approx(each)
    assert {gap["metric"] for gap in found["site_gaps"] if gap["beyond_chance"]} == {"recall", "specificity"}


@pytest.mark.parametrize("folds", [1, 4])
def test_the_curves_enclose_the_reported_areas(folds):
    table = cohort(1, 80, eyes=2, folds=folds).round(1)  # with ties
    (curves,), pooled = class_curves(table), scored(table)["pooled"]
    recall, precision = curves.precision_recall
    assert sk.auc(*curves.roc) == pytest.approx(pooled["auroc"])
    assert np.diff(recall) @ precision[1:] == pytest.approx(pooled["aupr"])


def test_the_jackknife_is_that_of_leaving_each_patient_out():
    table = cohort(2, 24, 0.5, eyes=2, folds=2).round(1)
    table.loc[0, "fold"] = 1  # a patient of two folds, as among validation predictions
    estimates = jackknife(table, target_of(table))
    rest = [table[table.patient != patient] for patient in patients_of(table)]
    for name, oracle in {
        "auroc": stratified_auroc,
        "kappa": lambda rows: sk.cohen_kappa_score(rows.label, rows.prediction),
    }.items():
        assert estimates[name].value + estimates[name].shifts == pytest.approx(list(map(oracle, rest)))


def test_a_fold_of_one_class_is_left_out_of_auroc_and_counted():
    table = table_of([1, 0, 0, 0, 0, 0], [0.4, 0.3, 0.5, 0.9, 0.9, 0.9], folds=[0, 0, 0, 1, 1, 1])
    found = scored(table)
    assert found["pooled"]["auroc"] == 0.5 and found["pooled"]["specificity"] == 0.4
    assert "1 of the 2 folds" in found["score_notes"][0] and "3 predictions" in found["score_notes"][0]
    assert scored(table.assign(fold=range(6)))["ci95"]["auroc"] is None


def test_a_segmenters_aupr_ignores_the_offset_of_each_folds_logits():
    random = np.random.default_rng(0)
    truth = random.random((4, 40, 40)) < 0.1
    logits = random.normal(-2, 1, truth.shape) + 2 * truth + np.array([0, 0, 4, 4])[:, None, None]
    counts = np.stack([histograms(*each, np.ones((40, 40), bool)) for each in zip(logits, truth, strict=True)])
    samples = pd.DataFrame(dict.fromkeys(["id", "patient", "label"], tuple("abcd"))).assign(repeat=0, fold=[0, 0, 1, 1])
    table = Masks(presence("lesion")).prediction_table(samples, counts)
    each = [sk.average_precision_score(truth[rows].ravel(), logits[rows].ravel()) for rows in ([0, 1], [2, 3])]
    found, (recall, precision) = scored(table)["pooled"]["aupr"], pixel_curve(table)
    assert found == pytest.approx(np.average(each, weights=truth.reshape(2, -1).sum(axis=1)), abs=0.01)
    assert np.diff(recall) @ precision[1:] == pytest.approx(found)
