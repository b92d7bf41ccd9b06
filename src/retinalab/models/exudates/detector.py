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
from retinalab.imaging.exudates.features import pixel_features
from retinalab.imaging.exudates.filters import distance_to, size_ratio
from retinalab.imaging.exudates.regions import keep_regions
from retinalab.imaging.exudates.vessels import find_vessels
from retinalab.models.exudates.disc import DiscNet
from retinalab.models.exudates.svm import PixelSvm
from retinalab.models.network import Architecture
from retinalab.settings import Share, settings

MIN_LOGIT = -12.0  # the logit of a pixel that is not a candidate, or was removed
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

    why_no_export = "the exudate SVM runs in NumPy and OpenCV, which ONNX cannot express"

    def embed(self, body: nn.Module, images: Tensor) -> Tensor:
        raise InputError("The exudate SVM describes single pixels, so it has no features of a whole image.")

    def build(self, outputs: int, channels: int, size: int) -> ExudateDetector:
        if channels != 3:
            raise InputError("The exudate detector needs colour. Set transforms.colour=rgb.")
        return ExudateDetector(self)


@dataclass(frozen=True)
class StageResults:
    """The results of the stages before the SVM, for one image."""

    picture: Enhanced
    disc: np.ndarray
    vessels: np.ndarray
    candidates: np.ndarray
    features: dict[str, np.ndarray]  # of the candidates, in row-major order

    @property
    def table(self) -> np.ndarray:
        return np.stack(list(self.features.values()), axis=1)


class ExudateDetector(nn.Module):
    """Maps images (batch, 3, size, size) to logits (batch, 1, size, size), which are positive on exudates.

    The images run from 0 to 1, and are 0 outside the field of view.
    """

    def __init__(self, architecture: ExudateSvm) -> None:
        super().__init__()
        self.settings = architecture
        self.disc = DiscNet()
        self.svm = PixelSvm()

    def forward(self, images: Tensor) -> Tensor:
        views = (images.detach().float() * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()
        logits = [self._clean_up(self._classify(self.examine(pixels))) for pixels in views.cpu().numpy()]
        return torch.from_numpy(np.stack(logits))[:, None].to(images.device)

    def examine(self, pixels: np.ndarray, disc: np.ndarray | None = None) -> StageResults:
        """Find a uint8 RGB image's candidate pixels and their features. A given `disc` mask is reused."""
        config = self.settings
        picture = enhance(pixels, config.clahe_clip)
        disc = self.disc.outline(pixels) if disc is None else disc
        vesselness, vessels = find_vessels(picture.green, config.vessel_threshold, config.vessel_least_area)
        disc_distance = distance_to(disc)
        valid = picture.field & ~vessels & (disc_distance > config.disc_margin)
        levels = picture.cleaned if config.cluster_on == "clahe" else picture.brightness()
        window = max(round(config.window * size_ratio(pixels)), 4)
        candidates = valid & (levels > mixed_threshold(levels, valid, window, config.clusters, config.alpha))
        return StageResults(
            picture, disc, vessels, candidates, pixel_features(picture, vesselness, disc_distance, candidates)
        )

    def stages(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Return a uint8 illustration of each stage for a uint8 RGB image, keyed by title."""
        found = self.examine(pixels)
        picture, logits = found.picture, self._classify(found)
        inside = pixels[..., 0] > 0
        anatomy = _paint(_paint(pixels, found.vessels & picture.field, (0, 90, 255)), found.disc, (0, 220, 220))
        return {
            "Photograph": pixels,
            "Luminance adjusted in YIQ": picture.adjusted * inside[..., None],
            "CLAHE": picture.equalised * inside,
            "Field mask and clean-up": picture.cleaned * picture.field,
            "Disc and vessels": anatomy,
            "Fuzzy c-means candidates": found.candidates * np.uint8(255),
            "SVM score": cv2.convertScaleAbs(1 / (1 + np.exp(-logits)), alpha=255),
            "Exudates": _paint(pixels, self._clean_up(logits) > 0, (0, 255, 0)),
        }

    def _classify(self, found: StageResults) -> np.ndarray:
        if not self.svm.fitted:
            raise RuntimeError("The exudate detector is not fitted: call fit_detector or load_state_dict first.")
        device = self.svm.support.device
        with torch.autocast(device.type, enabled=False):  # the sum cancels too much for 16 bits
            values = self.svm(torch.from_numpy(found.table).to(device)).cpu().numpy()
        logits = np.full(found.candidates.shape, MIN_LOGIT, np.float32)
        # Doubled, a margin is roughly a logit. The tanh bounds it and keeps the order.
        logits[found.candidates] = -MIN_LOGIT * np.tanh(2 * values / -MIN_LOGIT)
        return logits

    def _clean_up(self, logits: np.ndarray) -> np.ndarray:
        positive = logits > 0
        kept = keep_regions(positive, self.settings.least_area * size_ratio(logits) ** 2, self.settings.most_elongation)
        return np.where(positive & ~kept, np.float32(MIN_LOGIT), logits)


def _paint(pixels: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    return np.where(mask[..., None], np.array(colour, np.uint8), pixels)
