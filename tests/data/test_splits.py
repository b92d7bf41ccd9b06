from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retinalab.data.sample_table import SampleTable
from retinalab.data.splits import CrossValidation, Holdout, Official, Supplied
from retinalab.data.tables import write_table
from retinalab.errors import InputError
from retinalab.targets.classes import Classes
from retinalab.targets.label_scheme import LabelScheme


def cohort(seed, patients=40, classes=3, root="here", shuffle=False):
    """Patients have one to four images, sometimes of different classes. A few images are copies."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"patient": f"p{p}", "id": f"p{p}_{n}", "label": str(p % classes if n < 2 else random.integers(classes))}
        for p in range(patients)
        for n in range(random.integers(1, 5))
    )
    rows["image"] = rows.id.where(random.random(len(rows)) > 0.03, "p0_0")
    rows["split"] = np.where(random.random(len(rows)) < 0.1, "test", "train")
    rows.loc[len(rows) - 1, "split"] = "test"
    rows = rows.sample(frac=1, random_state=1) if shuffle else rows
    samples = SampleTable.of(rows, Classes(LabelScheme.of("", *map(str, range(classes)))), Path(root))
    return samples.with_digests([[image] for image in samples.table.image]), rows.set_index("id")


@settings(max_examples=40)
@given(
    st.integers(0, 10**6), st.integers(40, 70), st.integers(2, 4), st.sampled_from([CrossValidation, Holdout, Official])
)
def test_no_patient_and_no_image_is_ever_on_two_sides(seed, patients, classes, kind):
    samples, truth = cohort(seed, patients, classes)
    table = kind(seed=seed, repeats=2).plan(samples).table(samples)
    table = table.drop(columns="patient").join(truth, on="id")
    for identity in ("patient", "image"):
        assert table.groupby(["repeat", "fold", identity]).role.nunique().max() == 1
    assert (table.groupby(["repeat", "fold"]).role.nunique() == 3).all()
    if kind is CrossValidation:
        assert sorted(table.id[table.role == "test"]) == sorted([*samples.table.id] * 2)


def test_folds_and_validation_sets_are_stratified():
    samples, _ = cohort(0, 300)
    shares = np.bincount(samples.labels)
    for fold in CrossValidation().plan(samples).folds:
        assert np.bincount(samples.labels[fold.test]) == pytest.approx(shares / 5, abs=2)
        assert np.bincount(samples.labels[fold.val]) == pytest.approx(shares / 10, abs=2)
    (fold,) = Holdout().plan(samples).folds
    sizes = np.array([len(fold.train), len(fold.val), len(fold.test)]) / len(samples)
    assert sizes == pytest.approx([0.7, 0.15, 0.15], abs=0.01)


def test_folds_depend_on_the_seed_but_not_on_row_order_place_or_which_are_run():
    def table(split, **options):
        samples, _ = cohort(3, **options)
        return split.plan(samples).table(samples)

    usual = table(CrossValidation(repeats=2))
    assert usual.equals(table(CrossValidation(repeats=2), root="elsewhere", shuffle=True))
    assert usual[usual.fold == 3].equals(table(CrossValidation(repeats=2, folds=[3])))
    tested = [
        set(t.query(f"fold == 0 and role == 'test' and repeat == {r}").id)
        for t, r in ((usual, 0), (usual, 1), (table(CrossValidation(seed=1)), 0))
    ]
    assert tested[0] != tested[1] != tested[2] != tested[0]


def test_a_fold_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="fold 5"):
        CrossValidation(folds=[5]).plan(cohort(0)[0])


def test_supplied_folds_are_followed_unless_they_leak(tmp_path):
    samples, _ = cohort(0)
    table = CrossValidation(repeats=2).plan(samples).table(samples).reset_index(drop=True)
    write_table(path := tmp_path / "splits.csv", table)
    assert Supplied(path=path).plan(samples).table(samples).reset_index(drop=True).equals(table)
    table.loc[table[table.duplicated(["patient", "fold", "repeat"])].index[0], "role"] = "val"
    write_table(path, table)
    with pytest.raises(InputError, match="in two roles"):
        Supplied(path=path).plan(samples)
