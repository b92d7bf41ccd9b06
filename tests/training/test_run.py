import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import layouts
from commands import metrics_of, refusal, retinalab, tiny
from retinalab.methods.fitted_head import FittedHead

CROSS_VALIDATED = ("split=cv5", "split.n_folds=3", "data.patients=15")
LEARNS = ("data.patients=40", "data.size=256", "transforms.size=128", "imf.working_size=128", "imf.band=1-4")


def table(run, name="predictions.csv"):
    return pd.read_csv(run / name)


def test_the_run_folder(trained):
    run = trained(*CROSS_VALIDATED)
    predictions, splits, metrics = table(run), table(run, "splits.csv"), metrics_of(run)
    assert list(splits) == ["id", "patient", "repeat", "fold", "role"]
    assert list(predictions)[:7] == ["id", "image", "patient", "repeat", "fold", "label", "prediction"]
    assert list(predictions)[7:] == ["p_not_referable", "p_referable", "age", "sex", "site", "date", "hba1c"]
    for role, scored in (("test", predictions), ("val", table(run, "val_predictions.csv"))):
        planned = splits[splits.role == role]
        assert sorted(zip(scored.fold, scored.id, strict=True)) == sorted(zip(planned.fold, planned.id, strict=True))
    assert predictions.id.is_unique and len(predictions) == 30
    assert metrics["pooled"]["accuracy"] == pytest.approx(accuracy_score(predictions.label, predictions.prediction))
    folds = [(rows.label == "referable", rows.p_referable) for _, rows in predictions.groupby(["repeat", "fold"])]
    each, weights = zip(*((roc_auc_score(y, p), y.sum() * (~y).mean()) for y, p in folds), strict=True)
    assert metrics["pooled"]["auroc"] == pytest.approx(pd.Series(each) @ pd.Series(weights) / sum(weights))
    assert len(metrics["folds"]) == 3
    assert yaml.safe_load((run / "config.yaml").read_text())["imf"]["band"] == "3-5"
    assert (run / "fold_2/history.csv").exists() and not list(run.rglob("*.ckpt")) and not list(run.rglob(".*"))


def test_the_report_is_self_contained_and_says_that_the_images_are_generated(trained):
    page = (trained(*CROSS_VALIDATED) / "report.html").read_text()
    assert "These images are generated" in page
    assert {source[:11] for source in re.findall(r'(?:src|href)="([^"#]*)"', page)} == {"data:image/"}


def test_the_network_learns(trained):
    assert metrics_of(trained(*LEARNS, "trainer.max_epochs=10", "split.test_share=0.3"))["pooled"]["auroc"] > 0.9


def test_the_seed_decides_the_predictions_but_not_the_folds(trained):
    usual, again, other = trained(), trained("seed=0", "data.workers=1"), trained("seed=1")
    assert table(usual).equals(table(again))
    assert not table(usual).equals(table(other))
    assert table(usual, "splits.csv").equals(table(other, "splits.csv"))
    assert table(usual, "splits.csv").equals(table(trained("model=knn"), "splits.csv"))


@pytest.mark.parametrize("model", ["model=lightcnn", "model=elm search.iterations=3", "model=logreg"])
def test_nothing_fitted_depends_on_the_test_samples(tmp_path, model):
    """Other test images and labels must give the very same model."""
    weights = []
    for version in (0, 1):
        rows = []
        for n in range(80):
            role = "test" if n < 6 else "val" if n < 40 else "train"
            changed = version * (role == "test")
            layouts.picture(tmp_path / f"data{version}/{n}.png", n + 100 * changed)
            rows.append(f"{n}.png,{(n + changed) % 2},{role}")
        layouts.text(tmp_path / f"data{version}/labels.csv", "image,label,split", *rows)
        settings = ("data=csv", f"data.root={tmp_path}/data{version}", "split=official", "report.images=false")
        retinalab("train", *tiny(*model.split(), *settings), f"hydra.run.dir={tmp_path}/run{version}")
        weights.append((tmp_path / f"run{version}/fold_0/model.safetensors").read_bytes())
    assert weights[0] == weights[1]
    assert not any("not calibrated" in note for note in metrics_of(tmp_path / "run0")["notes"])


@pytest.mark.parametrize("model", ["model=lightcnn", "model=knn"])
def test_calibration_lowers_the_validation_loss_and_keeps_the_ranking(trained, model):
    settings = (model, "data.patients=60", "split.val_share=0.4", "report.images=false")
    raw, calibrated = (
        table(trained(*settings, f"model.calibrate={on}"), "val_predictions.csv") for on in ("false", "true")
    )
    assert log_loss(calibrated.label, calibrated.p_referable) < log_loss(raw.label, raw.p_referable) - 1e-4
    assert spearmanr(raw.p_referable, calibrated.p_referable).statistic > 0.999
    before, after = (table(trained(*settings, f"model.calibrate={on}")).p_referable for on in ("false", "true"))
    line = np.polyfit(logit(raw.p_referable), logit(calibrated.p_referable), 1)
    np.testing.assert_allclose(after, expit(np.polyval(line, logit(before))), atol=1e-3)  # the test set gets the same


