"""A user's own columns reach predictions.csv, change no score, and stay on the machine."""

import pandas as pd

import retinalab
from commands import metrics_of, tiny
from commands import retinalab as command
from own_data import pairs, table

COLUMNS = {
    "Site": ["Ward-Seven", "Nord"],
    "age": [61, "", 70.5],
    "code": ["007", "012"],
    "=remark": ["=1+1", "a, b"],
    "tp": [3],
    "p_value": [0.5, 0.25],
    "prediction": ["unsure"],
    "fold": [9],
}


def train(tmp_path, name, *overrides, **columns):
    root = table(tmp_path / "d", patient=pairs(), **columns)
    settings = tiny("data=csv", "model=knn", "split=cv5", "split.n_folds=2", "report.images=false", *overrides)
    command("train", *settings, f"data.root={root}", f"hydra.run.dir={tmp_path}/{name}_run")
    return tmp_path / f"{name}_run"


def test_each_row_has_its_own_cells_whatever_the_headings(tmp_path):
    plain, run = train(tmp_path, "plain"), train(tmp_path, "rich", "logger=wandb", **COLUMNS)
    assert metrics_of(run)["pooled"] == metrics_of(plain)["pooled"]
    assert retinalab.compare(plain, run).difference[1] == 0
    written = pd.read_csv(tmp_path / "d/labels.csv", dtype={"code": str}).set_index("image")
    written = written.rename(columns={name: f"data_{name}" for name in ("tp", "p_value", "prediction", "fold")})
    found = retinalab.Run(run).predictions.set_index("image")
    assert list(found)[:8] == list(retinalab.Run(plain).predictions.set_index("image"))
    pd.testing.assert_frame_equal(found.iloc[:, 8:], written.loc[found.index].drop(columns=["label", "patient"]))
    for name in ("predictions.csv", "val_predictions.csv"):
        assert ",'=remark," in (run / name).read_text() and ",'=1+1," in (run / name).read_text()
    elsewhere = b"".join(path.read_bytes() for path in run.glob("wandb/**/*.*") if path.is_file())
    assert b"test/auroc" in elsewhere and b"Ward-Seven" not in elsewhere and b"remark" not in elsewhere
    page = (run / "report.html").read_text()
    assert "Ward-Seven" not in page and "=1+1" not in page  # the audit names the headings, but shows no cell


def test_evaluate_keeps_them_and_a_relabelled_class_keeps_its_first_name(trained, tmp_path):
    root = table(tmp_path / "d", label=["referable", "not_referable", "severe"], Site=["A", "B"])
    settings = {"data.root": root, "data.relabel": {"severe": "referable"}, "report.images": False}
    found = retinalab.evaluate(trained(), "csv", overrides=settings, logger="csv", out=tmp_path / "out").predictions
    found = found.set_index("id").loc[["z0", "z1", "z2"]]
    assert found[["label", "data_label", "Site"]].to_numpy().tolist() == [
        ["referable", "referable", "A"],
        ["not_referable", "not_referable", "B"],
        ["referable", "severe", "A"],
    ]
