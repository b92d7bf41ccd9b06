import os
import re
import sys
from unittest import mock

import pandas as pd
import pytest

import layouts
from retinalab.data.splits import CrossValidation
from retinalab.data.tables import unguard, write_table
from retinalab.datasets.own_folders import OwnFolders
from retinalab.datasets.own_table import OwnTable
from retinalab.datasets.widefield import WidefieldTable
from retinalab.errors import InputError
from retinalab.imaging.widefield import Widefield


def load(root, module=OwnTable, **settings):
    return module(root=root, **settings).sample_table(root.parent / "cache")


@pytest.fixture
def root(tmp_path):
    layouts.csv(root := tmp_path / "Clinic [é], 2024")
    return root


def rewrite(root, change, encoding="utf-8"):
    path = root / "labels.csv"
    path.write_bytes(change(path.read_text("utf-8")).encode(encoding))


FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows lines": lambda text: text.replace("\n", "\r\n"),
    "old mac lines": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Export of 2 January, by image\n\n" + text,
    "title over semicolons": lambda text: "Eye clinic export;;;;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("\n", "\n,,,,\n\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
    "quotes after spaces": lambda text: "\n".join('"' + line.replace(",", '", "') + '"' for line in text.splitlines()),
    "non-breaking spaces": lambda text: text.replace(",", "\xa0,\xa0"),
    "short empty rows": lambda text: text.replace("\n", "\n,,\n"),
    "an invisible mark in a patient": lambda text: text.replace(",OS", "\u200b,OS", 1),
    "an invisible mark in a label": lambda text: text.replace("glaucoma", "\u200eglaucoma", 1),
    "dotted eyes": lambda text: text.replace("OD", "O.D.").replace("OS", "O.S."),
    "usual headings": lambda text: text.replace("image,label,patient,eye", "File Name,DIAGNOSIS,Patient_ID,Laterality"),
    "a label in another case": lambda text: text.replace("glaucoma", "Glaucoma", 1),
    "other eye words": lambda text: text.replace("OD", "R").replace("OS", "left"),
    "a comma in a heading": lambda text: text.replace(",", ";").replace("mask", "Mask, if any"),
    "commas in every row": lambda text: text.replace(",", ";").replace("\n", ";14,5\n"),
    "a semicolon in a heading": lambda text: text.replace("mask", "Mask (0=no; 1=yes)"),
    "short rows": lambda text: re.sub(r"OD,.*", "OD", text),
    "trailing separators": lambda text: text.replace(".png\n", ".png,,\n"),
    "an exam's id beside the patient's": lambda text: text.replace("patient", "Patient MRN").replace(
        "mask", "Study ID"
    ),
    "no extensions": lambda text: text.replace(".png", ""),
    "upper-case names": lambda text: text.replace("img", "IMG").replace(".png", ".PNG"),
    "backslashes": lambda text: text.replace("img", "images\\img"),
    "another machine's paths": lambda text: text.replace("img", "D:\\study\\images\\img"),
}


def many_forms(text):
    for form in ("a label in another case", "other eye words", "no extensions", "backslashes", "non-breaking spaces"):
        text = FORMS[form](text)
    return FORMS["windows lines"](FORMS["title over semicolons"](FORMS["empty rows"](text)))


def saved_as(name, change, words=("glaucoma", "normal", "P"), encoding="utf-8"):
    """`words` are the two classes, and how patients' ids begin."""
    return pytest.param(change, words, encoding, id=name)


