import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layouts
from cohorts import clinic, samples_of
from commands import retinalab, tiny
from retinalab.data.group_split import Group
from retinalab.data.splits import Supplied
from retinalab.data.tables import write_table
from retinalab.data.temporal_split import Temporal
from retinalab.errors import InputError
from retinalab.questions import Unclear


def roles(split, rows, content="image"):
    """splits.csv beside the table's own rows."""
    samples = samples_of(rows, content)
    return split.plan(samples).table(samples).drop(columns="patient").join(rows.set_index("image"), on="id")


def asked(split, rows):
    with pytest.raises(Unclear) as unclear:
        split.plan(samples_of(rows))
    return [[answer.setting for answer in question.answers] for question in unclear.value.questions]


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(2, 3))
def test_no_patient_and_no_copy_is_on_two_sides_though_patients_move_and_return(seed, sites, classes):
    rows, random = clinic(seed, 150, sites, classes), np.random.default_rng(seed)
    for column in ("Site", "Date"):
        rows[column] = rows[column].mask(random.random(len(rows)) < 0.1, random.permutation(rows[column]))
    rows["content"] = rows.image.mask(random.random(len(rows)) < 0.03, random.permutation(rows.image))
    by_site, by_date = (roles(split, rows, "content") for split in (Group(seed), Temporal(seed, cutoff="2023")))
    for table in (by_site, by_date):
        assert all(table.groupby(["fold", same]).role.nunique().max() == 1 for same in ("patient", "content"))
        assert (table.groupby("fold").role.nunique() == 3).all()
    assert ((by_site.Site == by_site.fold_name) == (by_site.role == "test")).all()
    assert sorted(by_site.id[by_site.role == "test"]) == sorted(rows.image)
    assert set(by_date.id[by_date.role == "test"]) == set(rows.image[rows.Date >= "2023"])


@pytest.mark.parametrize("sites", [3, 9])
def test_validation_is_of_whole_sites(sites):
    table = roles(Group(), clinic(patients=180, sites=sites))
    assert table.groupby(["fold", "Site"]).role.nunique().max() == 1
    assert (table[table.role == "val"].groupby("fold").Site.nunique() == 1).all()


def test_with_two_sites_validation_is_by_patient_and_the_run_says_so():
    plan = Group().plan(samples_of(clinic(sites=2)))
    assert [len(fold.val) for fold in plan.folds] == pytest.approx([15, 15], abs=2)
    assert "drawn at random from the training groups" in plan.notes[0].text


def test_validation_is_of_the_last_patients_before_the_cutoff():
    dates = roles(Temporal(cutoff="2023-01-01"), clinic(patients=300)).groupby("role").Date
    assert dates.max()["train"] <= dates.min()["val"] <= dates.max()["val"] < "2023-01-01" <= dates.min()["test"]
    assert dates.size()["val"] / dates.size()[["train", "val"]].sum() == pytest.approx(0.125, abs=0.01)


@pytest.mark.parametrize(("kept", "lost"), [("test", "P0_L"), ("train", "P0_R")])
def test_a_patient_of_both_periods_keeps_one_side_and_the_other_is_counted(kept, lost):
    rows = clinic()
    rows.loc[:1, "Date"] = ["2022-12-31", "2023-01-01"]
    plan = Temporal(cutoff="2023", both_sides=kept).plan(samples := samples_of(rows))
    assert [name for name, _ in plan.left_out(samples)] == [lost] == list(plan.notes[0].ids)


def test_spellings_of_a_site_and_the_order_of_rows_make_no_difference():
    rows = clinic()
    messy = rows.assign(Site=rows.Site.mask(rows.index % 5 == 0, rows.Site.str.replace("Site ", " site-0")))
    columns = ["id", "fold", "fold_name", "role"]
    assert roles(Group(), messy.sample(frac=1, random_state=0))[columns].equals(roles(Group(), rows)[columns])


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%d %B %Y", "%Y%m%d", "%Y-%m-%d 23:59:59"])
def test_the_form_of_the_dates_makes_no_difference(form):
    rows, split = clinic(), Temporal(cutoff="2022-07-01")
    other = rows.assign(Date=pd.to_datetime(rows.Date).dt.strftime(form))
    assert roles(split, other)[["id", "role"]].equals(roles(split, rows)[["id", "role"]])


