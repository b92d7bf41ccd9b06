import numpy as np
import pandas as pd
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

import layouts
from own_data import asked, load, pairs, table
from retinalab.data.patient_clues import likely_fellow_eyes, may_be_patients
from retinalab.data.patients import patient_key
from retinalab.datasets.own_folders import OwnFolders
from retinalab.errors import InputError

NAMES = [f"{first} {last}" for first in ("Ann", "Bo", "Cy", "Di") for last in ("Lee", "Ng", "Roy") for _ in "lr"]


def groups(samples):
    return sorted(samples.table.patient.value_counts())


@pytest.mark.parametrize(
    ("heading", "ids"),
    [
        ("Name", NAMES),
        ("Anon ID", pairs("A{:03}")),
        ("MR No", pairs("88210{}")),
        ("Aktenzeichen", pairs("10{}/2021")),
        ("Paziente", pairs("{}")),
        ("患者ID", pairs("{}")),
        ("Patient ID (validated)", pairs()),
        ("Hasta", [f"{n % 12 * 7 + 100}" for n in range(24)]),
        ("x", [f"K{n % 12}" for n in range(24)]),
    ],
)
def test_a_column_that_repeats_in_small_groups_is_asked_about(tmp_path, heading, ids):
    root = table(tmp_path / "d", **{heading: ids})
    assert asked(root) == [f"data.columns.patient={heading}"]
    assert groups(load(root, columns={"patient": heading})) == [2] * 12
    assert groups(load(root, columns={"patient": "none"})) == [1] * 24


