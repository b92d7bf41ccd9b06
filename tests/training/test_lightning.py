"""What users of Lightning and Hydra expect: a plain Trainer, callbacks, loggers, losses, optimisers and sweepers."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import yaml
from sklearn.metrics import log_loss, roc_auc_score
from tensorboardX.proto.event_pb2 import Event
from torch import nn
from torch.nn import functional as F

import layouts
from commands import metrics_of, refusal, retinalab, tiny
from retinalab import ClassificationModule, SegmentationModule
from retinalab.data.splits import Holdout
from retinalab.datasets.demo import Demo
from retinalab.imaging.recipe import Transforms
from retinalab.methods.losses import FocalLoss

QUICK = ("imf.band=none", "report.images=false")
SMALL = {"patients": 12, "size": 128, "transforms": Transforms(32), "split": Holdout(), "batch_size": 3}


def history(run):
    return pd.read_csv(run / "fold_0/history.csv")


def test_a_module_and_a_dataset_work_in_a_plain_trainer(trained, tmp_path):
    data, module = Demo(**SMALL), ClassificationModule(nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 2)))
    best = pl.callbacks.ModelCheckpoint(monitor="val_loss")
    trainer = pl.Trainer(max_epochs=3, default_root_dir=tmp_path, accelerator="cpu", callbacks=[best])
    trainer.fit(module, data)
    (scores,) = trainer.test(module, data, ckpt_path="best")
    probabilities = torch.cat(trainer.predict(module, data))[:, 1]
    tested = data.sets.data.samples.table.iloc[data.sets.test]
    assert list(tested.id) == list(pd.read_csv(trained() / "predictions.csv").id)
    assert scores["test_auroc"] == pytest.approx(roc_auc_score(tested.label, probabilities))
    assert scores["test_loss"] == pytest.approx(log_loss(tested.label, probabilities), rel=1e-4)


def test_a_segmenter_works_in_a_plain_trainer(tmp_path):
    data, module = Demo(**SMALL, patch=16, patches=30), SegmentationModule(nn.Conv2d(3, 1, 1))
    trainer = pl.Trainer(max_epochs=1, default_root_dir=tmp_path, accelerator="cpu")
    (before,) = trainer.validate(module, data)
    trainer.fit(module, data)
    assert trainer.global_step == 10 and trainer.callback_metrics["val_loss"] < before["val_loss"]


@pytest.mark.extended
def test_a_plain_ddp_trainer_sees_every_sample_and_scores_each_once(tmp_path):
    script = """
import pytorch_lightning as pl, retinalab, torch
from retinalab.data.splits import Holdout
from retinalab.datasets.demo import Demo
from retinalab.imaging.recipe import Transforms
class Counting(pl.Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        print("row", *batch.rows.tolist(), flush=True)
data = Demo(patients=13, size=128, transforms=Transforms(16), split=Holdout(), where="id != 'p0000_left'")
module = retinalab.ClassificationModule(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 2)))
quiet = {"enable_progress_bar": False}
trainer = pl.Trainer(max_epochs=1, accelerator="cpu", devices=2, strategy="ddp", callbacks=[Counting()], **quiet)
data.setup("fit")
data.sets = type(data.sets)(data.sets.data, data.sets.train, data.sets.val[:3], data.sets.test, 0)
trainer.fit(module, data)
if trainer.is_global_zero:
    data.trainer = None
    (batch,) = data.val_dataloader()
    loss = torch.nn.functional.cross_entropy(module(batch.images), batch.targets)
    assert abs(loss - trainer.callback_metrics["val_loss"]) < 1e-5
    print("all", *data.sets.train.rows, flush=True)
