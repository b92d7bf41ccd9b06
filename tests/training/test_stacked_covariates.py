"""Covariates beside a model that validates on its own training samples."""

from types import SimpleNamespace

import numpy as np
from sklearn.metrics import roc_auc_score

from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme
from retinalab.training.fold_scoring import _stacked_out_of_fold


def validation_auroc(covariates, labels, patients):
    target, rows = Classes(LabelScheme.of("", "no", "yes")), np.arange(len(labels))
    samples = SimpleNamespace(covariates=np.float32(covariates), labels=labels, patients=patients, target=target)
    blank = np.zeros((len(rows), 2), np.float32)
    return roc_auc_score(labels, np.diff(_stacked_out_of_fold(samples, rows, rows, blank, blank))[:, 0])


def test_validation_predictions_gain_from_a_true_covariate_and_not_from_noise_that_fellow_eyes_share():
    patients = np.repeat(np.arange(60), 2)
    labels, noise = patients % 2, np.random.default_rng(0).normal(size=(60, 40))[patients]
    assert validation_auroc(noise, labels, patients) < 0.65
    assert validation_auroc(noise[:, :2] + 2 * labels[:, None], labels, patients) > 0.9
