import pytest

import layouts
from own_data import asked, load, table
from retinalab.datasets.idrid import Idrid
from retinalab.errors import InputError
from retinalab.targets.label_scheme import RETINOPATHY
from retinalab.targets.matching import match


@pytest.mark.parametrize(
    "classes",
    [
        ("normal", "glaucoma"),
        ("normal", "abnormal"),
        ("no_dr", "dr"),
        ("healthy", "nodule"),
        ("healthy", "not healthy"),
        ("normal", "nonproliferative DR"),
        ("No disease", "controlled IOP"),
        ("non-glaucoma", "glaucoma"),
        ("unaffected", "affected"),
        ("WNL", "DR"),
        ("ctrl", "case"),
        ("DR-", "DR+"),
        ("-", "+"),
        ("Without DR", "DR"),
        ("nein", "ja"),
        ("N", "Y"),
        ("Normal fundus", "Non-proliferative DR"),
        ("control", "Normal-tension glaucoma"),
        ("正常", "青光眼"),
        ("2_normal", "1_glaucoma"),
        ("grade 2", "grade 10"),
        ("2", "10"),
        ("-1", "1"),
    ],
)
def test_names_that_settle_the_positive_class_need_no_setting(tmp_path, classes):
    assert load(table(tmp_path / "d", 4, label=classes[::-1])).scheme.classes == list(classes)


@pytest.mark.parametrize(
    "classes",
    [("N", "G"), ("AMD", "DR"), ("✗", "✓"), ("control", "normal"), ("Normal tension", "POAG"), ("stable", "unstable")],
)
def test_other_names_are_asked_about(tmp_path, classes):
    root = table(tmp_path / "d", 4, label=classes)
    assert asked(root) == [f"data.classes=[{','.join(classes)}]"]
    assert load(root, classes=classes[::-1]).scheme.classes == list(classes[::-1])


@pytest.mark.parametrize(
    ("labels", "answer"),
    [
        ([0, 1, 2, 3, 4, 9], "{9:null}"),
        ([0, 1, 2, 3, 4, 5], "{5:null}"),
        ([0, 1, 5], "{5:null}"),
        ([-1, 0, 1], "{-1:null}"),
        ([1, 2, 3, 99], "{99:null}"),
        ([0, 1, 2, "U"], "{U:null}"),
        ([10, 20, 35, 99], "{99:null}"),
        (["R0", "R1", "R2", "U"], "{U:null}"),
        (["normal", "DR", "cannot grade"], "{cannot grade:null}"),
        (["normal", "DR", "DR?"], "{DR?:null}"),
        (["Yes", "No", "Yes", "No", "Y", "N"], "{N:No,Y:Yes}"),
        (["normal", "DR", "?"], "{?:null}"),
        (["normal", "DR", "N/A"], "{N/A:null}"),
        (["normal", "DR", "Ungradable"], "{Ungradable:null}"),
        (["normal", "normal", "DR", "normal."], "{normal.:normal}"),
        (["no DR", "no DR", "DR", "no_dr"], "{no_dr:no DR}"),
        (["normal", "AMD;DR", "AMD;DR", "DR; AMD"], "{DR; AMD:AMD;DR}"),
    ],
)
def test_labels_that_may_be_no_class_are_asked_about(tmp_path, labels, answer):
    assert asked(table(tmp_path / "d", 12, label=labels)) == [f"data.relabel={answer}"]


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, 2, 3, 4],
        [0, 1, 2, 4],
        [1, 2, 3, 4, 5],
        list(range(8)),
        [10, 20, 35, 43],
        ["no", "DR", "DR+"],
        ["normal", "stage 1", "stage 2"],
        ["0;1", "1;0", "1;1"],
    ],
)
def test_ordinary_grades_are_not(tmp_path, labels):
    assert load(table(tmp_path / "d", 8, label=labels)).scheme.classes == list(map(str, labels))


def test_listing_all_the_classes_keeps_them(tmp_path):
    assert len(load(table(tmp_path / "d", 6, label=[0, 1, 9]), classes=[0, 1, 9])) == 6


def test_relabel_merges_and_drops_and_says_so(tmp_path):
    root = table(tmp_path / "d", 12, label=["0", "PDR", "npdr", "9"])
    samples = load(root, relabel={"PDR": "DR", "NPDR": "DR", 9: None})
    assert samples.table.label.value_counts().to_dict() == {"DR": 6, "0": 3}
    assert samples.scheme.classes == ["0", "DR"]
    assert sorted(file for file, reason in samples.left_out if "are labelled" in reason) == [
        "z11.png",
        "z3.png",
        "z7.png",
    ]
    assert len(samples.left_out) == 3
    with pytest.raises(InputError, match=r"'PRD', which is no label"):
        load(root, relabel={"PRD": "DR"})


def test_a_further_question_keeps_what_relabel_already_holds(tmp_path):
    root = table(tmp_path / "d", 12, label=["0", "PDR", "NPDR", "-"])
    assert asked(root, relabel={"PDR": "NPDR"}) == ["data.relabel={PDR:NPDR,-:null}"]


def test_a_public_sets_merged_classes_keep_their_meaning(tmp_path):
    layouts.idrid(root := tmp_path / "d")
    merged = load(root, Idrid, relabel=dict.fromkeys(["mild", "moderate", "severe", "proliferative"], "dr")).scheme
    assert merged == RETINOPATHY["any"]
    assert match(RETINOPATHY["grade"], merged).of_model["severe"] == "dr"
    fewer = load(root, Idrid, relabel={"mild": None})
    assert "mild" not in {*fewer.scheme.classes, *fewer.table.label}
    assert match(RETINOPATHY["grade"], fewer.scheme).of_data["severe"] == "severe"