@pytest.mark.parametrize("rows", [24, 120, 2000])
def test_clinical_columns_are_not_taken_for_patients(rows):
    random = np.random.default_rng(rows)
    labels = pd.Series(random.integers(2, size=rows)).astype(str)
    columns = {
        "PT": random.integers(2, size=rows),
        "Età": random.integers(30, 90, rows),
        "Age": np.repeat(random.integers(30, 90, rows // 2), 2),
        "Druck": random.normal(16, 4, rows).round().astype(int),
        "CDR": random.uniform(0.2, 0.9, rows).round(2),
        "VA": random.choice([f"6/{line}" for line in (5, 6, 9, 12, 18, 24, 36, 60)], rows),
        "visit": np.repeat(pd.to_datetime(random.integers(18000, 19000, rows // 2), unit="D").astype(str), 2),
        "PatientAge": np.repeat(random.integers(30, 90, rows // 2), 2),
        "seen": pd.to_datetime(random.integers(18000, 18100, rows), unit="D").strftime("%d-%b-%Y"),
        "serial": random.integers(44000, 44400, rows),
        "site": np.sort(random.choice(list("ABCD"), rows)),
        "notes": random.choice(["", "", "", "blurred", "seen again"], rows),
    }
    assert [name for name, v in columns.items() if may_be_patients(pd.Series(v, name=name).astype(str), labels)] == []


@pytest.mark.parametrize("scans", [2, 6, 49])
@pytest.mark.parametrize("form", ["{}", "S-{:03}", "7{:06}"])
def test_ids_are_noticed_in_any_order_and_with_many_scans_each(scans, form):
    people = np.random.default_rng(0).permutation(np.repeat(np.arange(1, 21), scans))
    column = pd.Series(people, name="Kód").map(form.format)
    assert may_be_patients(column, pd.Series(people % 2).astype(str))


def test_an_id_wins_over_a_name(tmp_path):
    misspelt = [NAMES[0].replace("Ann", "Anne"), *NAMES[1:]]
    for order in (1, -1):
        root = table(tmp_path / f"d{order}", **dict([("Patient", misspelt), ("Patient ID", pairs())][::order]))
        assert sorted(set(load(root).table.patient)) == sorted(set(pairs()))
    root = table(tmp_path / "d", Patient=misspelt, Code=pairs())
    assert asked(root) == ["data.columns.patient=Code"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("943 476 5919", "9434765919"), ("1,234", "1234"), ("P-007", "P007"), ("Müller 1", "Muller 1"), ("01-02", "1-2")],
)
def test_two_spellings_of_an_id_are_named_and_have_one_key(tmp_path, first, second):
    with pytest.raises(InputError, match=rf"'{first}' \(row 2\) and patient '{second}' \(row 3\)"):
        load(table(tmp_path / "d", 4, patient=[first, second, "Q", "R"]))
    assert first == "01-02" or patient_key(pd.Series([first, second])).nunique() == 1


def test_full_width_ids_are_one_and_differently_grouped_ones_are_two(tmp_path):
    assert groups(load(table(tmp_path / "d", 4, patient=["\uff30\uff11\uff12", "P12", "1-23", "12-3"]))) == [1, 1, 2]


def test_ids_that_a_spreadsheet_rounded_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"rounded: '1.23457E\+11' \(row 3\)"):
        load(table(tmp_path / "d", 4, patient=["123456789012", "1.23457E+11", "12E4", "7"]))


def test_ids_for_some_rows_only(tmp_path):
    root = table(tmp_path / "d", 8, patient=["a", "a", "b", "b", "", "", "", ""])
    assert asked(root) == ["data.missing_patients=separate"]
    assert groups(load(root, missing_patients="separate")) == [1, 1, 1, 1, 2, 2]
    assert groups(load(root, missing_patients="skip")) == [2, 2]
    merged = table(tmp_path / "merged", 6, patient=["a", "", "b", "", "c", ""])
    assert asked(merged) == ["data.missing_patients=above"]
    assert groups(load(merged, missing_patients="above")) == [2, 2, 2]


@pytest.mark.parametrize("module", ["table", "folders"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{}_left", "{}_right"),
        ("batch1/{}_OD_f_1", "batch2/{}_OI_f_2"),
        ("Image_{}L", "Image_{}R"),
        ("OD-{}", "OS-{}"),
        ("DME-{}-1", "DME-{}-2"),
        ("{}/a", "{}/b"),
        ("P{}/left", "P{}/right"),
        ("L{}", "R{}"),
        ("OD/n{}", "OS/n{}"),
        ("{}links", "{}rechts"),
        ("20210101_P{}_L", "20210305_P{}_R"),
        ("pat{}(1)", "pat{}(2)"),
    ],
)
def test_names_that_pair_up_are_asked_about_with_a_pattern_that_works(tmp_path, module, first, second):
    names = [form.format(900 + n) + ".png" for n in range(12) for form in (first, second)]
    root, options = tmp_path / "d", {"module": OwnFolders} if module == "folders" else {}
    if options:
        for n, name in enumerate(names):
            layouts.picture(root / str(n // 2 % 2) / name)
    else:
        table(root, image=names)
    ((key, _, pattern),) = (answer.partition("=") for answer in asked(root, **options))
    assert key == "data.patient_pattern"
    samples = load(root, patient_pattern=pattern, **options)
    assert samples.table.groupby(samples.table.id.str.extract(r"(9\d\d)")[0]).patient.nunique().max() == 1
    assert groups(samples) == [2] * 12
    assert groups(load(root, patient_pattern="none", **options)) == [1] * 24


@pytest.mark.parametrize("form", ["img_{0:03}", "class{1}_{0}", "IMG_2020010{2}_1200{0:02}", "z{0}", "{0}_left"])
def test_ordinary_names_are_not(tmp_path, form):
    names = [form.format(n, n // 2 % 2, 1 + n // 3) + ".png" for n in range(24)]
    assert groups(load(table(tmp_path / "d", image=names))) == [1] * 24


def test_a_patients_visits_are_not_offered_as_patients(tmp_path):
    names = [f"P{n}_2021010{visit}_{eye}.png" for n in range(10) for visit in (1, 2) for eye in ("OD", "OS")]
    assert asked(table(tmp_path / "d", 40, image=names)) == ["data.patient_pattern=^([^_]+)_"]


def test_ids_that_end_in_the_eye_are_one_patient(tmp_path):
    assert groups(load(table(tmp_path / "d", 4, patient=["P1_L", "P1_R", "P2_L", "P3_R"]))) == [1, 1, 2]


def test_the_id_above_is_taken_before_its_row_is_dropped(tmp_path):
    root = table(tmp_path / "d", 6, patient=["a", "", "b", "", "c", ""], label=[0, 1, 9, 1, 0, 1])
    assert list(load(root, missing_patients="above", relabel={9: None}).table.patient) == list("aabcc")


def test_a_tables_pattern_takes_the_name_and_not_its_folder(tmp_path):
    root = table(tmp_path / "d", image=[f"batch{n % 2}/{n // 2}_{n}.png" for n in range(24)])
    assert groups(load(root, patient_pattern="^([^_]+)_")) == [2] * 12


def write_dicom(path, patient, side):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    dataset.PatientID, dataset.ImageLaterality = patient, side
    dataset.set_pixel_data(np.full((32, 32, 3), 90, np.uint8), "RGB", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize("module", ["table", "folders"])
@pytest.mark.parametrize(("ids", "expected"), [("AABBCCDD", [2] * 4), (["ANON"] * 8, [1] * 8)])
def test_dicom_tags_give_the_patient_and_the_eye(tmp_path, module, ids, expected):
    root, names = tmp_path / "d", [f"{n // 4}/IM{n:06}" for n in range(8)]
    for name, patient, side in zip(names, ids, "LLLRRRRL", strict=True):
        write_dicom(root / name, patient, side)
    if module == "table":
        layouts.text(root / "labels.csv", "image,label", *(f"{name},{name[0]}" for name in names))
    samples = load(root, **{"module": OwnFolders} if module == "folders" else {})
    assert groups(samples) == expected
    assert "".join(samples.table.eye.str[0]) == "lllrrrrl"


@pytest.mark.parametrize("order", [("right", "left"), ("left", "right")])
def test_eyes_that_are_listed_together_are_paired(order):
    random = np.random.default_rng(0)
    people = [list(order) if random.random() < 0.55 else [random.choice(order)] for _ in range(400)]
    truth = np.repeat(np.arange(400), list(map(len, people)))
    found = likely_fellow_eyes(
        pd.Series(np.concatenate(people)), pd.DataFrame({"age": random.integers(90, size=400)[truth]})
    )
    assert pd.Series(found).groupby(truth).nunique().max() == 1
    assert len(set(found)) > 340


def test_eyes_in_no_order_are_not_paired():
    eyes = pd.Series(np.random.default_rng(0).choice(["left", "right"], 600))
    assert len(set(likely_fellow_eyes(eyes, pd.DataFrame()))) == 600


def test_likely_pairs_share_a_fold_but_are_no_ids(tmp_path):
    samples = load(table(tmp_path / "d", position=["right_eye", "left_eye"]))
    assert groups(samples) == [2] * 12
    assert set(samples.table.given_patient) == {""}
    assert "12 pairs" in str(samples.notes[-1])
