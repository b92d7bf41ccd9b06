"""Finding a table's rows, columns, files and split."""

import openpyxl
import pytest

import layouts
from own_data import asked, load, pairs, table
from retinalab.data.splits import Automatic, CrossValidation
from retinalab.datasets.odir import Odir
from retinalab.datasets.own_folders import OwnFolders
from retinalab.errors import InputError
from retinalab.imaging.recipe import Geometry
from retinalab.inference.inputs import gather
from retinalab.questions import Unclear


@pytest.mark.parametrize("prefix", ["", "/old/server/", "D:\\study\\"])
def test_another_clinics_file_of_the_same_name_is_never_taken(tmp_path, prefix):
    root = table(tmp_path / "d", 2, image=["clinicA/0001/left.png", "clinicA/0002/left.png"], label=[0, 1])
    rows = [f"{prefix}clinicA/0002/left.png,0", f"{prefix}clinicB/0001/left.png,1"]
    layouts.text(root / "labels.csv", "image,label", *rows)
    for folder in (root, root / "clinicA"):
        with pytest.raises(InputError, match=r"1 of the 2 listed images are not in .*clinicB/0001/left.png \(row 3"):
            load(folder, labels=root / "labels.csv")
        found, absent = gather([root / "labels.csv"], Geometry(), folder)
        assert (found.source.image, found.problem) == (root / "clinicA/0002/left.png", "")
        assert "is not in" in absent.problem


def test_images_that_were_all_converted_are_found(tmp_path):
    root = table(tmp_path / "d", 4)
    (root / "labels.csv").write_text((root / "labels.csv").read_text().replace(".png", ".jpeg"))
    assert list(load(root).table.image) == [f"z{n}.png" for n in range(4)]


def test_columns_are_found_by_their_values_and_all_questions_come_at_once(tmp_path):
    root = table(tmp_path / "d", image=[f"{n // 2}_{('OD', 'OI')[n % 2]}.png" for n in range(24)], label=[0, 1, 9])
    lines = (root / "labels.csv").read_text().splitlines()
    layouts.text(
        root / "labels.csv", "Export, 2 May", "Name;DME;Site", *(f"{x.replace(',', ';')};A" for x in lines[1:])
    )
    assert asked(root) == ["data.columns.label=DME", "data.patient_pattern=^([^_]+)_", "data.relabel={9:null}"]


def test_a_disease_column_is_not_offered_as_the_patient(tmp_path):
    root = table(tmp_path / "d", 4, image=[f"{n}.png" for n in range(4)])
    layouts.text(root / "labels.csv", "ID,Risk,DR,PT", "0,0,0,0", "1,1,1,0", "2,0,0,1", "3,1,1,1")
    assert len(load(root, columns={"label": "DR"})) == 4


def test_two_usual_label_headings_that_disagree_are_asked_about(tmp_path):
    assert asked(table(tmp_path / "d", label=None, diagnosis=[0, 1], grade=[0, 1, 2])) == [
        "data.columns.label=diagnosis"
    ]


def test_a_table_without_a_header_does_not_lose_its_first_row(tmp_path):
    root = table(tmp_path / "d", 4)
    layouts.text(root / "labels.csv", *(root / "labels.csv").read_text().splitlines()[1:])
    with pytest.raises(InputError, match="has no header"):
        load(root)


def test_a_hidden_sheet_is_passed_over(tmp_path):
    root, book = table(tmp_path / "d", 2), openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    for sheet, labels in ((book.active, "10"), (book.create_sheet("current"), "01")):
        for row in (("image", "label"), *zip(("z0", "z1"), labels, strict=True)):
            sheet.append(row)
    book.active = 1
    book.save(root / "labels.xlsx")
    assert list(load(root, labels="labels.xlsx").table.label) == ["0", "1"]


@pytest.mark.parametrize("closing", ["", 'drusen 5"', '"blurred'])
@pytest.mark.parametrize("form", ["z{0}.png,{1},{2}", "z{0}.png,{2},{1}", "{2},z{0}.png,{1}"])
def test_a_stray_quote_is_named_with_its_line(tmp_path, form, closing):
    root, notes = table(tmp_path / "d", 8), {1: '"hazy', 5: closing}
    header = form.replace("z{0}.png", "image").format(0, "label", "notes")
    layouts.text(root / "labels.csv", header, *(form.format(n, n % 2, notes.get(n, "")) for n in range(8)))
    with pytest.raises(InputError, match="line 3 opens a quote"):
        load(root)


def test_a_note_of_several_lines_is_no_stray_quote(tmp_path):
    assert len(load(table(tmp_path / "d", 8, notes=["hazy, dark\nrepeat, if possible, in May", "", 'a 5" lens']))) == 8


ROLES = ["train"] * 16 + ["test"] * 8


