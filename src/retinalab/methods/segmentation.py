"""Training a network on masks: its loss, its LightningModule and its method."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from retinalab.data.batches import Batch
from retinalab.data.patches import DiscPatches, Patches
from retinalab.data.sample_table import SampleTable
from retinalab.imaging.recipe import Recipe
from retinalab.methods.base import TrainingFold, Unused, check_whole_images
from retinalab.methods.fine_tuning import FineTune
from retinalab.methods.modules import NetworkModule
from retinalab.models.network import Network
from retinalab.settings import checked
from retinalab.targets.masks import Masks
from retinalab.targets.pixel_metrics import BINS, histograms, pixel_scores


class DiceCrossEntropyLoss(nn.Module):
    """Binary cross-entropy plus each structure's Dice loss over the batch, so that rare lesions are not ignored."""

    pooled: tuple[int, ...] = (0, 2, 3)  # the axes that Dice sums over

    def forward(self, logits: Tensor, masks: Tensor) -> Tensor:
        """Return the loss of logits against masks from 0 to 1, both (batch, structures, height, width)."""
        logits, truth = logits.float(), masks.float()
        found = logits.sigmoid()
        dice = (2 * (found * truth).sum(self.pooled) + 1) / ((found + truth).sum(self.pooled) + 1)
        return F.binary_cross_entropy_with_logits(logits, truth) + 1 - dice.mean()


class ImageDiceCrossEntropyLoss(DiceCrossEntropyLoss):
    """The same with Dice for each image, which suits structures that every image has."""

    pooled = (2, 3)


class SegmentationModule(NetworkModule):
    """Trains a network that returns (batch, structures, height, width) on patches, and validates on whole images.

    Args:
        loss: Takes logits and a float mask, both of that shape. By default Dice plus cross-entropy. The
            validation loss is its mean over the images.
        common: The arguments of `NetworkModule`.
    """

    kind = Masks

    def __init__(self, network: nn.Module, loss: nn.Module | None = None, **common: Any) -> None:
        super().__init__(network, loss or DiceCrossEntropyLoss(), **common)

    def training_loss(self, batch: Batch) -> Tensor:
        # Patches keep their own size, so they skip the resizing that whole images go through.
        logits = self._forward(self.network.body, self.network.normalise.standardise(batch.images))
        return self.loss(logits.float(), batch.targets.float())

    def sample_values(self, batch: Batch) -> Tensor:
        values = []
        for image, mask in zip(batch.images, batch.targets, strict=True):  # one at a time, as they are large
            logits = self(image[None]).float()
            counts = histograms(*(each.cpu().numpy() for each in (logits[0].nan_to_num(), mask, image[0] > 0)))
            values.append(np.r_[float(self.loss(logits, mask[None].float())), counts.ravel()])
        return torch.tensor(np.array(values), dtype=torch.float32, device=self.device)

    def epoch_scores(self, values: Tensor) -> dict[str, Any]:
        scores = pixel_scores(values[:, 1:].double().sum(dim=0).view(-1, 2, BINS).numpy())
        return {name: _mean_of_known(each) for name, each in scores.items()} | {"loss": values[:, 0].mean()}


class FineTuneSegmenter(FineTune):
    """Trains a network on patches and their masks.

    Args:
        patch: The side of a patch.
        patches: The number of patches in an epoch.
        common: The arguments of `FineTune`.
    """

    kind = Masks

    @checked
    def __init__(
        self,
        *,
        patch: PositiveInt,
        patches: PositiveInt,
        monitor: Literal["loss", "f1", "aupr"] | None = None,
        **common: Any,
    ) -> None:
        super().__init__(monitor=monitor, **common)
        self.patch, self.patches = patch, patches

    def check(self, samples: SampleTable, recipe: Recipe) -> None:
        check_whole_images(recipe)
        super().check(samples, recipe)

    def unused_settings(self, samples: SampleTable) -> Iterator[Unused]:
        yield from super().unused_settings(samples)
        yield Unused(r"data\.(balanced_sampler|blended_pairs)", "this model draws patches, half of them on a structure")
        yield Unused(r"model\.network\.encoder\.(dropout|drop_path)", "a U-Net's encoder is built without them")
        if getattr(self.architecture, "plain", None):
            yield Unused(r"model\.network\.(encoder|decoder)", "model.network.plain is set; set it to null to use them")

    def module(self, network: Network, labels: np.ndarray, **common: Any) -> SegmentationModule:
        return SegmentationModule(network, **common)

    def epoch_shape(self, samples: SampleTable, recipe: Recipe) -> tuple[int, int]:
        return self.patches, self.patch

    def training_set(self, fold: TrainingFold) -> Patches:
        patches = DiscPatches if getattr(self.architecture, "zoom", None) else Patches
        return patches(fold.data, fold.train, fold.augment, self.patch, self.patches)

    def output_shape(self, network: Network) -> tuple[int, ...]:
        return (network.outputs, network.recipe.input_size, network.recipe.input_size)

    def loss_example(self, outputs: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(2, outputs, self.patch, self.patch), torch.zeros(2, outputs, self.patch, self.patch)


def _mean_of_known(scores: np.ndarray) -> float:
    """Average the structures' scores, leaving out those that are undefined as no image has the structure."""
    known = scores[np.isfinite(scores)]
    return float(known.mean()) if len(known) else np.nan
