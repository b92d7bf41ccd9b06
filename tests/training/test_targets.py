"""Networks and whole runs for several labels, numbers, patients and covariates."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from commands import retinalab, tiny
from retinalab import InputError, MultiLabelModule, RegressionModule
from retinalab.data.batches import Batch
from retinalab.methods import callbacks
from retinalab.methods.losses import FocalLoss, KnownCellsLoss

NAN = float("nan")
CELLS = torch.tensor([[1, NAN], [0, 1], [NAN, 0]])


@pytest.mark.parametrize(
    "loss", [nn.BCEWithLogitsLoss(), nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0)), FocalLoss(gamma=0.5)]
)
def test_unknown_cells_add_neither_loss_nor_gradient(loss):
    logits, known = torch.linspace(-2, 3, 6).view(3, 2).requires_grad_(), ~CELLS.isnan()
    ours, expected = KnownCellsLoss(loss)(logits, CELLS), loss(logits[known], CELLS[known])
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits)[0] for each in (ours, expected)))
    assert KnownCellsLoss(loss)(logits, CELLS * NAN) < 1e-9


def test_each_label_is_weighted_by_its_known_cells():
    labels = np.array([[1, 0, NAN], [0, 0, NAN], [0, NAN, NAN], [NAN, 0, NAN]])
    module = MultiLabelModule.for_labels(nn.Flatten(), labels, class_weights=True, label_smoothing=0)
    assert module.loss.loss.pos_weight.tolist() == [2, 1, 1]


@pytest.mark.parametrize(("module", "loss"), [(MultiLabelModule, nn.CrossEntropyLoss), (RegressionModule, FocalLoss)])
def test_a_loss_for_another_kind_of_target_is_refused(module, loss):
    with pytest.raises(InputError, match=f"{loss.__name__} is no loss for"):
        module(nn.Flatten(), loss())


def test_a_patients_images_are_averaged_and_a_number_is_standardised_only_for_the_loss(monkeypatch):
    images = 255 * torch.tensor([0.2, 0.4, 1.0, 0.0, 0.5, 1.0]).view(-1, 1, 1, 1)
    batch = Batch(images, torch.tensor([50.0, 70, 60]), torch.arange(6), torch.tensor([0, 0, 1, 2, 2, 2]))
    means, targets = torch.tensor([0.3, 1.0, 0.5]), torch.tensor([-1.0, 1, 0])
    module = RegressionModule(nn.Flatten(), nn.MSELoss(), mean=60, std=10)
    torch.testing.assert_close(module.training_loss(batch), F.mse_loss(means, targets))
    torch.testing.assert_close(module.predict_step(batch, 0).flatten(), 60 + 10 * means)
    assert module.epoch_scores(module.sample_values(batch))["mae"] == pytest.approx((13 + 0 + 5) / 3)
    # With no weight on its own images, MixUp gives each patient those of the one before, and that one's label.
    module.mixup = 1.0
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda _: 0.0)
    torch.testing.assert_close(module.training_loss(batch), F.mse_loss(torch.tensor([0.25, 0.2, 1]), targets.roll(1)))


def test_a_network_with_covariates_resumes_and_keeps_the_epoch_with_the_least_error(trained, tmp_path, monkeypatch):
    run = ("data.task=age", "data.unit=patient", "data.covariates=[sex,hba1c]", "model.monitor=auto")
    run += ("trainer.max_epochs=3", "imf.band=none", "report.images=false")

    def stop_in_second_epoch(self, trainer, pl_module):
        if trainer.current_epoch:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(callbacks.BestEpoch, "on_train_epoch_start", stop_in_second_epoch)
        retinalab("train", *tiny(*run), f"hydra.run.dir={tmp_path}")
    assert (tmp_path / "fold_0/last.ckpt").exists()
    retinalab("resume", tmp_path)
    assert (tmp_path / "predictions.csv").read_bytes() == (trained(*run) / "predictions.csv").read_bytes()
    errors = pd.read_csv(tmp_path / "fold_0/history.csv").val_mae
    assert pd.read_json(tmp_path / "fold_0/fold.json", typ="series").details["epoch"] == errors.idxmin() + 1
    assert pd.read_csv(tmp_path / "predictions.csv").prediction.between(20, 100).all()