@pytest.mark.parametrize(
    "columns",
    [
        {"Split": ROLES},
        {"Usage": [role.replace("test", "External test") for role in ROLES]},
        {"set": [role.replace("train", "") for role in ROLES]},
        {"split": [role.replace("test", "val") for role in ROLES]},
        {"split": [role.replace("train", "dev") for role in ROLES]},
        {"Kohorte": [role.replace("train", "development").replace("test", "validation") for role in ROLES]},
        {"image": [f"{role.replace('train', 'images')}/z{n}.png" for n, role in enumerate(ROLES)]},
        {"is_test": [int(role == "test") for role in ROLES]},
        {"image": [f"{role}/z{n}.png" for n, role in enumerate(ROLES)]},
        None,
    ],
)
def test_a_users_split_is_followed_unless_they_choose_another(tmp_path, columns):
    root = tmp_path / "d"
    for n, role in enumerate(ROLES if columns is None else ()):
        layouts.picture(root / role / str(n % 2) / f"z{n}.png")
    samples = load(table(root, **columns)) if columns else load(root, OwnFolders)
    (fold,) = Automatic().plan(samples).folds
    assert sorted(samples.table.id[fold.test].str.extract(r"(\d+)$")[0].astype(int)) == list(range(16, 24))
    assert len(fold.train) + len(fold.val) == 16
    assert len(CrossValidation().plan(samples).folds) == 5
    with pytest.raises(Unclear, match="split=cv5"):
        Automatic(n_folds=3).plan(samples)


@pytest.mark.parametrize("heading", ["dataset", "split"])
def test_a_split_with_other_values_is_asked_about(tmp_path, heading):
    root = table(tmp_path / "d", **{heading: [*ROLES[:-2], "excluded", "excluded"]})
    assert asked(root) == [f"data.columns.split={heading}"]
    plan = Automatic().plan(load(root, columns={"split": heading}))
    assert (len(plan.rows), len(plan.folds[0].test)) == (22, 6)
    assert "belong to no part of the official split: 2" in str(plan.notes[0])


def test_sites_are_not_taken_for_classes(tmp_path):
    for n in range(12):
        layouts.picture(tmp_path / f"d/site{n % 3}/{('normal', 'dr')[n % 2]}/z{n}.png")
    assert asked(tmp_path / "d", OwnFolders) == ["data.class_level=2"]
    samples = load(tmp_path / "d", OwnFolders, class_level=2)
    assert samples.scheme.classes == ["normal", "dr"]
    assert list(samples.other_columns().folder) == [name.split("/")[0] for name in samples.table.id]


def test_without_a_split_the_default_folds_are_those_of_cv5(tmp_path):
    samples = load(table(tmp_path / "d", patient=pairs(), quality=["valid", ""]))
    assert Automatic().plan(samples).table(samples).equals(CrossValidation().plan(samples).table(samples))


@pytest.fixture
def clinic(tmp_path):
    columns = {
        "age": [39, 40, 100, "", "7,5", 41],
        "Site name": ["A", "b", "B"],
        "seen": ["31/12/2021", "01/02/2022"],
        "vague": ["01/02/2022"],
        "size": ["950", "1,200"],
        "code": ["007", "7b"],
    }
    return table(tmp_path / "d", 6, label=[0, 1, 1, 0, 0, 1], patient=list("123456"), **columns)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("age >= 40", "125"),
        ("10 < Age < 41", "01"),
        ("age > 39 & `Site name` != 'A'", "125"),
        ("`Site name` in ['A'] or age = 100", "023"),
        ("seen >= '2022-01-01'", "135"),
        ("seen != '2021-12-31'", "135"),
        ("code != '007'", "135"),
        ("age.isna()", "3"),
    ],
)
def test_where_keeps_the_rows_that_meet_it(clinic, condition, rows):
    samples = load(clinic, where=condition)
    assert "".join(samples.table.id.str[1]) == rows
    assert {reason for _, reason in samples.left_out} == {"do not meet the inclusion criteria (data.where)"}
    assert len(samples.left_out) == 6 - len(rows)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("aeg > 3", "no column 'aeg'"),
        ("`Site name` != 'a'", "is never 'a'"),
        ("code > 3", "code is '7b' in row 3"),
        ("age > '40'", "holds numbers"),
        ("vague > '2022-01-15'", "day or the month first"),
        ("seen > '2022'", "holds dates"),
        ("size > 900", "decimals or thousands"),
        ("age >", "cannot be read"),
        ("age + 1", "no condition"),
        ("age > 200", "No row meets"),
    ],
)
def test_a_condition_that_would_mislead_is_refused(clinic, condition, message):
    with pytest.raises(InputError, match=message):
        load(clinic, where=condition)


def test_rows_that_where_drops_need_not_be_sound(tmp_path):
    root = table(tmp_path / "d", 4)
    rows = [f"z{n}.png,{n % 2},A,left" for n in range(4)]
    layouts.text(root / "labels.csv", "image,label,grader,eye", *rows, "z0.png,9,B,both", "lost.png,?,B,")
    assert len(load(root, where="grader == 'A'")) == 4


def test_where_applies_to_a_public_set(tmp_path):
    layouts.odir(root := tmp_path / "d")
    assert set(load(root, Odir, where="eye == 'left'").table.eye) == {"left"}
