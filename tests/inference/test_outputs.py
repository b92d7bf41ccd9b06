"""No command replaces a file that it did not write, or one that was changed since."""

import shutil
from unittest import mock

import pytest

import retinalab as package
from commands import refusal, retinalab
from families import SVM
from inference.made import NETWORKS, fundus, random_model, read, run_of, saved
from retinalab.errors import InputError
from retinalab.inference.predictor import Predictor
from retinalab.outputs import RECORD, Outputs

REFUSED = "no record of writing, or what was changed since"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "a.png")
    return run_of(tmp_path / "run", random_model(NETWORKS["pixels"]))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, text, outputs=None):
    with (outputs or Outputs()).replacing(path) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize(
    ("command", "work", "count"),
    [
        ("predict run a.png --out out/table.csv", "inference.predictor.Predictor.table", 1),
        ("explain run a.png --out out", "inference.predictor.Predictor.predict_one", 1),
        ("export run --out out/model.onnx", "inference.export._examples", 2),
        ("bands a.png --out out/b.png transforms.size=48 imf.working_size=48", "imaging.recipe.Recipe.view", 1),
        ("compare KNN --out out", "evaluation.runs.read_runs", 3),
    ],
)
def test_own_output_is_replaced_until_it_is_changed(run, trained, tmp_path, command, work, count):
    command = [trained("model=knn") if word == "KNN" else word for word in command.split()]
    retinalab(*command)
    retinalab(*command)
    written = {path: content for path, content in contents(tmp_path / "out").items() if path.name != RECORD}
    assert len(written) == count
    with mock.patch(f"retinalab.{work}", side_effect=AssertionError("the work has begun")):
        for path, content in written.items():
            path.write_bytes(content[:-1] + b"?")
            before = contents(tmp_path / "out")
            message = refusal(*command)
            assert REFUSED in message and path.name in message
            assert contents(tmp_path / "out") == before
            path.write_bytes(content)


@pytest.mark.parametrize("header", ["image,label,status,reason", "image,prediction,p_healthy,p_ill,status,reason"])
def test_a_table_that_only_looks_like_ours_is_kept(run, tmp_path, header):
    (tmp_path / "predicted.csv").write_text(f"{header}\n")
    assert REFUSED in refusal("predict", run, "a.png")


def test_new_predictions_replace_the_old_in_a_plain_table(run, tmp_path):
    retinalab("predict", run, "a.png", "--out", "out/table.csv")
    shutil.move("out", "moved")
    retinalab("predict", run, saved(tmp_path / "b.png", fundus(1).image).name, "--out", "moved/table.csv")
    table = read("moved/table.csv")
    assert list(table) == ["image", "prediction", "p_healthy", "p_ill", "status", "reason"]
    assert list(table.image) == ["b.png"]


def test_masks_of_others_are_kept_through_the_python_api(trained, tmp_path):
    model = package.load(trained(*SVM), check=False)
    images = [saved(tmp_path / name) for name in ("a.png", "b.png")]
    for _ in range(2):
        assert list(model.predict(images[0], masks=tmp_path / "masks").status) == ["ok"]
    saved(tmp_path / "masks/b.mask.png")
    before = contents(tmp_path)
    with (
        mock.patch.object(Predictor, "predict_one", side_effect=AssertionError("the work has begun")),
        pytest.raises(InputError, match=r"b\.mask\.png.*--masks"),
    ):
        model.predict(images, masks=tmp_path / "masks")
    assert contents(tmp_path) == before


def test_a_change_during_the_work_loses_neither_file(tmp_path):
    write(path := tmp_path / "table.csv", "first")
    outputs = Outputs()
    outputs.check([path])
    path.write_text("graded")
    with pytest.raises(InputError, match="changed during the work"):
        write(path, "second", outputs)
    assert path.read_text() == "graded"
    assert [file.read_text() for file in tmp_path.glob("table-*.csv")] == ["second"]


def test_a_copy_of_an_output_is_the_users(tmp_path):
    write(tmp_path / "table.csv", "first")
    with pytest.raises(InputError, match=REFUSED):
        Outputs().check([shutil.copy(tmp_path / "table.csv", tmp_path / "kept.csv")])


def test_a_damaged_record_takes_new_entries(tmp_path):
    (tmp_path / RECORD).write_bytes(b"\xff cut sho")
    write(tmp_path / "é\n.csv", "first")
    assert Outputs().wrote(tmp_path / "é\n.csv")
