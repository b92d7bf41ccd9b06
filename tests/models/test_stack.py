"""The ridge regressions of model=auto against scikit-learn's, and the stack that is made of them."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from retinalab.inference.scoring import apply
from retinalab.models.heads.ridge import RidgePath
from retinalab.models.heads.stack import Stack
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.multilabel import MultiLabel

BINARY = Classes(LabelScheme.of("", "no", "yes"))


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def fitted(target, labels, sets, patients=None, changes=None):
    patients = np.arange(len(labels)) if patients is None else patients
    stack = Stack(target, labels, patients, patients % 5 == np.arange(5)[:, None])
    changed = np.arange(0 if changes is None else len(changes))
    candidates = [stack.candidate(each, each[:0] if changes is None else changes, changed) for each in sets]
    return *stack.fit(candidates), stack.out_of_fold(candidates)


@pytest.mark.parametrize("width", [5, 60])
def test_the_closed_form_equals_refitting_without_each_patient(width):
    x, y, patients = noise(0, 24, width) + 3, noise(1, 24, 2), np.random.default_rng(2).integers(0, 9, 24)
    path = RidgePath(x, patients, x[:0])
    for place in (0, 3, 6):
        ridge, found = Ridge(float(path.penalties[place])), path.held_out(y)[place]
        for own in patients == np.unique(patients)[:, None]:
            expected = ridge.fit(x[~own], y[~own]).predict(x[own]) - y[~own].mean(axis=0)
            np.testing.assert_allclose(found[own], expected, atol=2e-3)
        weight, bias = (each[place] for each in path.coefficients(y))
        np.testing.assert_allclose(x @ weight + bias + y.mean(axis=0), ridge.fit(x, y).predict(x), atol=1e-3)


@pytest.mark.parametrize("width", [5, 60])
def test_changes_are_penalised_as_the_normal_equations_say(width):
    x, y, changes = noise(0, 24, width), noise(1, 24, 1), noise(2, 6, width)
    path, rest = RidgePath(x, np.arange(24), changes), x[1:] - x[1:].mean(axis=0)
    weight = np.linalg.solve(rest.T @ rest + changes.T @ changes + path.penalties[2] * np.eye(width), rest.T @ y[1:])
    assert path.held_out(y)[2, 0] == pytest.approx((x[0] - x[1:].mean(axis=0)) @ weight, abs=1e-3)


def test_random_labels_give_chance_though_fellow_eyes_are_alike_and_there_is_much_to_choose_from():
    scores, patients = [], np.repeat(np.arange(40), 2)
    for seed in range(8):
        labels = np.random.default_rng(seed).permutation(40)[patients] % 2
        sets = [noise([seed, n], 40, 30)[patients] + 0.1 * noise([n, seed, 1], 80, 30) for n in range(8)]
        scores.append(roc_auc_score(labels, np.diff(fitted(BINARY, labels, sets, patients)[2])[:, 0]))
    assert 0.4 < np.mean(scores) < 0.56


def test_a_validation_prediction_owes_nothing_to_its_own_copy_or_to_the_rest_of_its_inner_fold():
    labels, x, changes = np.arange(40) % 2, noise(0, 40, 60), noise(1, 40, 60)
    before = fitted(BINARY, labels, [x], changes=changes)[2]
    x[5::5], changes[::5], labels[::5] = 3 * noise(2, 7, 60), noise(3, 8, 60), 1 - labels[::5]
    np.testing.assert_allclose(fitted(BINARY, labels, [x], changes=changes)[2][0], before[0], atol=1e-5)


def test_the_set_that_holds_the_grade_gets_the_weight_and_the_step_predicts_new_samples():
    grades = np.arange(600) % 3
    sets = [noise(0, 600, 20), noise(1, 600, 10) + grades[:, None], noise(2, 600, 20)]
    step, shares, held_out = fitted(Classes(LabelScheme.of("", *"abc")), grades[:300], [each[:300] for each in sets])
    assert shares[1] > 0.8
    assert (apply(step, np.hstack(sets, dtype=np.float32)[300:]).argmax(axis=1) == grades[300:]).mean() > 0.85
    assert (held_out.argmax(axis=1) == grades[:300]).mean() > 0.85


def test_a_number_comes_out_in_its_own_units():
    x = noise(0, 400, 8)
    age = 60 + 10 * x[:, 0]
    step, _, held_out = fitted(Continuous.named("age"), age[:300], [x[:300]])
    assert np.abs(apply(step, x[300:])[:, 0] - age[300:]).mean() < 1
    assert np.abs(held_out[:, 0] - age[:300]).mean() < 1


def test_a_label_learns_nothing_from_the_samples_in_which_it_is_unknown():
    x = noise(0, 120, 8)
    labels = np.column_stack([x[:, :2] > 0, np.zeros(120), np.full(120, np.nan)]).astype(np.float32)
    labels[60:, 1] = np.nan
    logits = apply(fitted(MultiLabel.named(*"abcd"), labels, [x])[0], x)
    assert np.isfinite(logits).all()
    assert roc_auc_score(x[60:, 1] > 0, logits[60:, 1]) > 0.9
    assert (logits[:, 2] < -3).all()  # never seen
    again = fitted(MultiLabel.named("b"), labels[:60, 1:2], [x[:60]])[0]
    assert np.corrcoef(apply(again, x[:60])[:, 0], logits[:60, 1])[0, 1] > 0.99


def test_a_shortcut_that_another_camera_changes_is_not_taken():
    labels = np.arange(400) % 2
    x = noise(0, 400, 6) + np.float32(labels[:, None] * [1.5, 0, 0, 0, 0, 0])
    x[:, 1] = 0.1 * x[:, 1] + labels * (np.arange(400) < 200) + noise(3, 400) * (np.arange(400) >= 200)
    changes = noise(1, 50, 6) * np.float32([0, 2, 0, 0, 0, 0])
    steps = [fitted(BINARY, labels[:200], [x[:200]], changes=each)[0] for each in (None, changes)]
    fooled, robust = (roc_auc_score(labels[200:], np.diff(apply(step, x[200:]))[:, 0]) for step in steps)
    assert fooled < 0.6 < 0.7 < robust
