"""Predictions tables of two classes, `healthy` and `ill`, with a known truth."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from retinalab.evaluation.summary import summarise
from retinalab.files import plain
from retinalab.targets.continuous import Continuous
from retinalab.targets.kinds import target_of
from retinalab.targets.multilabel import MultiLabel

LABELS, AGE = MultiLabel.named("DR", "AMD", "myopia"), Continuous.named("age")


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


def identified(labels, eyes=1, folds=1):
    rows = np.arange(len(labels))
    names = {"id": [f"i{row}" for row in rows], "image": "", "patient": [f"p{row // eyes}" for row in rows]}
    return pd.DataFrame(names | {"repeat": 0, "fold": rows // eyes % folds, "label": labels})


def label_table(rng, patients=60, eyes=2, folds=1, unknown=0.15, shift=1.2):
    """Both eyes share the labels and half of the noise. The true AUROC is that of two normals `shift` apart."""
    truth = (rng.random((patients, 3)) < [0.4, 0.25, 0.15]).repeat(eyes, axis=0).astype(float)
    noise = (rng.normal(size=(patients, 3)).repeat(eyes, axis=0) + rng.normal(size=truth.shape)) / 2**0.5
    probabilities = 1 / (1 + np.exp(1 - shift * truth - noise))
    truth[rng.random(truth.shape) < unknown] = np.nan
    return LABELS.prediction_table(identified(LABELS.decode(truth), eyes, folds), probabilities)


def number_table(rng, patients=60, eyes=2, folds=1):
    """The ages have a deviation of 10. The errors are normal, with a mean of 1 and a deviation of 5."""
    age = rng.normal(60, 10, patients).repeat(eyes)
    errors = 1 + 4 * rng.normal(size=patients).repeat(eyes) + 3 * rng.normal(size=len(age))
    return AGE.prediction_table(identified(AGE.decode(age), eyes, folds), (age + errors)[:, None])
