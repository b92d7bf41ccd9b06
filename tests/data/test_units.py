"""Patients as samples, and folds for several labels and for numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import layouts
from cohorts import clinic, samples_of
from own_data import pairs, table
from retinalab.data.batches import Batches, Draw
from retinalab.data.covariates import Covariate, Covariates
from retinalab.data.group_split import Group
from retinalab.data.patient_labels import patient_labels
from retinalab.data.splits import CrossValidation, Holdout
from retinalab.data.table_steps import shuffle_labels, subsample
from retinalab.data.temporal_split import Temporal
from retinalab.datasets.odir import Odir
from retinalab.datasets.own_table import OwnTable
from retinalab.errors import InputError
from retinalab.questions import Unclear
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.multilabel import MultiLabel

GRADES = Classes(LabelScheme.of("", "0", "1", "2"))
NAMES = Classes(LabelScheme.of("", "normal", "amd", "dr", ordered=False))
FINDINGS, NUMBER = MultiLabel.named("DR", "AMD", "RP"), Continuous.named("age")


def load(root, module=OwnTable, **settings):
    return module(root=root, **settings).sample_table(root.parent / "cache")


def asked(root, **settings):
    with pytest.raises(Unclear) as stop:
        load(root, **settings)
    return stop.value.settings


def labels_of(samples):
    return samples.identify(np.arange(len(samples))).set_index("id").label.to_dict()


def patients(target):
    """A cohort whose samples are 200 patients with one or two eyes. RP is rare, and a tenth of AMD is unknown."""
    random, rows = np.random.default_rng(0), clinic(0, 200)
    found = (random.random((200, 3)) < [0.4, 0.2, 0]).astype(float)
    found[random.choice(200, 15, replace=False), 2], found[:20, 1] = 1, np.nan
    labels = target.decode(found if target is FINDINGS else random.lognormal(size=200))
    samples = samples_of(rows.assign(label=np.repeat(labels, 2))[(rows.eye == "L") | (random.random(400) < 0.6)])
    return replace(samples, target=target, info=replace(samples.info, unit="patient"))


@pytest.mark.parametrize(
    ("target", "eyes", "rule", "expected"),
    [
        (GRADES, ["0", "2"], None, "2"),
        (GRADES, ["", "1"], None, "1"),
        (GRADES, ["0", "2"], "min", "0"),
        (NAMES, ["dr", "normal"], None, "dr"),
        (NAMES, ["dr", "amd"], None, "data.patient_label=max"),
        (FINDINGS, ["10?", "0??"], None, "10?"),
        (NUMBER, ["-1.5", "0.5"], None, "data.patient_label=mean"),
        (NUMBER, ["-1.5", "0.5"], "mean", "-0.5"),
    ],
)
def test_a_patients_label_follows_the_worse_eye_or_is_asked_for(target, eyes, rule, expected):
    rows = pd.DataFrame({"id": ["a", "b", "c"], "patient": ["P", "P", "Q"], "label": [*eyes, ""], "left_out": ""})
    questions, notes = [], []
    labels = patient_labels(rows, target, rule, questions, notes).label.tolist()
    if questions:
        assert questions[0].answers[0].setting == expected
    else:
        assert labels == [expected, expected, ""] and len(notes) == 1


def test_folds_share_out_every_label_and_every_quantile():
    samples = patients(FINDINGS)
    found = np.array(
        [np.nansum(samples.labels[samples.first_rows(f.test)], 0) for f in CrossValidation().plan(samples).folds]
    )
    assert (found[:, 2] == 3).all() and (np.ptp(found, axis=0) <= 2).all()
    samples = patients(NUMBER)
    edges = np.quantile(samples.labels[samples.first_rows(np.arange(len(samples)))], np.linspace(0, 1, 6))
    for fold in CrossValidation().plan(samples).folds:
        assert np.histogram(samples.labels[samples.first_rows(fold.test)], edges)[0] == pytest.approx([8] * 5, abs=1)


@pytest.mark.parametrize("target", [FINDINGS, NUMBER])
@pytest.mark.parametrize("split", [Holdout(), Group(folds=0), Group(n_folds=2, folds=0), Temporal(cutoff="2023")])
def test_every_split_gives_whole_patients_to_every_part(target, split):
    samples = patients(target)
    (fold,) = split.plan(samples).folds
    parts = [set(samples.identify(rows).id) for rows in (fold.train, fold.val, fold.test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 200 and min(map(len, parts)) >= 10


def test_folds_that_cannot_work_are_refused():
    samples = patients(FINDINGS)
    with pytest.raises(InputError, match=r"with RP \(15\).*RP:null"):
        CrossValidation(n_folds=16).plan(samples)
    given = samples.given.assign(Site=samples.given.Site.mask(samples.given.eye == "R", "Site 0"))
    with pytest.raises(InputError, match="each patient is one sample"):
        Group().plan(replace(samples, given=given))


def test_subsets_and_shuffled_labels_keep_patients_whole():
    samples = patients(NUMBER)
    sizes, subset = samples.table.patient.value_counts(), subsample(samples, 100).table.patient.value_counts()
    assert subset.sum() == pytest.approx(100, abs=5) and (sizes[subset.index] == subset).all()
    shuffled = shuffle_labels(samples, 0)
    assert shuffled.table.groupby("patient").label.nunique().max() == 1
    assert labels_of(shuffled) != labels_of(samples)
    assert sorted(labels_of(shuffled).values()) == sorted(labels_of(samples).values())


def test_a_batch_holds_whole_patients_in_the_order_of_the_predictions():
    samples = patients(NUMBER).with_covariates(Covariates((Covariate("Age"),)))
    rows = np.random.default_rng(0).permutation(len(samples))
    images = [np.full((2, 2, 1), row, np.float32) for row in range(len(samples))]
    batches = Batches(images, samples.labels, rows, samples=samples)
    batch = batches[[Draw(item, 0) for item in range(len(batches))]]
    listed = samples.with_given_columns(samples.identify(rows))
    assert (listed.id.to_numpy()[batch.sample] == samples.table.patient[batch.images[:, 0, 0, 0].int().tolist()]).all()
    assert batch.targets.tolist() == pytest.approx(listed.label.astype(float).tolist())
    assert batch.covariates[:, 0].tolist() == listed.Age.astype(float).tolist()
    assert batch.sample.bincount().tolist() == listed.image_count.tolist()
    assert batches.items_in(32) == round(32 * 200 / len(samples))


def test_a_table_is_asked_about_its_target_and_then_read_as_it(tmp_path):
    values = [f"{20 + n},5" for n in range(22)] + ["999", "<5"]
    root = table(tmp_path / "d", label=values, DR=["yes", "no", ""], AMD=[0, 1], dx=["DR", "AMD", "DR;AMD"])
    assert asked(root, columns={"patient": "none"}) == ["data.target=number"]
    assert asked(root, target="number") == ["data.unknown_values=[label=<5,label=999]"]
    samples = load(root, target="number", unknown_values=[999], relabel={"<5": 4}, where="AMD == 1")
    assert sorted(samples.labels) == [4, *np.arange(21.5, 42, 2)]
    assert asked(root, columns={"label": "dx"}) == ["data.target=multilabel"]
    assert asked(root, target="multilabel") == ["data.columns.label=[DR,AMD]"]
    samples = load(root, columns={"label": ["dr", "AMD"]})
    assert samples.target == MultiLabel.named("DR", "AMD")
    assert [labels_of(samples)[f"z{n}"] for n in range(3)] == ["10", "01", "?0"]
    assert (
        OwnTable(root=root).sample_table(tmp_path / "cache", MultiLabel, labels=["DR", "AMD"]).target == samples.target
    )


def test_a_row_per_patient_gives_what_a_row_per_image_does(tmp_path):
    grades, names = [0, 2, 1, 0, 1, "", 0, 0], [f"z{n}.png" for n in range(8)]
    root = table(tmp_path / "d", 8, label=grades, patient=pairs(count=8), eye=["L", "R"], age=pairs("6{}", 8))
    long = pd.read_csv(root / "labels.csv", dtype=str).assign(image=[*names[:5], "", "N/A", names[7]])
    wide = long.pivot(index=["patient", "age"], columns="eye", values=["image", "label"])
    wide = wide.set_axis(["Left-Fundus", "RightFundus", "Grade (OS)", "grade_OD"], axis=1).reset_index()
    found = []
    for rows in (long, wide.rename(columns={"patient": "ID"})):
        rows.to_csv(root / "labels.csv", index=False)
        found.append(load(root, unit="patient", covariates="age"))
    assert labels_of(found[0]) == {"P0": "2", "P1": "1", "P2": "1", "P3": "0"}
    assert found[0].fingerprint == found[1].fingerprint
    assert labels_of(load(root)) == {"z0": "0", "z1": "2", "z2": "1", "z3": "0", "z4": "1", "z7": "0"}
    one_label = wide.drop(columns=["patient", "grade_OD"]).rename(columns={"Grade (OS)": "grade"})
    one_label.to_csv(root / "labels.csv", index=False)
    assert asked(root) == ["data.unit=patient"]
    samples = load(root, unit="patient", columns={"image": ["Left-Fundus", "RightFundus"]})
    assert samples.units.tolist() == [0, 0, 1, 1, 2, 3] and set(samples.table.eye) == {"left", "right"}


def test_odir_is_the_same_in_both_forms(tmp_path):
    people = pd.DataFrame({"ID": [0, 1, 2], "Patient Age": [69, 1, 40], "Patient Sex": ["Female", "Male", "Male"]})
    for eye, words in (
        ("Left", ["normal fundus"] * 3),
        ("Right", ["lens dust\uff0ccataract", "drusen", "normal fundus"]),
    ):
        people[f"{eye}-Fundus"], people[f"{eye}-Diagnostic Keywords"] = (
            [f"{n}_{eye.lower()}.jpg" for n in range(3)],
            words,
        )
    people[list("NDGCAHMO")] = np.eye(8, dtype=int)[[3, 7, 0]]
    eyes = pd.concat([people.assign(filename=people[f"{eye}-Fundus"]) for eye in ("Left", "Right")])
    for name in eyes.filename:
        layouts.picture(tmp_path / "published/Training Images" / name)
        layouts.picture(tmp_path / "kaggle/preprocessed_images" / name)
    people.to_excel(tmp_path / "published/data.xlsx", index=False)
    eyes.assign(labels=[f"['{letter}']" for letter in "NNNCON"]).to_csv(tmp_path / "kaggle/full_df.csv", index=False)
    for root in (tmp_path / "published", tmp_path / "kaggle"):
        samples = load(root, Odir, task="diseases", covariates=["age", "sex"])
        assert labels_of(samples) == {"0": "00010000", "1": "00000001", "2": "10000000"}
        np.testing.assert_array_equal(samples.covariates[::2], [[69, 0], [np.nan, 1], [40, 1]])
        assert labels_of(load(root, Odir, task="age", unit="patient")) == {"0": "69.0", "2": "40.0"}
        assert load(root, Odir).table.label.tolist()[1::2] == ["cataract", "other", "normal"]
    for task, heading in (("age", "age"), ("sex", "sex"), ("diseases", "D"), ("disease", "Left-Diagnostic Keywords")):
        with pytest.raises(InputError, match=r"data\.covariates"):
            load(root, Odir, task=task, covariates=[heading])
