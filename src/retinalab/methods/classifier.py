"""A network trained to classify whole images."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from retinalab.data.batches import Batch, Batches, blended_pairs
from retinalab.inference.scoring import outputs, probabilities
from retinalab.methods.base import FoldJob, FoldResult, Row, classified
from retinalab.methods.gradient import GradientTask
from retinalab.models.network import Model
from retinalab.settings import Dropout, checked
from retinalab.targets.class_metrics import point_scores

_WATCHED = ("accuracy", "f1_macro", "auroc")


class Classifier(GradientTask):
    @checked
    def __init__(
        self,
        *,
        monitor: Literal["loss", "accuracy", "f1_macro", "auroc"] | None = None,
        class_weights: bool = False,
        mixup: NonNegativeFloat = 0.0,
        label_smoothing: Dropout = 0.0,
        calibrate: bool = True,
        **training: Any,
    ) -> None:
        super().__init__(monitor=monitor, **training)
        self.class_weights, self.mixup, self.label_smoothing = class_weights, mixup, label_smoothing
        self.calibrate = calibrate

    def run_fold(self, job: FoldJob) -> FoldResult | None:
        trainer = self.fit(job)
        if not job.leads:
            return None
        val, test = (
            outputs(
                self.network,
                (batch.images for batch in job.data.in_order(rows)),
                trainer.strategy.root_device,
            )
            for rows in (job.fold.val, job.fold.test)
        )
        model, details = Model(self.network.cpu(), []), {"epoch": self.chosen_epoch}
        result = classified(job, model, job.fold.val, val, test, self.calibrate, self.history, details)
        result.notes.extend(self.divergence_notes())
        return result

    def training_set(self, job: FoldJob) -> Batches:
        data = job.data
        blends = blended_pairs(job.fold.train, data.samples.labels, data.blended_pairs, job.seed)
        return Batches(data.images, data.samples.labels, job.fold.train, job.augment, blends)

    def on_fit_start(self) -> None:
        counts = np.bincount(self.job.data.samples.labels[self.job.fold.train], minlength=self.network.outputs)
        weights = np.where(counts > 0, counts.max() / counts.clip(1), 1) if self.class_weights else np.ones(len(counts))
        self.weights = torch.tensor(weights, dtype=torch.float32, device=self.device)

    def loss(self, batch: Batch) -> Tensor:
        if not self.mixup:
            return self._cross_entropy(self.forward_pass(self.network, batch.images), batch.labels)
        share = float(torch.distributions.Beta(self.mixup, self.mixup).sample())
        images = batch.images.float()
        logits = self.forward_pass(self.network, torch.lerp(images.roll(1, 0), images, share))  # in random order
        other, own = (self._cross_entropy(logits, labels) for labels in (batch.labels.roll(1), batch.labels))
        return torch.lerp(other, own, share)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.seen.append(torch.column_stack([batch.rows, batch.labels, self.network(batch.images).float()]))

    def validation_scores(self, seen: Tensor) -> Row:
        labels, logits = seen[:, 0].long(), seen[:, 1:]
        scores = point_scores(labels.numpy(), probabilities(logits.numpy()))
        return {"loss": float(F.cross_entropy(logits, labels, self.weights.cpu()))} | {k: scores[k] for k in _WATCHED}

    def _cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, self.weights, label_smoothing=self.label_smoothing)