"""
    layouts.text(tmp_path / "script.py", script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    seen, wanted = (set(" ".join(re.findall(f"{word}([ \\d]*)", done.stdout)).split()) for word in ("row", "all"))
    assert seen == wanted and len(seen) > 10


@pytest.mark.parametrize(
    "callback",
    [
        "callbacks=early_stopping callbacks.early_stopping.patience=2 +callbacks.early_stopping.min_delta=9",
        "+trainer.callbacks=[{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val_loss,patience:2,min_delta:9}]",
    ],
)
def test_early_stopping_starts_afresh_in_each_fold(trained, callback):
    run = trained(*QUICK, "split=cv5", "split.n_folds=2", "trainer.max_epochs=9", *callback.split())
    assert [len(pd.read_csv(run / f"fold_{n}/history.csv")) for n in (0, 1)] == [3, 3]


def test_the_averaged_weights_that_were_validated_are_the_ones_saved(trained):
    common = (*QUICK, "trainer.max_epochs=3", "data.batch_size=4", "model.monitor=loss", "model.lr=0.01")
    run = trained(*common, "+callbacks.average._target_=pytorch_lightning.callbacks.WeightAveraging")
    validation = pd.read_csv(run / "val_predictions.csv")
    assert log_loss(validation.label, validation.p_referable) == pytest.approx(history(run).val_loss.min(), rel=1e-5)
    assert history(run).val_loss.min() != pytest.approx(history(trained(*common)).val_loss.min(), rel=1e-4)


def scalars(folder):
    """The values of each tag in a folder's event files, read by the format's own framing."""
    found = {}
    for path in folder.glob("events.*"):
        content = path.read_bytes()
        while content:
            size = int.from_bytes(content[:8], "little")
            for value in Event.FromString(content[12 : 12 + size]).summary.value:
                found.setdefault(value.tag, []).append(value.simple_value)
            content = content[16 + size :]
    return found


def test_tensorboard_gets_the_curves_the_scores_and_what_callbacks_log(trained):
    run = trained(*QUICK, "trainer.max_epochs=2", "logger=tensorboard", "callbacks=[lr_monitor,model_checkpoint]")
    curves, summary = (scalars(run / "tensorboard" / name) for name in ("fold_0", "summary"))
    for name in ("train_loss", "val_loss", "lr"):
        assert curves[name] == pytest.approx(list(history(run)[name]))
    assert any("AdamW" in tag for tag in curves)
    assert summary["test/auroc"] == pytest.approx([metrics_of(run)["pooled"]["auroc"]])
    assert len(list(run.glob("fold_0/checkpoints/*.ckpt"))) == 1


def test_any_lightning_logger(tmp_path):
    logger = ("logger._target_=pytorch_lightning.loggers.CSVLogger", f"+logger.save_dir={tmp_path}")
    retinalab("train", *tiny(*QUICK, "split=cv5", "split.n_folds=2"), *logger, f"hydra.run.dir={tmp_path}/run")
    logged = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    assert logged["fold_0/val_loss"].max() == pytest.approx(history(tmp_path / "run").val_loss[0])
    assert logged["summary/test/auroc"].max() == pytest.approx(metrics_of(tmp_path / "run")["pooled"]["auroc"])


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_follows_its_formula(gamma):
    generator = torch.Generator().manual_seed(0)
    logits, labels = torch.randn(20, 3, generator=generator), torch.arange(20) % 3
    loss, right = FocalLoss(gamma=gamma), logits.softmax(dim=1)[range(20), labels]
    assert loss(logits, labels).item() == pytest.approx(float((-((1 - right) ** gamma) * right.log()).mean()), rel=1e-5)
    mask = (labels == 0).float()[:, None].expand(-1, 3)
    right_pixels = torch.where(mask > 0, logits.sigmoid(), 1 - logits.sigmoid())
    assert loss(logits, mask).item() == pytest.approx(
        float((-((1 - right_pixels) ** gamma) * right_pixels.log()).mean()), rel=1e-5
    )
    loss.weight = torch.tensor([1.0, 2, 5])
    assert (loss(logits, labels).item() == pytest.approx(F.cross_entropy(logits, labels, loss.weight).item())) == (
        gamma == 0
    )
    sure = torch.tensor([[200.0, 0, 0]], requires_grad=True)
    assert torch.autograd.grad(loss(sure, labels[:1]), sure)[0].isfinite().all()


SWA = "+callbacks.swa={_target_:pytorch_lightning.callbacks.StochasticWeightAveraging,swa_lrs:0.01}"
FOCAL = "model.loss._target_=retinalab.methods.losses.FocalLoss"


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        (f"{FOCAL} +model.loss.gamma=0", False),
        (FOCAL, True),
        ("model.optimizer._target_=torch.optim.Adam", False),  # with no weight decay, it is AdamW
        ("model.optimizer._target_=torch.optim.SGD +model.optimizer.momentum=0.9", True),
        ("augment.extra=[{_target_:albumentations.GaussNoise,p:0}]", False),
        ("augment.extra=[{_target_:albumentations.GaussNoise,p:1}]", True),
    ],
)
def test_a_target_takes_effect(trained, settings, changes):
    common = (*QUICK, "data.batch_size=4")
    usual, other = (history(trained(*common, *more)).train_loss[0] for more in ((), settings.split()))
    assert (other != pytest.approx(usual, rel=1e-4)) == changes


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val_acc", "val_acc, which is not logged"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val_auroc", "mode=max"),
        ("callbacks=early_stopping callbacks.early_stopping.mode=up", "EarlyStopping cannot be built"),
        (f"{SWA} model.monitor=loss", "model.monitor=null"),
        ("+callbacks.stop.patience=3", "_target_"),
        ("model.loss._target_=torch.nn.Focal", "torch.nn.Focal cannot be built"),
        (f"{FOCAL} model.loss.gamma=1", "takes a plus"),
        ("model.loss._target_=torch.nn.MSELoss model.class_weights=true", "model.class_weights=false"),
        ("model.loss._target_=torch.nn.BCEWithLogitsLoss", "model.loss cannot"),
        ("+model.optimizer.lr=0.1", "Set model.lr"),
        ("+model.optimizer.momentum=0.9", "model.optimizer cannot be built"),
        ("augment.extra=[{_target_:torch.nn.ReLU}]", "albumentations transforms"),
        ("augment.extra=[{_target_:albumentations.Normalize}]", "normalises it itself"),
        ("augment.extra=[{_target_:albumentations.RandomCrop,height:48,width:48,p:0.5}]", "one size"),
    ],
)
def test_mistakes_are_refused_before_training(tmp_path, settings, expected):
    assert expected in refusal("train", *tiny(*QUICK, *settings.split()), f"hydra.run.dir={tmp_path}/run")
    assert not (tmp_path / "run").exists()


@pytest.mark.extended
def test_optuna_maximises_the_validation_score_and_the_sweep_ends_with_its_ranking(tmp_path, capsys):
    search = (
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=4",
        "hydra.sweeper.n_jobs=1",
        "hydra.sweeper.sampler.seed=0",
    )
    settings = tiny("model=knn", "report.images=false", "data.patients=24", "model.head.neighbours=range(1,30)")
    retinalab("train", "-m", *settings, *search, f"hydra.sweep.dir={tmp_path}")
    scores = [metrics_of(tmp_path / str(job))["validation"]["auroc"] for job in range(4)]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"]
    assert best == pytest.approx(max(scores)) and max(scores) > min(scores)
    ranking = capsys.readouterr().out.rpartition("AUROC on Generated")[2]
    assert scores[int(re.search(r"^ +(\d) +KNN", ranking, re.M)[1])] == max(scores)
    assert np.all([f"{score:.3f}" in ranking for score in scores])
    (tmp_path / "2/metrics.json").unlink()
    retinalab("resume", tmp_path / "1")
    assert metrics_of(tmp_path / "2")["validation"]["auroc"] == scores[2]