@pytest.mark.parametrize(
    ("change", "words", "encoding"),
    [
        *(saved_as(name, change) for name, change in FORMS.items()),
        saved_as("1.0 for 1", lambda text: re.sub(r"(\d),(\d+),OD", r"\1.0,\2.0,OD", text), ("1", "0", "1")),
        saved_as("None", many_forms, ("DR", "None", "P")),
        saved_as("a BOM", many_forms, ("glaucoma", "sain", "Zoé"), "utf-8-sig"),
        saved_as("UTF-16", many_forms, ("glaucoma", "sain", "Zoé"), "utf-16"),
        saved_as("UTF-16 with no BOM", many_forms, ("glaucoma", "sain", "Zoé"), "utf-16-be"),
        saved_as("cp1252", many_forms, ("dégénérescence", "normal", "Zoé"), "cp1252"),
        saved_as("cp1251", many_forms, ("глаукома", "норма", "Иванов"), "cp1251"),
        saved_as("cp1250", many_forms, ("zaćma", "normal", "Łoś"), "cp1250"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_ones_labels_and_folds(root, change, words, encoding):
    rewrite(root, lambda text: text.replace("glaucoma", words[0]).replace("normal", words[1]).replace("P", words[2]))
    clean = load(root)
    rewrite(root, change, encoding)
    messy = load(root)
    pd.testing.assert_frame_equal(messy.table, clean.table)
    assert messy.scheme == clean.scheme
    pd.testing.assert_frame_equal(
        *(CrossValidation(n_folds=3).plan(samples).table(samples) for samples in (messy, clean))
    )


def test_a_guessed_encoding_is_announced_and_a_wrong_one_refused(root):
    with mock.patch("retinalab.data.tables.log") as log:
        load(root)
        assert not log.warning.called
        rewrite(root, lambda text: text.replace("glaucoma", "nieprawidłowy żółć"), "cp1250")
        load(root)
        assert "Windows-1250" in log.warning.call_args.args
    for encoding in ("utf-8", "polish"):
        with pytest.raises(InputError, match=f"cannot be read as {encoding}"):
            load(root, encoding=encoding)


def test_excel_with_a_title_row(root):
    clean = load(root)
    table = pd.read_csv(root / "labels.csv")
    with pd.ExcelWriter(root / "labels.xlsx") as writer:
        table.to_excel(writer, startrow=2, index=False)
        writer.sheets["Sheet1"]["A1"] = "Study 4"
    pd.testing.assert_frame_equal(load(root, labels="labels.xlsx").table, clean.table)
    with pytest.raises(InputError, match="several tables"):
        load(root)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("P0", "007").replace("P1", "7"), r"'007' \(row 2\).*'7' \(row 4\)"),
        (lambda text: text.replace("P0,OD", ",OD"), "row 3 has no patient id"),
        (lambda text: text.replace("P1,OD", "p-01,OD"), r"'P1' \(row 4\).*'p-01' \(row 5\)"),
        (lambda text: text.replace("P0,OD", "#N/A,OD"), "row 3 has no patient id"),
        (lambda text: text.replace("patient", "Hospital No."), "may identify patients"),
        (lambda text: text.replace("patient", "record_id"), "may identify patients"),
        (lambda text: "Title\n" + text.replace("P5,OD", "P5,x,OD"), "line 14, saw 6"),
        (lambda text: text.replace("img1.png", "m1.jpg"), r"m1.jpg \(row 3; there is only masks/m1.png\)"),
        (lambda text: text.replace("OD", "both", 1), "row 3: eye is 'both'"),
        (lambda text: text.replace("img1.png", "img0.png"), "rows 2, 3 all name"),
        (lambda text: text.replace("img1.png", "lost.png"), r"lost.png \(row 3\)"),
        (lambda text: text.replace("img1.png", ""), "row 3 names no image"),
        (lambda text: text.replace("label", "finding"), "data.columns.label=finding"),
        (lambda text: text.replace("patient", "Patienten-Nr"), "may identify patients"),
        (lambda text: text.replace("mask", "label"), "two columns headed"),
        (lambda text: text.partition("\n")[0], "no rows"),
        (lambda text: text.replace("mask", "disc_x").replace(",m", ",").replace(".png\n", "\n"), "row 2 has only one"),
        (
            lambda text: text.replace("normal", "01", 1).replace("normal", "1").replace("glaucoma", "0"),
            "'01' .* the same as '1'",
        ),
        (lambda text: "", "is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(root, change, message):
    rewrite(root, change)
    with pytest.raises(InputError, match=message):
        load(root)


def test_one_name_in_two_folders_is_not_guessed(root):
    layouts.picture(root / "old/img3.png")
    with pytest.raises(InputError, match=r"images/img3\.png, old/img3\.png"):
        load(root)


def test_columns_can_be_named_or_ignored(root):
    rewrite(root, lambda text: text.replace("label,patient", "Befund,Wer"))
    assert load(root, columns={"label": "Befund", "patient": "Wer"}).table.patient.nunique() == 6
    samples = load(root, columns={"label": "Befund", "patient": "none", "eye": "none"})
    assert any("folds are by image" in str(note) for note in samples.notes)


def test_whatever_is_left_out_is_noted(root):
    layouts.picture(root / "images/extra.png")
    rewrite(root, lambda text: text.replace("img0.png,glaucoma", "img0.png,"))
    samples = load(root)
    assert len(samples) == 11
    assert "extra.png" in str(samples.notes[0]) and "img0" in str(samples.notes[1])


def test_class_folders(tmp_path):
    layouts.folder(root := tmp_path / "data")
    layouts.text(root / "normal/._P1_0.png", "junk")
    layouts.text(root / "normal/Icon\r")
    layouts.text(root / "__MACOSX/normal/P1_0.png", "junk")
    samples = load(root, OwnFolders, patient_pattern=r"^(P\d+)_")
    assert (len(samples), samples.table.patient.nunique(), samples.scheme.classes) == (12, 6, ["normal", "glaucoma"])
    with pytest.raises(InputError, match="finds no patient"):
        load(root, OwnFolders, patient_pattern=r"^(\d+)_")
    layouts.picture(root / "loose.png")
    with pytest.raises(InputError, match=r"loose\.png"):
        load(root, OwnFolders)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
@pytest.mark.parametrize("module", [OwnTable, OwnFolders])
def test_a_folder_name_that_is_not_utf_8_is_named(root, module):
    (root / "images").rename(root / os.fsdecode(b"M\xfcller"))
    with pytest.raises(InputError, match=r"not UTF-8: 'M.*ller/img0"):
        load(root, module)


def test_class_folders_under_train_val_and_test(tmp_path):
    for part in ("train", "Val", "test"):
        for name in ("anoDR", "bmildDR"):
            layouts.picture(tmp_path / "data/set" / part / name / "1.png")
    samples = load(tmp_path / "data", OwnFolders)
    assert sorted(samples.table.split) == ["test", "test", "train", "train", "val", "val"]
    assert samples.scheme.classes == ["anoDR", "bmildDR"]


def test_a_widefield_eye_may_lack_either_file(tmp_path):
    layouts.uwa_ird(root := tmp_path / "data")
    sources = load(root, WidefieldTable, widefield=Widefield()).sources
    assert sorted((bool(s.image), bool(s.faf)) for s in sources) == [(False, True), (True, False)] + [(True, True)] * 10
    (root / "faf5.png").unlink()
    with pytest.raises(InputError, match=r"faf5\.png"):
        load(root, WidefieldTable, widefield=Widefield())


def test_written_text_cannot_run_in_a_spreadsheet_and_reads_back(tmp_path):
    names = ["=1+1", "@x", "+a", "-1+2", "'=b", "-1", "plain", "'quoted"]
    write_table(tmp_path / "t.csv", pd.DataFrame({"name": names, "number": -1.5}))
    table = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert list(table.name) == ["'=1+1", "'@x", "'+a", "'-1+2", "''=b", "-1", "plain", "'quoted"]
    assert list(unguard(table.name)) == names
    assert set(table.number) == {"-1.5"}


@pytest.mark.parametrize("name", ["Muñoz", "Sørensen", "João"])
def test_windows_1252_names_find_their_files(root, name):
    (root / "images/img0.png").rename(root / f"images/{name}.png")
    rewrite(root, lambda text: text.replace("img0", name), "cp1252")
    assert name in set(load(root).table.id)


@pytest.mark.parametrize("word", ["NA", "#N/A"])
def test_na_among_grades_is_no_grade(root, word):
    rewrite(root, lambda text: text.replace("glaucoma", word, 2).replace("glaucoma", "1").replace("normal", "0"))
    samples = load(root)
    assert (samples.scheme.classes, len(samples)) == (["0", "1"], 10)


def test_absolute_paths_under_a_linked_root(root, tmp_path):
    rewrite(root, lambda text: text.replace(",", ";").replace("img", f"{root}/images/img"))
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/link").symlink_to(root)
    assert len(load(tmp_path / "deep/link")) == 12


def test_files_with_no_extension_and_split_folders_with_longer_names(tmp_path):
    for part in ("train_data", "Test Set"):
        for name in ("latest", "normal"):
            layouts.picture(path := tmp_path / "data" / part / name / "1.png")
            path.rename(path.with_name("IM0"))
            layouts.text(path.with_name("Thumbs.db"), "junk")
    samples = load(tmp_path / "data", OwnFolders)
    assert (samples.scheme.classes, sorted(samples.table.split)) == (["normal", "latest"], ["test"] * 2 + ["train"] * 2)


@pytest.mark.parametrize("name", ["Maë Lîgô-Teçbânü", "隅稼表グエサグ", "Sosi ✅", "✓", "Ⅰ期"])
def test_utf_8_is_never_taken_for_another_encoding(root, name):
    rewrite(root, lambda text: text.replace("glaucoma", name))
    assert load(root).scheme.classes == ["normal", name]
