"""The schedule, synchronised batch norm, and training that goes wrong."""

import math

import pandas as pd
import pytest
import timm
import torch

from commands import metrics_of, refusal, tiny
from retinalab.methods.label_modules import ClassificationModule
from retinalab.training.devices import TrainerFactory
from retinalab.training.distributed import World

QUICK = ("imf.band=none", "report.images=false", "data.batch_size=4")  # an epoch has four batches


@pytest.mark.parametrize(
    ("settings", "epochs", "steps"),
    [
        ("trainer.max_epochs=30 +trainer.max_steps=6", 2, 6),
        ("trainer.max_epochs=30 +trainer.max_steps=3 trainer.accumulate_grad_batches=2", 2, 3),
        ("trainer.max_epochs=30 +trainer.max_steps=5 +trainer.limit_train_batches=2", 3, 5),
        ("trainer.max_epochs=2 +trainer.max_steps=100 +trainer.limit_train_batches=3", 2, 6),
    ],
)
def test_the_schedule_ends_with_the_training(trained, settings, epochs, steps):
    history = pd.read_csv(trained(*QUICK, "model.warmup=0", *settings.split()) / "fold_0/history.csv")
    assert len(history) == epochs
    assert history.val_loss.notna().all()
    assert history.lr.iloc[-1] == pytest.approx(1e-3 * (1 + math.cos(math.pi * (steps - 0.5) / steps)) / 2)


def test_synchronised_batch_norm_keeps_efficientnets_activations():
    torch.manual_seed(0)
    network, images = timm.create_model("test_efficientnet").eval(), torch.randn(2, 3, 32, 32)
    expected, keys = network(images), list(network.state_dict())
    trainer = TrainerFactory(max_epochs=1, accelerator="cpu", devices=1, sync_batchnorm=True).new(World())
    converter = trainer._accelerator_connector._layer_sync
    network = converter.apply(network)
    assert isinstance(network.bn1, torch.nn.SyncBatchNorm)
    assert torch.equal(network(images), expected)
    network = converter.revert(network)
    assert torch.equal(network(images), expected)
    assert list(network.state_dict()) == keys


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("model.lr=1e-3", None),
        ("model=knn", None),
        ("model.lr=1e3", "Training diverged"),
        ("model=logreg model.head.c=1e-12", "gives every image the same probabilities"),
    ],
)
def test_a_useless_model_is_said_to_be_one(trained, settings, expected):
    notes = " ".join(metrics_of(trained(*QUICK, *settings.split()))["notes"])
    assert expected in notes if expected else "at least one fold" not in notes


def test_running_out_of_memory_gives_advice(tmp_path, monkeypatch):
    def too_large(task, batch):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(ClassificationModule, "training_loss", too_large)
    assert "accumulate_grad_batches" in refusal("train", *tiny(), f"hydra.run.dir={tmp_path}")
