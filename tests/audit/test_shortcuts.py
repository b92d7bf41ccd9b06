from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from retinalab.audit.shortcuts import Cue, shortcuts
from retinalab.data.sample_table import SampleTable
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import GLAUCOMA


def strength(labels, patients, values):
    rows = pd.DataFrame({"label": np.take(GLAUCOMA.classes, labels), "patient": patients, "image": "a"})
    rows["id"] = [f"{n:05}" for n in rows.index]
    samples = SampleTable.of(rows, Classes(GLAUCOMA), Path()).with_digests([[name] for name in rows.id])
    return next(shortcuts(samples, [Cue("colour", values, str)]))[0]


@pytest.mark.parametrize("shift", [0.0, 1.0, 2.0])
def test_the_auroc_is_near_the_best_possible_between_two_normal_distributions(shift):
    labels = np.arange(3000) % 3 // 2
    values = np.random.default_rng(0).normal(shift * labels)[:, None]
    found = strength(labels, np.arange(3000), values)
    assert found.auroc == pytest.approx(norm.cdf(shift / 2**0.5), abs=0.035)
    assert found.shortcut == (shift > 0)


def test_a_cue_that_only_identifies_patients_is_no_shortcut():
    for seed in range(20):
        random = np.random.default_rng(seed)
        count = random.integers(12, 80)
        patients = np.repeat(np.arange(count), random.integers(1, 9, count))
        assert not strength(patients % 2, patients, random.normal(size=(count, 3))[patients]).shortcut


def test_a_strong_cue_among_few_patients_is_in_doubt_and_not_cleared():
    labels = np.arange(20) % 2
    found = strength(labels, np.arange(20), np.where(np.arange(20) < 4, 1 - labels, labels)[:, None])
    assert found.auroc > 0.65 and found.doubtful and not found.shortcut


def test_a_cue_need_not_rise_or_fall_with_the_label():
    widths = np.tile([1000.0, 2000, 3000, 4000], 15)
    assert strength(np.arange(60) % 2, np.arange(60), widths[:, None]).auroc == 1
