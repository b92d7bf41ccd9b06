"""Predictions tables of two classes, `healthy` and `ill`, with a known truth."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from retinalab.evaluation.summary import summarise
from retinalab.files import plain
from retinalab.targets.kinds import target_of


def table_of(ill, scores, patients=None, folds=0, **columns):
    ill, scores, ids = np.asarray(ill, bool), np.asarray(scores, float), np.arange(len(ill))
    patients = ids if patients is None else np.asarray(patients)
    samples = {"id": ids.astype(str), "patient": patients.astype(str), "repeat": 0, "fold": folds}
    classes = {"label": np.where(ill, "ill", "healthy"), "prediction": np.where(scores > 0.5, "ill", "healthy")}
    return pd.DataFrame(samples | classes | {"p_healthy": 1 - scores, "p_ill": scores} | columns)


def cohort(seed, patients=100, prevalence=0.3, auroc=0.85, eyes=1, folds=1):
    """One ill eye in five has a healthy fellow. Sensitivity and specificity are both norm.cdf(ndtri(auroc) / √2)."""
    random = np.random.default_rng(seed)
    ill = (random.random((patients, 1)) < prevalence) & (random.random((patients, eyes)) < 0.8)
    noise = 0.8 * random.normal(size=(patients, 1)) + 0.6 * random.normal(size=(patients, eyes))
    owners = np.arange(patients).repeat(eyes)
    return table_of(ill.ravel(), expit(noise + 2**0.5 * ndtri(auroc) * (ill - 0.5)).ravel(), owners, owners % folds)


def scored(table, **options):
    return plain(summarise(table, target_of(table), **options))