def test_whole_groups_share_fewer_folds_and_a_fold_is_chosen_by_name():
    tested = roles(Group(n_folds=3), clinic(sites=8)).query("role == 'test'")
    assert tested.fold.nunique() == 3 and tested.groupby("Site").fold.nunique().max() == 1
    assert [(fold.index, fold.name) for fold in Group(folds=["site 2"]).plan(samples_of(clinic())).folds] == [
        (2, "Site 2")
    ]


def test_folds_keep_their_names_in_a_supplied_file(tmp_path):
    samples = samples_of(clinic())
    write_table(path := tmp_path / "splits.csv", table := Group().plan(samples).table(samples))
    assert Supplied(path=path).plan(samples).table(samples).equals(table)


def test_what_the_column_leaves_open_is_asked():
    rows = clinic()
    gap = rows.assign(Site=rows.Site.mask(rows.index == 0, ""))
    assert asked(Group(), gap) == [["split.missing=patient", "split.missing=skip"]]
    assert [len(set(roles(Group(missing=how), gap).id)) for how in ("patient", "skip")] == [240, 239]
    assert asked(Group(), clinic(sites=30)) == [["split.n_folds=5", "split.n_folds=30"]]
    assert asked(Temporal(), rows) == [[f"split.cutoff={sorted(rows.Date)[179]}"]]
    unclear = rows.assign(Date=pd.to_datetime(rows.Date).dt.strftime("03/%m/%Y"))
    assert asked(Temporal(cutoff="2023"), unclear) == [["split.date_order=dmy", "split.date_order=mdy"]]


@pytest.mark.parametrize(
    ("split", "change", "message"),
    [
        (Group(column="sight"), {}, "no column.*Site"),
        (Group(), {"Site": "Leeds"}, "only one group"),
        (Group(column="patient"), {}, "mostly of one patient"),
        (Group(n_folds=5), {}, "only 4 groups"),
        (Group(folds=["York"]), {}, r"York, but the folds are 0 \(Site 0\)"),
        (Group(), {"Site": lambda rows: rows.Site.mask(rows.label == "1", "Eye unit")}, "Eye unit.*no training sample"),
        (Temporal(cutoff="2030"), {}, "no image for testing"),
        (Temporal(column="site", cutoff="2022"), {}, "no date"),
        (Temporal(cutoff="2022-06"), {"Date": lambda rows: rows.Date.str[:4]}, "either side"),
    ],
)
def test_a_split_that_cannot_work_is_refused_with_the_cause(split, change, message):
    with pytest.raises(InputError, match=message):
        split.plan(samples_of(clinic().assign(**change)))


def test_heads_give_up_their_inner_folds_only_for_a_large_enough_site_or_period():
    small, large = (Temporal(cutoff="2023").plan(samples_of(clinic(patients=count))) for count in (100, 400))
    assert [plan.folds[0].fixed_validation for plan in (small, large)] == [False, True]
    assert "inner cross-validation" in small.methods(True) and "seen last" not in small.methods(True)
    assert "inner" not in large.methods(True) and large.methods(True).startswith(large.methods(False))
    assert not Group(val_by="patient").plan(samples_of(clinic(patients=400))).folds[0].fixed_validation


def test_a_run_by_site_names_its_folds_and_a_head_validates_on_another_site(tmp_path):
    rows = clinic(patients=84, sites=3).query("eye == 'L'").rename(columns={"Site": "Site (city)"})
    rows["label"] = rows.groupby("Site (city)").cumcount() % 2
    for name in rows.image:
        layouts.picture(tmp_path / f"clinic/{name}.png")
    rows.to_excel(tmp_path / "clinic/labels.xlsx", index=False)
    settings = (
        "data=csv",
        f"data.root={tmp_path}/clinic",
        "split=group",
        "split.column=Site (city)",
        "split.folds=[1]",
    )
    retinalab(
        "train", *tiny(*settings, "model=elm", "search=none", "report.images=false"), f"hydra.run.dir={tmp_path}/run"
    )
    tested, validated = (pd.read_csv(tmp_path / f"run/{part}predictions.csv") for part in ("", "val_"))
    assert set(tested.fold_name) == set(tested["Site (city)"]) == {"Site 1"} and len(tested) == len(validated) == 28
    assert set(validated["Site (city)"]) in ({"Site 0"}, {"Site 2"})
