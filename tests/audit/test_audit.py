import base64
import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import layouts
from commands import metrics_of, refusal, retinalab, tiny
from retinalab.datasets.synthetic.fundus import draw_fundus


@pytest.fixture(scope="module")
def eyes():
    return [Image.fromarray(draw_fundus(n // 2, ("left", "right")[n % 2], size=160).image) for n in range(48)]


@pytest.fixture
def clinic(eyes, tmp_path):
    """A clean table of 24 patients, whose label has nothing to do with the images."""
    (root := tmp_path / "clinic").mkdir()
    for n, eye in enumerate(eyes):
        eye.save(root / f"img{n}.jpg", quality=92)
    numbers = np.arange(len(eyes))
    return pd.DataFrame(
        {
            "image": [f"img{n}.jpg" for n in numbers],
            "patient": [f"p{n // 2}" for n in numbers],
            "label": np.where(numbers // 2 % 2, "glaucoma", "normal"),
        }
    )


@pytest.fixture
def audited(tmp_path):
    def run(table, *overrides):
        """The ids in each group of each finding, and the page."""
        if table is not None:
            table.to_csv(tmp_path / "clinic/labels.csv", index=False)
            overrides = ("data=csv", *overrides)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        retinalab("audit", *overrides, f"data.root={tmp_path}/clinic", f"hydra.run.dir={tmp_path}/out")
        listed = pd.read_csv(tmp_path / "out/audit.csv")
        found = {name: [set(ids) for _, ids in rows.groupby("group").id] for name, rows in listed.groupby("finding")}
        return found, (tmp_path / "out/audit.html").read_text(encoding="utf-8")

    return run


def pictures(page):
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in re.findall(r'jpeg;base64,([^"]+)', page)]


def with_rows(table, *rows):
    return pd.concat([table, pd.DataFrame(rows, columns=table.columns)], ignore_index=True)


def test_a_clean_table_has_no_finding(clinic, audited, capsys):
    found, page = audited(clinic)
    assert found == {} and "Nothing was found" in page and not pictures(page)
    assert "Nothing was found" in capsys.readouterr().out


def test_planted_faults_are_each_found_and_shown(clinic, eyes, audited, tmp_path, monkeypatch):
    monkeypatch.setattr("retinalab.data.image_stats_cache._MANY", 0)  # in processes, as for a large dataset
    root = tmp_path / "clinic"
    shutil.copy(root / "img0.jpg", root / "copy.jpg")
    eyes[4].resize((eyes[4].width * 3 // 4, eyes[4].height * 3 // 4)).save(root / "small.png")
    eyes[8].save(root / "again.jpg", quality=70)
    Image.new("RGB", (200, 150), "white").save(root / "form.png")
    (root / "cut.jpg").write_bytes((root / "img9.jpg").read_bytes()[:900])
    names = ("copy.jpg", "small.png", "again.jpg", "form.png", "cut.jpg")
    labels = ("glaucoma", "normal", "glaucoma", "normal", "normal")
    found, page = audited(with_rows(clinic, *zip(names, "abcde", labels, strict=True)))
    assert found.keys() == {
        "Exact duplicates",
        "The same eye again",
        "Conflicting labels",
        "No retina",
        "Unreadable images",
    }
    assert found["Exact duplicates"] == [{"img0", "copy"}]
    assert sorted(map(sorted, found["The same eye again"])) == [["again", "img8"], ["img4", "small"]]
    assert sorted(map(sorted, found["Conflicting labels"])) == [["again", "img8"], ["copy", "img0"]]
    assert (found["No retina"], found["Unreadable images"]) == ([{"form"}], [{"cut"}])
    assert len(pictures(page)) == 2 + 4 + 4 + 1 and "it is blank" in page and "cut.jpg cannot be read" in page
    listed = json.loads((tmp_path / "out/audit.json").read_text())["findings"]
    order = ["Unreadable images", "Conflicting labels", "No retina", "Exact duplicates", "The same eye again"]
    assert [each["title"] for each in listed] == order == re.findall(r"<h2>\d\. ([^<]+) <", page)
    assert all(each["advice"] and each["advice"] in page for each in listed)


def test_labels_that_differ_for_one_eye_of_a_patient_conflict_but_not_for_two(clinic, audited):
    clinic = clinic.assign(eye=["left", "right"] * 24)
    clinic.loc[[1, 5], "label"], clinic.loc[5, "eye"] = "glaucoma", "left"
    assert audited(clinic)[0] == {"Conflicting labels": [{"img4", "img5"}]}


@pytest.mark.parametrize(("eye", "found"), [("right", {"The same eye again": [{"img0", "img1"}]}), ("left", {})])
def test_one_photograph_filed_as_both_eyes_of_a_patient(clinic, eyes, audited, tmp_path, eye, found):
    eyes[0].save(tmp_path / "clinic/img1.jpg", quality=70)
    assert audited(clinic.assign(eye=["left", eye] + ["left", "right"] * 23))[0] == found


def test_all_that_is_left_out_is_listed_and_no_file_is_replaced(clinic, audited, tmp_path):
    clinic.loc[:5, "label"] = ""
    audited(clinic[:-1])
    listed = pd.read_csv(table := tmp_path / "out/audit.csv").groupby("remark").file.agg(set).to_dict()
    assert listed == {"have no label for this task": set(clinic.image[:6]), "have no row in the labels": {"img47.jpg"}}
    table.write_text("my notes")
    assert "already holds" in refusal("audit", "data=demo", f"hydra.run.dir={tmp_path}/out")
    assert table.read_text() == "my notes"


def test_a_patient_on_both_sides_of_the_split_column_and_no_one_joined_by_empty_files(clinic, audited, tmp_path):
    clinic["split"] = np.where(clinic.index < 33, "train", "test")
    for name in ("img0.jpg", "img47.jpg"):
        (tmp_path / "clinic" / name).write_bytes(b"")
    assert audited(clinic)[0]["On both sides of the official split"] == [{"img32", "img33"}]


def test_supplied_folds_that_leak_are_listed_in_whichever_fold(clinic, audited, tmp_path):
    ids = clinic.image.str.removesuffix(".jpg")
    folds = pd.concat(
        pd.DataFrame({"id": ids, "fold": fold, "role": np.where(tested, "test", "train")})
        for fold, tested in enumerate([clinic.index < 12, clinic.index > 36])
    )
    folds.to_csv(tmp_path / "folds.csv", index=False)
    (tmp_path / "clinic/img3.jpg").write_bytes(b"")
    found, _ = audited(clinic, "split=file", f"split.path={tmp_path}/folds.csv")
    assert found == {"On both sides of your folds": [{"img36", "img37"}], "Unreadable images": [{"img3"}]}


@pytest.mark.parametrize(("patients", "words"), [(3, r"(?s)refused.*rare \(3\)"), (6, r"under 10 test.*rare \(6\)")])
def test_a_class_too_small_for_the_folds(clinic, audited, patients, words):
    clinic.loc[: 2 * patients - 1, "label"] = "rare"
    assert re.search(words, audited(clinic)[1])


def _tinted(eye):
    return Image.fromarray((np.asarray(eye) * [0.6, 0.9, 1.0]).astype(np.uint8))


def _framed(eye):
    frame = Image.new("RGB", eye.size)
    frame.paste(eye.resize((eye.width * 3 // 4, eye.height * 3 // 4)), (eye.width // 8, eye.height // 8))
    return frame


@pytest.mark.parametrize(
    ("cue", "change", "options"),
    [
        ("image size", lambda eye: eye.resize((2 * eye.width, 2 * eye.height)), {}),
        ("file format", lambda eye: eye, {"format": "PNG"}),
        ("file format", lambda eye: eye, {"quality": 80}),
        ("the border", _framed, {}),
        ("overall colour", _tinted, {}),
    ],
)
def test_a_planted_shortcut_is_found(clinic, eyes, audited, tmp_path, cue, change, options):
    for n in clinic.index[clinic.label == "glaucoma"]:
        change(eyes[n]).save(tmp_path / "clinic" / clinic.image[n], **{"quality": 92} | options)
    found = audited(clinic)[0]
    assert f"Shortcut: {cue}" in found
    assert all(f"Shortcut: {exact}" not in found for exact in {"image size", "file format"} - {cue})


@pytest.mark.parametrize("classes", [["normal"], ["normal", "glaucoma"]])
def test_faf_missing_only_in_normal_eyes(clinic, eyes, audited, tmp_path, classes):
    for n, eye in enumerate(eyes):
        eye.convert("L").save(tmp_path / f"clinic/faf{n}.jpg")
    lacks = clinic.label.isin(classes) & (clinic.index < 32)
    clinic.assign(faf=clinic.image.str.replace("img", "faf").mask(lacks)).to_csv(tmp_path / "clinic/a.csv", index=False)
    found, page = audited(None, "data=uwa_ird")
    assert list(found) == ["Left out"] + ["Shortcut: a missing FAF image"] * (classes == ["normal"])
    assert ("AUROC 0.83: 16 of its 24 eyes lack one, and 0 of the 24 others" in page) == (classes == ["normal"])


def test_conflicts_are_sought_in_all_that_a_dataset_grades(audited, tmp_path):
    layouts.idrid(tmp_path / "clinic")
    found, _ = audited(None, "data=idrid", "data.task=any")  # grades 1 and 2 agree here, but oedema does not
    pair = [{"train/IDRiD_001", "test/IDRiD_002"}]
    assert found["Conflicting labels for data.task=edema"] == found["On both sides of the official split"] == pair
    assert "Conflicting labels" not in found


def test_names_stay_text_and_a_private_page_has_none(clinic, audited, tmp_path):
    shutil.copy(tmp_path / "clinic/img0.jpg", tmp_path / "clinic/=Smith<b>.jpg")
    table = with_rows(clinic, ("=Smith<b>.jpg", "<i>Jones", "normal"))
    found, page = audited(table)
    assert found["Exact duplicates"] == [{"'=Smith<b>", "img0"}]
    assert "=Smith&lt;b&gt;" in page and "&lt;i&gt;Jones" in page
    page = audited(table, "report.images=false")[1]
    assert "identical files: 1" in page and not re.search("Smith|Jones|img0", page) and not pictures(page)


def test_a_run_tells_of_a_shortcut_in_the_terminal_and_the_report(clinic, eyes, tmp_path, capsys):
    for n in clinic.index[clinic.label == "glaucoma"]:
        eyes[n].resize((2 * eyes[n].width, 2 * eyes[n].height)).save(tmp_path / "clinic" / clinic.image[n], quality=92)
    clinic.to_csv(tmp_path / "clinic/labels.csv", index=False)
    retinalab("train", *tiny("model=knn", "data=csv", f"data.root={tmp_path}/clinic"), f"hydra.run.dir={tmp_path}/run")
    words = "image size alone tells glaucoma from the rest with AUROC 1.00"
    assert words in capsys.readouterr().out
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert words in page and f"{2 * eyes[0].width} x {2 * eyes[0].height}" in page
    assert {"cue": "image size", "shortcut": True}.items() <= metrics_of(tmp_path / "run")["cues"][0].items()


def test_the_data_must_be_named():
    assert "data=idrid" in refusal("audit")


def test_the_faf_has_its_own_shortcuts_and_copies(clinic, eyes, audited, tmp_path):
    for n, label in clinic.label.items():
        faf = eyes[0 if n == 4 else n].transpose(Image.FLIP_TOP_BOTTOM).convert("L")
        faf.save(tmp_path / f"clinic/faf{n}.jpg", quality=60 + n % 7 if label == "glaucoma" else 90 + n % 7)
    clinic.assign(faf=clinic.image.str.replace("img", "faf")).to_csv(tmp_path / "clinic/a.csv", index=False)
    found, _ = audited(None, "data=uwa_ird")
    assert found.keys() == {"Shortcut: file format of the FAF", "The same eye again"}
    assert found["The same eye again"] == [{"img0", "img4"}]
    assert list(audited(None, "data=uwa_ird", "data.widefield.modalities=colour")[0]) == ["The same eye again"]


def test_annotations_that_a_run_would_refuse(clinic, eyes, audited, tmp_path):
    centres = clinic.assign(disc_x=np.where(clinic.index == 3, 5000, eyes[0].width // 2), disc_y=80)
    assert audited(centres)[0] == {"Annotations that do not fit": [{"img3"}]}
    mask = Image.new("L", eyes[0].size)
    mask.paste(255, (40, 40, 60, 60))
    mask.save(tmp_path / "clinic/fits.png")
    Image.new("L", (50, 300)).save(tmp_path / "clinic/tall.png")
    masks = clinic[["image", "patient"]].assign(mask=np.where(clinic.index == 5, "tall.png", "fits.png"))
    assert audited(masks, "data.task=lesion")[0] == {"Annotations that do not fit": [{"img5"}]}
    assert "data.task=lesion" in refusal(
        "audit", "data=csv", f"data.root={tmp_path}/clinic", f"hydra.run.dir={tmp_path}"
    )


def test_data_without_patient_ids_is_not_called_clean(clinic, audited, tmp_path):
    assert "Nothing was found" not in audited(clinic.drop(columns="patient"))[1]
    assert "no patient ids" in (tmp_path / "out/audit.json").read_text()


def test_of_a_pair_the_unreadable_file_is_the_one_listed(audited, tmp_path):
    layouts.uwa_ird(tmp_path / "clinic")
    (tmp_path / "clinic/faf5.png").write_bytes(b"")
    audited(None, "data=uwa_ird")
    assert list(pd.read_csv(tmp_path / "out/audit.csv").query("finding == 'Unreadable images'").file) == ["faf5.png"]
