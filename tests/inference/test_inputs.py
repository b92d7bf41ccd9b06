"""What `predict` and `explain` make of folders and long tables."""

import logging
from unittest import mock

import pandas as pd
import pytest

import retinalab as package
from commands import retinalab
from imaging.test_file_forms import dicom
from inference.made import fundus, random_model, read, run_of, saved
from retinalab.data.file_lookup import FileLookup
from retinalab.errors import InputError
from retinalab.imaging.capture import Source
from retinalab.imaging.recipe import Geometry, Recipe, Transforms
from retinalab.imaging.widefield import Widefield
from retinalab.inference.inputs import gather


def test_every_format_in_a_folder_is_read_and_the_rest_is_named(tmp_path, capsys):
    names = ["a.gif", "b.ppm", "c.webp", "d.jp2"]
    for name in names:
        saved(tmp_path / "in" / name)
    for name in ("IM000001", "1.2.840.113.5", "DICOMDIR"):
        dicom(tmp_path / "in" / name, fundus().image, "RGB")
    (tmp_path / "in/e.heic").write_bytes(b"unknown")
    retinalab("predict", run_of(tmp_path / "run"), tmp_path / "in", "--out", tmp_path / "out.csv", "--no-check")
    table = read(tmp_path / "out.csv")
    assert list(table.image) == [str(tmp_path / "in" / name) for name in ["1.2.840.113.5", "IM000001", *names]]
    assert set(table.status) == {"ok"}
    printed = " ".join(capsys.readouterr().err.split())
    assert "Passed over 2 files" in printed and "DICOMDIR, e.heic" in printed


def test_images_in_the_output_folder_are_not_passed_over_in_silence(tmp_path):
    image, _ = saved(tmp_path / "a.png"), saved(tmp_path / "maps/b.png")
    with mock.patch.object(logging.getLogger("retinalab.inference.inputs"), "warning") as warning:
        assert [item.source.image for item in gather([tmp_path], Geometry(), skip=tmp_path / "maps")] == [image]
    assert "b.png" in warning.call_args.args[1]


def test_dicom_laterality_is_the_eye_unless_one_is_given(tmp_path):
    recipe = Recipe(Geometry(widefield=Widefield(crop=96, stride=1)), Transforms(size=64))
    model = package.load(run_of(tmp_path / "run", random_model(recipe=recipe)), check=False)
    plain = saved(tmp_path / "a.png")
    expected = {eye: model.predict_one(Source(plain, eye=eye)).probabilities for eye in ("left", "right")}
    assert expected["left"] != expected["right"]
    left, right = (dicom(tmp_path / side, fundus().image, "RGB", ImageLaterality=side) for side in "LR")
    assert model.predict_one(left).probabilities == expected["left"]
    assert model.predict_one(right).probabilities == expected["right"]
    assert model.predict_one(Source(left, eye="right")).probabilities == expected["right"]
    with pytest.raises(InputError, match="different eyes"):
        model.predict_one(Source(left, right))


def test_the_work_on_whole_columns_does_not_grow_with_the_rows(tmp_path):
    """Setting one cell can copy its column, and a name that many files share is slow to look up."""
    for name in ("a/only.png", "a/left.png", "b/left.png"):
        saved(tmp_path / name)
    indexer = type(pd.DataFrame().loc)

    def calls(repeats):
        (tmp_path / "list.csv").write_text("image\n" + "a/only.png\nONLY\nleft\ngone\n" * repeats)
        with (
            mock.patch.object(FileLookup, "_match", autospec=True, side_effect=FileLookup._match) as resolve,
            mock.patch.object(indexer, "__setitem__", autospec=True, side_effect=indexer.__setitem__) as cell,
            mock.patch.object(pd.Series, "__setitem__", autospec=True, side_effect=pd.Series.__setitem__) as item,
        ):
            items = gather([tmp_path / "list.csv"], Geometry())
        assert [each.source.image for each in items if not each.problem] == [tmp_path / "a/only.png"] * 2 * repeats
        assert "any of 2 files" in items[-2].problem and f"row {4 * repeats + 1}: 'gone'" in items[-1].problem
        return resolve.call_count, cell.call_count, item.call_count

    assert calls(2) == calls(50)
