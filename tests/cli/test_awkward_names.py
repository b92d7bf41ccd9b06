"""Users' own names, through every command that writes a table and reads it back."""

import io
import os
import shutil
import sys
import unicodedata

import pandas as pd
import pytest

import layouts
from commands import metrics_of, refusal, retinalab, tiny
from inference.made import run_of, saved
from retinalab.run_files import read_run_table

FILES = ["NA", "None", "nan", "=a", "-b", "@c", "+d", "[red]x", "<img src=x>", "$x^$", "é", "a, *b*"]
PATIENTS = ["007", "=1+1", "@x", "-a", "+b", "[/bold]<script>"]
CLASSES = ["None", "NA"]
ORDER = "data.classes=[None,NA]"


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def test_names_come_back_as_they_went_in_and_the_dataset_is_not_touched(tmp_path):
    top = tmp_path / decomposed("é [a], (b) 100%")
    root, other, run = top / "data", top / "other", top / "[é]<a_b>&"
    rows = pd.DataFrame({"image": FILES, "label": sorted(CLASSES * 6), "patient": sorted(PATIENTS * 2)})
    for n, name in enumerate(FILES):
        layouts.picture(root / decomposed(f"{name}.png"), n)
        layouts.text(root / f"._{name}.png", "junk")
        layouts.picture(other / CLASSES[n % 2] / f"{name}.png", n + 50)
    rows.to_csv(root / "labels.csv", index=False)
    layouts.text(root / "._labels.csv", "junk")

    def state():
        """Any write, or any change to a folder's entries, moves a change time."""
        return {path: path.stat().st_ctime_ns for folder in (root, other) for path in (folder, *folder.rglob("*"))}

    before, cache = state(), f"cache_dir={top}/cache"
    retinalab("train", *tiny("model=knn", "data=csv", f"data.root={root}", cache, ORDER), f"hydra.run.dir={run}")
    first = metrics_of(run)
    (run / "metrics.json").unlink()
    retinalab("resume", run)
    assert metrics_of(run) == first and first["classes"] == CLASSES
    splits = read_run_table(run / "splits.csv")
    assert dict(zip(splits.id, splits.patient, strict=True)) == dict(zip(FILES, rows.patient, strict=True))
    assert not any(markup in (run / "report.html").read_text("utf-8") for markup in ("<script", "<img src=x"))

    retinalab("compare", run, shutil.copytree(run, top / "=copy"), "--out", top)
    comparison = pd.read_csv(top / "comparison.csv")
    assert dict(zip(comparison.run, comparison.test, strict=True)) == pytest.approx(
        dict.fromkeys([run.name, "'=copy"], first["pooled"]["auroc"])
    )
    assert "\n" + r"{}[é]\textless{}a\_b\textgreater{}\& &" in (top / "comparison.tex").read_text("utf-8")

    scoring = (f"run={run}", "data=folder", ORDER, f"data.root={other}", cache, "logger=csv", "report.images=false")
    retinalab("evaluate", *scoring, f"hydra.run.dir={top}/scored")
    assert read_run_table(top / "scored/predictions.csv").label.value_counts().to_dict() == {"None": 6, "NA": 6}

    retinalab("predict", run, run / "predictions.csv", "--root", root, "--no-check", "--out", top / "again.csv")
    again, tested = (read_run_table(path) for path in (top / "again.csv", run / "predictions.csv"))
    assert list(again.prediction) == list(tested.prediction)
    assert state() == before


def test_output_that_lacks_a_names_letters_shows_them_escaped(tmp_path, monkeypatch):
    run = run_of(tmp_path / "run", classes=("łagodna", "ciężka"))
    monkeypatch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    retinalab("predict", run, saved(tmp_path / "a.png"), "--out", tmp_path / "out.csv")
    assert rb"p_\u0142agodna" in output.buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_the_datasets_own_folder_need_not_be_unicode(tmp_path):
    layouts.folder(root := tmp_path / os.fsdecode(b"\xe9tude"))
    settings = tiny("model=knn", "data=folder", "data.patient_pattern=none", f"data.root={root}", "report.images=false")
    retinalab("train", *settings, f"hydra.run.dir={tmp_path}/run")
    assert root.name in metrics_of(tmp_path / "run")["data"]


def test_predict_names_the_row_with_half_a_disc_centre(tmp_path):
    layouts.text(table := tmp_path / "list.csv", "image,disc_x,disc_y", "a.png,,", "b.png,,80")
    assert "row 3 has only one" in refusal("predict", run_of(tmp_path / "run"), table, "--out", tmp_path / "out.csv")
