"""Run folders that were copied in part, cut off or edited give one message, or work."""

import shutil

import pandas as pd
import pytest
import timm
import torch

import layouts
from commands import metrics_of, refusal, retinalab, tiny
from inference.made import saved
from retinalab.inference.ensemble import Ensemble
from retinalab.methods.label_modules import ClassificationModule
from retinalab.training.folder import RunFolder

FOLDS = ("model=knn", "split=cv5", "split.n_folds=3", "report.images=false")


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "eye.png")
    return shutil.copytree(trained(*FOLDS), tmp_path / "run")


def command(verb, run):
    return {
        "predict": ("predict", run, run.parent / "eye.png", "--no-check"),
        "threshold": ("predict", run, run.parent / "eye.png", "--no-check", "--sensitivity", 0.9),
        "evaluate": ("evaluate", f"run={run}", "data=demo", "data.patients=14", "data.size=128", "logger=csv"),
    }.get(verb, (verb, run))


def cut_off(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def lose_rows(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))


def first_half(path):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: len(lines) // 2]))


def semicolons(path):
    pd.read_csv(path).to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")


def decimal_commas(path):
    pd.read_csv(path).to_csv(path, decimal=",", index=False)


def other_labels(path):
    table = pd.read_csv(path)
    table.assign(label=table.label.str.upper()).to_csv(path, index=False)


def delete(path):
    path.unlink()


@pytest.mark.parametrize("verb", ["predict", "evaluate", "serve", "export"])
def test_a_run_with_folds_missing_is_refused(run, verb):
    shutil.rmtree(run / "fold_0")
    assert "trained with 3 folds, but has the models of 2 (fold_1, fold_2)" in refusal(*command(verb, run))
    assert Ensemble.load(run, 2).folds == [2]


def test_resuming_fits_missing_folds_again(run):
    before = (run / "predictions.csv").read_bytes()
    shutil.rmtree(run / "fold_1")
    retinalab("resume", run)
    assert Ensemble.load(run).folds == [0, 1, 2]
    assert (run / "predictions.csv").read_bytes() == before


def test_chosen_folds_of_repeats_are_a_whole_run(trained):
    assert Ensemble.load(trained(*FOLDS, "split.folds=[1]", "split.repeats=2")).folds == [1, 4]


def test_copies_of_a_fold_are_no_part_of_the_ensemble(run):
    for name in ("fold_0 copy", "fold_0_old", "fold_00", "fold_1 (2)"):
        shutil.copytree(run / "fold_0", run / name)
    assert Ensemble.load(run).folds == [0, 1, 2]
    shutil.copytree(run / "fold_0", run / "fold_7")
    assert "Move the added fold folders out" in refusal(*command("predict", run))


@pytest.mark.parametrize(
    ("name", "damage", "verbs"),
    [
        ("metrics.json", cut_off, "predict evaluate compare resume export"),
        ("run.json", cut_off, "compare resume"),
        ("run.json", delete, "compare"),
        ("config.yaml", cut_off, "compare resume"),
        ("seen.safetensors", delete, "evaluate"),
        ("seen.safetensors", cut_off, "evaluate"),
        ("predictions.csv", semicolons, "compare"),
        ("predictions.csv", decimal_commas, "compare"),
        ("predictions.csv", lose_rows, "compare"),
        ("predictions.csv", other_labels, "compare"),
        ("val_predictions.csv", semicolons, "compare threshold"),
        ("val_predictions.csv", first_half, "compare threshold"),
        ("splits.csv", semicolons, "compare"),
    ],
)
def test_a_damaged_file_is_named(run, name, damage, verbs):
    damage(run / name)
    for verb in verbs.split():
        assert refusal(*command(verb, run)).startswith(f"Error: {run / name} is ")


@pytest.mark.parametrize(("name", "damage"), [("fold.json", cut_off), ("predictions.csv", semicolons)])
def test_a_folds_damaged_file_is_named_and_the_advice_works(run, name, damage):
    (run / "metrics.json").unlink()
    damage(run / "fold_1" / name)
    assert f"delete {run / 'fold_1'} and run `retinalab resume" in refusal("resume", run)
    shutil.rmtree(run / "fold_1")
    retinalab("resume", run)
    assert len(metrics_of(run)["folds"]) == 3


def stopped_after_a_fold(monkeypatch, run, *settings):
    write = RunFolder.write_result

    def write_and_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(RunFolder, "write_result", write_and_stop)
        retinalab("train", *tiny(*FOLDS[1:], *settings), f"hydra.run.dir={run}")


def save_weights(path, seed):
    torch.manual_seed(seed)
    torch.save(timm.create_model("test_resnet").state_dict(), path)


@pytest.mark.parametrize(
    ("model", "network"),
    [
        ("model=timm", "model.network"),
        ("model=logreg features=backbone", "features.network"),
        ("model=knn features=layers features.parts.dinov2.layers=[1]", "features.parts.dinov2.network"),
        ("model=unet model.patch=32 model.patches=4", "model.network.encoder"),
    ],
)
def test_resuming_after_the_weights_file_was_replaced_is_refused(tmp_path, monkeypatch, model, network):
    save_weights(file := tmp_path / "w.pth", 0)
    settings = (*model.split(), f"{network}.name=test_resnet", f"{network}.weights={file}")
    stopped_after_a_fold(monkeypatch, tmp_path / "run", *settings)
    save_weights(file, 1)
    assert f"The weights in {file} have changed" in refusal("resume", tmp_path / "run")


def test_old_features_never_lie_under_new_heads_even_where_no_digest_was_recorded(tmp_path, monkeypatch):
    save_weights(file := tmp_path / "w.pth", 0)
    settings = (
        "model=knn",
        "features=backbone",
        "features.network.name=test_resnet",
        f"features.network.weights={file}",
    )
    stopped_after_a_fold(monkeypatch, run := tmp_path / "run", *settings)
    (run / "run.json").write_text((run / "run.json").read_text().replace("weights_digests", "other"))
    save_weights(file, 1)
    assert "weights have changed" in refusal("resume", run)
    save_weights(file, 0)
    retinalab("resume", run)


def test_resuming_after_a_cup_ratio_changed_is_refused(tmp_path, monkeypatch):
    layouts.origa(tmp_path / "data")
    settings = ("data=origa", f"data.root={tmp_path}/data", "model=ordinal", "features=pixels", "model.inner_folds=2")
    stopped_after_a_fold(monkeypatch, tmp_path / "run", *settings, "model.head.cup_weight=1")
    (path,) = (tmp_path / "data").rglob("*.csv")
    table = pd.read_csv(path)
    table.assign(ExpCDR=table.ExpCDR / 2).to_csv(path, index=False)
    assert "have changed" in refusal("resume", tmp_path / "run")


def test_a_cut_off_checkpoint_is_named(tmp_path, monkeypatch):
    def stop_in_the_second_epoch(task, batch, loss=ClassificationModule.training_loss):
        if task.current_epoch:
            raise KeyboardInterrupt
        return loss(task, batch)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(ClassificationModule, "training_loss", stop_in_the_second_epoch)
        retinalab("train", *tiny("trainer.max_epochs=2"), f"hydra.run.dir={tmp_path}")
    cut_off(tmp_path / "fold_0/last.ckpt")
    assert refusal("resume", tmp_path).startswith(f"Error: {tmp_path / 'fold_0/last.ckpt'} is cut off")