def test_a_method_is_given_no_test_sample(tmp_path, monkeypatch):
    given, fit = [], FittedHead.fit
    monkeypatch.setattr(FittedHead, "fit", lambda method, fold: given.append(fold.data) or fit(method, fold))
    retinalab("train", *tiny("model=knn", "report.images=false"), f"hydra.run.dir={tmp_path}")
    splits = table(tmp_path, "splits.csv")
    assert list(given[0].samples.table.id) == sorted(splits.id[splits.role != "test"])
    assert len(given[0].images.keys) == len(given[0].targets) == (splits.role != "test").sum()


def test_shuffled_labels_stay_at_chance_with_many_components(trained):
    """PCA and LDA fitted on all the data would score almost perfectly here."""
    settings = ("model=elm", "search=none", "split=cv5", "data.patients=60", "data.shuffle_labels=true")
    run = trained(*settings, "model.reduction.components=500", "model.inner_folds=2", "report.images=false")
    assert 0.3 < metrics_of(run)["pooled"]["auroc"] < 0.7


def test_the_best_epoch_is_kept_and_the_sanity_pass_is_none(trained):
    run = trained(
        "trainer.max_epochs=12",
        "model.monitor=loss",
        "model.patience=2",
        "model.lr=0.05",
        "+trainer.num_sanity_val_steps=1",
    )
    history, validation = table(run, "fold_0/history.csv"), table(run, "val_predictions.csv")
    best = history.val_loss.idxmin()
    assert len(history) == best + 3 < 12
    of_truth = np.where(validation.label == "referable", validation.p_referable, validation.p_not_referable)
    assert -np.log(of_truth).mean() == pytest.approx(history.val_loss[best], rel=1e-3)


def test_a_run_never_overwrites_another(trained, tmp_path):
    run = shutil.copytree(trained(), tmp_path / "run")
    before = {path: path.read_bytes() for path in run.rglob("*.*")}
    assert "already holds a run" in refusal("train", *tiny("seed=5"), f"hydra.run.dir={run}")
    assert {path: path.read_bytes() for path in run.rglob("*.*")} == before


def test_users_text_stays_text(tmp_path):
    root = tmp_path / "Étude [1], a=b (it's)"
    names = ("<script>alert(1)</script>", "=SUM(A1) $x^$")
    layouts.csv(root)
    (root / "labels.csv").write_text(
        (root / "labels.csv").read_text().replace("normal", names[0]).replace("glaucoma", names[1])
    )
    order = f"data.classes=[{','.join(names)}]"
    retinalab("train", *tiny("model=knn", "data=csv", f"data.root={root}", order), f"hydra.run.dir={root}/out")
    page = (root / "out/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert set(table(root / "out").label) == {names[0], f"'{names[1]}"}
    assert metrics_of(root / "out")["classes"] == list(names)


def test_a_report_without_images_has_no_ids_either(trained):
    run = trained(*CROSS_VALIDATED, "report.images=false")
    assert not re.search(r"image/jpeg|p00\d\d_", (run / "report.html").read_text())
    assert "image/jpeg" in (trained(*CROSS_VALIDATED) / "report.html").read_text()


def test_features_are_computed_once_for_all_heads(trained, tmp_path, capsys):
    settings = ("features.network.pretrained=false", "features.network.name=resnet10t", "features=backbone")
    for number, head in enumerate(("model=probe", "model=svm")):
        retinalab("train", *tiny(head, *settings, f"cache_dir={tmp_path}/cache"), f"hydra.run.dir={tmp_path}/{number}")
        assert ("Computing the features" in capsys.readouterr().err) == (number == 0)


def test_compiled_code_is_reused_by_later_folds(tmp_path, monkeypatch):
    graphs, compile_ = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda f: compile_(f, backend=lambda graph, _: graphs.append(1) or graph))
    settings = ("model.compile=true", "data.batch_size=4", "model.network.widths=[4,4]", "report.images=false")
    retinalab("train", *tiny(*CROSS_VALIDATED, "split.repeats=2", *settings), f"hydra.run.dir={tmp_path}")
    assert 1 <= len(graphs) <= 2  # six folds; a second graph takes any batch size


def test_a_resized_copy_shares_its_fold_and_a_private_report_does_not_name_it(tmp_path):
    layouts.folder(tmp_path / "data")
    Image.open(tmp_path / "data/normal/P1_0.png").resize((128, 96)).save(tmp_path / "data/normal/Smith.jpg", quality=95)
    settings = ("model=knn", "data=folder", f"data.root={tmp_path}/data", "split=cv5", "report.images=false")
    (tmp_path / "cache").mkdir()
    retinalab(
        "train",
        *tiny(*settings, "data.patient_pattern=none"),
        f"cache_dir={tmp_path}/cache",
        f"hydra.run.dir={tmp_path}/run",
    )
    roles = table(tmp_path / "run", "splits.csv").pivot(index="fold", columns="id", values="role")
    assert roles["normal/Smith"].equals(roles["normal/P1_0"])
    assert any("Smith" in note for note in metrics_of(tmp_path / "run")["notes"])
    page = (tmp_path / "run/report.html").read_text()
    assert "look like the same eye: 1" in page and "Smith" not in page
    assert (tmp_path / "cache/views").stat().st_mode & 0o077 == 0
