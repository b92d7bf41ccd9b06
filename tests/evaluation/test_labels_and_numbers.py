"""The scores of several labels and of numbers, against scikit-learn and in simulation."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from retinalab.data.tables import write_table
from retinalab.run_files import read_run_table
from retinalab.targets.continuous import Continuous
from retinalab.targets.kinds import target_of
from retinalab.targets.multilabel import MultiLabel

LABELS, AGE = MultiLabel.named("DR", "AMD", "myopia"), Continuous.named("age")


def _identified(labels, eyes=1, folds=1):
    rows = np.arange(len(labels))
    names = {"id": [f"i{row}" for row in rows], "image": "", "patient": [f"p{row // eyes}" for row in rows]}
    return pd.DataFrame(names | {"repeat": 0, "fold": rows // eyes % folds, "label": labels})


def label_table(rng, patients=60, eyes=2, folds=1, unknown=0.15, shift=1.2):
    """Both eyes share the labels and half of the noise. The true AUROC is that of two normals `shift` apart."""
    truth = (rng.random((patients, 3)) < [0.4, 0.25, 0.15]).repeat(eyes, axis=0).astype(float)
    noise = (rng.normal(size=(patients, 3)).repeat(eyes, axis=0) + rng.normal(size=truth.shape)) / 2**0.5
    probabilities = 1 / (1 + np.exp(1 - shift * truth - noise))
    truth[rng.random(truth.shape) < unknown] = np.nan
    return LABELS.prediction_table(_identified(LABELS.decode(truth), eyes, folds), probabilities)


def number_table(rng, patients=60, eyes=2, folds=1):
    """The ages have a deviation of 10. The errors are normal, with a mean of 1 and a deviation of 5."""
    age = rng.normal(60, 10, patients).repeat(eyes)
    errors = 1 + 4 * rng.normal(size=patients).repeat(eyes) + 3 * rng.normal(size=len(age))
    return AGE.prediction_table(_identified(AGE.decode(age), eyes, folds), (age + errors)[:, None])


def test_labels_and_numbers_are_encoded_and_given_strata():
    encoded = LABELS.encode(pd.Series(["100", "1?1", "000", "", "110", "010"]))
    assert encoded.dtype == np.float32
    assert LABELS.decode(encoded) == ["100", "1?1", "000", "???", "110", "010"]
    assert LABELS.strata(encoded).tolist() == [1, 3, 0, 0, 2, 2]
    assert AGE.decode(AGE.encode(pd.Series(["0.3", "", "-2"]))) == ["0.3", "", "-2.0"]
    assert AGE.strata(np.arange(200.0)[::-1]).tolist() == np.arange(5)[::-1].repeat(40).tolist()
    assert not AGE.strata(np.arange(10.0)).any()


@pytest.mark.parametrize(("make", "target"), [(label_table, LABELS), (number_table, AGE)])
def test_a_predictions_table_reads_back_as_its_kind(tmp_path, make, target):
    table = make(np.random.default_rng(0))
    write_table(tmp_path / "predictions.csv", table)
    read = read_run_table(tmp_path / "predictions.csv")
    assert type(target_of(read)) is type(target)
    for written, found in zip(target.arrays(table), target.arrays(read), strict=True):
        np.testing.assert_allclose(written, found, rtol=1e-6)


def test_point_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(1)
    truth, probabilities = LABELS.arrays(label_table(rng))
    probabilities = probabilities.round(1)  # with ties
    known = [(t[~np.isnan(t)], p[~np.isnan(t)]) for t, p in zip(truth.T, probabilities.T, strict=True)]
    assert LABELS.point_scores(truth, probabilities) == pytest.approx(
        {
            "auroc": np.mean([sk.roc_auc_score(*each) for each in known]),
            "aupr": np.mean([sk.average_precision_score(*each) for each in known]),
        }
    )
    pair = AGE.arrays(number_table(rng))
    expected = {"mae": sk.mean_absolute_error, "rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
    assert AGE.point_scores(*pair) == pytest.approx({name: score(*pair) for name, score in expected.items()})
