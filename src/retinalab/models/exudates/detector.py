"""The exudate detector: enhance, remove disc and vessels, cluster, classify each candidate pixel, clean up."""

from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from retinalab.errors import InputError
from retinalab.imaging.exudates.clustering import mixed_threshold
from retinalab.imaging.exudates.enhance import Enhanced, enhance
from retinalab.imaging.exudates.features import describe
from retinalab.imaging.exudates.filters import distance_to, zoom
from retinalab.imaging.exudates.regions import keep_regions
from retinalab.imaging.exudates.vessels import find_vessels
from retinalab.models.exudates.disc import DiscNet
from retinalab.models.exudates.svm import PixelSvm
from retinalab.models.network import Architecture
from retinalab.settings import Share, settings

LOWEST = -12.0  # the logit of a pixel that is no candidate, or was removed
Grid = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]


@settings
class ExudateSvm(Architecture):
    """Lengths and areas are in the pixels of a 512 px picture, and follow the size."""

    clahe_clip: PositiveFloat = 2.0
    disc_epochs: NonNegativeInt = 100  # with 0, the classical locator's circle is used
    disc_margin: NonNegativeFloat = 4.0
    vessel_threshold: Share = 0.3
    vessel_least_area: NonNegativeFloat = 40.0
    cluster_on: Literal["contrast", "clahe"] = "contrast"  # the paper clusters the CLAHE picture
    clusters: Annotated[int, Field(ge=2, le=16)] = 3
    window: Annotated[int, Field(ge=16)] = 64
    alpha: Share = 0.5  # the local threshold's share; the global one has the rest
    class_balance: Share = 0.35  # 1 weighs the classes equally, 0 as they occur
    c_grid: Grid = (1.5, 5.0)
    gamma_grid: Grid = (0.3, 0.6)  # over the number of features
    folds: Annotated[int, Field(ge=2)] = 3
    variants: NonNegativeInt = 2  # altered copies of each training picture; the paper has none
    variant_weight: Annotated[float, Field(gt=0, le=1)] = 0.25  # of a copy, beside its original
    max_images: PositiveInt = 120  # this and the next three bound the memory and time of a fit
    pixels_per_image: Annotated[int, Field(ge=10)] = 3000
    search_samples: Annotated[int, Field(ge=20)] = 6000
    max_samples: Annotated[int, Field(ge=20)] = 8000
    least_area: NonNegativeFloat = 2.0
    most_elongation: Annotated[float, Field(ge=1)] = 8.0

    def build(self, outputs: int, channels: int, size: int) -> "ExudateDetector":
        if channels != 3:
            raise InputError("The exudate detector needs colour. Set transforms.colour=rgb.")
        return ExudateDetector(self)


@dataclass(frozen=True)
class Findings:
    """All that comes before the SVM."""

    picture: Enhanced
    disc: np.ndarray
    vessels: np.ndarray
    candidates: np.ndarray
    features: dict[str, np.ndarray]  # of the candidates, in row-major order

    @property
    def table(self) -> np.ndarray:
        return np.stack(list(self.features.values()), axis=1)


class ExudateDetector(nn.Module):
    """(batch, 3, size, size) in 0..1, and 0 outside the field, to logits (batch, 1, size, size). Above 0 is exudate."""

    def __init__(self, architecture: ExudateSvm) -> None:
        super().__init__()
        self.settings = architecture
        self.disc = DiscNet()
        self.svm = PixelSvm()

    def forward(self, images: Tensor) -> Tensor:
        views = (images.detach().float() * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()
        logits = [self._clean_up(self._classify(self.examine(pixels))) for pixels in views.cpu().numpy()]
        return torch.from_numpy(np.stack(logits))[:, None].to(images.device)

    def examine(self, pixels: np.ndarray, disc: np.ndarray | None = None) -> Findings:
        """`disc` saves finding the outline again in an altered copy of a picture."""
        chosen = self.settings
        picture = enhance(pixels, chosen.clahe_clip)
        disc = self.disc.outline(pixels) if disc is None else disc
        vesselness, vessels = find_vessels(picture.green, chosen.vessel_threshold, chosen.vessel_least_area)
        disc_distance = distance_to(disc)
        valid = picture.field & ~vessels & (disc_distance > chosen.disc_margin)
        levels = picture.cleaned if chosen.cluster_on == "clahe" else picture.brightness()
        window = max(round(chosen.window * zoom(pixels)), 4)
        candidates = valid & (levels > mixed_threshold(levels, valid, window, chosen.clusters, chosen.alpha))
        return Findings(picture, disc, vessels, candidates, describe(picture, vesselness, disc_distance, candidates))

    def stages(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Each stage of a uint8 RGB view as a uint8 picture, by title."""
        found = self.examine(pixels)
        picture, logits = found.picture, self._classify(found)
        inside = pixels[..., 0] > 0
        anatomy = _painted(_painted(pixels, found.vessels & picture.field, (0, 90, 255)), found.disc, (0, 220, 220))
        return {
            "Photograph": pixels,
            "Luminance adjusted in YIQ": picture.adjusted * inside[..., None],
            "CLAHE": picture.equalised * inside,
            "Field mask and clean-up": picture.cleaned * picture.field,
            "Disc and vessels": anatomy,
            "Fuzzy c-means candidates": found.candidates * np.uint8(255),
            "SVM score": cv2.convertScaleAbs(1 / (1 + np.exp(-logits)), alpha=255),
            "Exudates": _painted(pixels, self._clean_up(logits) > 0, (0, 255, 0)),
        }

    def _classify(self, found: Findings) -> np.ndarray:
        if not self.svm.fitted:
            raise RuntimeError("The exudate detector is not fitted: call fit_detector or load_state_dict first.")
        device = self.svm.support.device
        with torch.autocast(device.type, enabled=False):  # the sum cancels too much for 16 bits
            values = self.svm(torch.from_numpy(found.table).to(device)).cpu().numpy()
        logits = np.full(found.candidates.shape, LOWEST, np.float32)
        # Doubled, a margin is roughly a logit. The tanh bounds it and keeps the order.
        logits[found.candidates] = -LOWEST * np.tanh(2 * values / -LOWEST)
        return logits

    def _clean_up(self, logits: np.ndarray) -> np.ndarray:
        positive = logits > 0
        kept = keep_regions(positive, self.settings.least_area * zoom(logits) ** 2, self.settings.most_elongation)
        return np.where(positive & ~kept, np.float32(LOWEST), logits)


def _painted(pixels: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    return np.where(mask[..., None], np.array(colour, np.uint8), pixels)
