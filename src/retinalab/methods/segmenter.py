"""A network trained on patches to mark lesions."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from retinalab.data.batches import Batch
from retinalab.data.patches import Patches
from retinalab.datasets.base import RetinaData
from retinalab.imaging.recipe import Recipe
from retinalab.methods.base import FoldJob, FoldResult, Row, Unused
from retinalab.methods.gradient import GradientTask
from retinalab.methods.segmenting import check_recipe, segmented
from retinalab.settings import checked
from retinalab.targets.pixel_metrics import BINS, histograms, pixel_scores


class Segmenter(GradientTask):
    needs_masks = True

    @checked
    def __init__(
        self,
        *,
        patch: PositiveInt,
        patches: PositiveInt,
        monitor: Literal["loss", "f1", "aupr"] | None = None,
        **training: Any,
    ) -> None:
        super().__init__(monitor=monitor, **training)
        self.patch, self.patches = patch, patches

    def outputs(self, data: RetinaData) -> int:
        return 1

    def check(self, data: RetinaData, recipe: Recipe) -> None:
        check_recipe(recipe)
        super().check(data, recipe)

    def unused_settings(self, data: RetinaData) -> Iterator[Unused]:
        yield from super().unused_settings(data)
        yield Unused(r"data\.(balanced_sampler|blended_pairs)", "this model draws patches, half of them on lesions")
        yield Unused(r"model\.network\.encoder\.(dropout|drop_path)", "a U-Net's encoder is built without them")

    def training_set(self, job: FoldJob) -> Patches:
        return Patches(job.data.masks, job.fold.train, job.augment, self.patch, self.patches)

    def run_fold(self, job: FoldJob) -> FoldResult | None:
        device = self.fit(job).strategy.root_device
        if not job.leads:
            return None
        result = segmented(job, self.network, device, True, self.history, {"epoch": self.chosen_epoch})
        result.notes.extend(self.divergence_notes())
        return result

    def loss(self, batch: Batch) -> Tensor:
        # Patches keep their own size, so they skip the resizing that whole images go through.
        return _loss(
            self.forward_pass(self.network.body, self.network.normalise.levels(batch.images))[:, 0], batch.labels
        )

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        for image, row in zip(batch.images, batch.rows.tolist(), strict=True):
            logits, truth = self.network(image[None])[0, 0].float().cpu(), self.job.data.masks[row]
            counts = histograms(logits.nan_to_num().numpy(), truth, (image[0] > 0).cpu().numpy())
            loss = F.binary_cross_entropy_with_logits(logits, torch.tensor(truth).float())
            self.seen.append(torch.tensor(np.r_[row, float(loss), counts.ravel()], dtype=torch.float32)[None])

    def validation_scores(self, seen: Tensor) -> Row:
        scores = pixel_scores(seen[:, 1:].double().sum(dim=0).view(1, 2, BINS).numpy())
        return {"loss": float(seen[:, 0].mean()), "f1": scores["f1"][0], "aupr": scores["aupr"][0]}


def _loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy plus the whole batch's Dice loss, which keeps rare lesions from being ignored."""
    logits, truth = logits.float(), masks.float()
    found = logits.sigmoid()
    dice = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
    return F.binary_cross_entropy_with_logits(logits, truth) + 1 - dice
