"""Reading and drawing a segmenter's output."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from retinalab.errors import InputError
from retinalab.imaging.overlay import colours_of, drawn, with_key
from retinalab.inference.ensemble import Ensemble
from retinalab.inference.pictures import LONGEST, outlined
from retinalab.inference.prediction import DecisionRule, Prediction, Thresholds
from retinalab.inference.preprocessed_image import PreprocessedSample
from retinalab.inference.structure_maps import Ratio, StructureMaps
from retinalab.targets.masks import Masks
from retinalab.targets.structures import CUP, DISC

_LONGEST_OUTLINES = 800  # outlines need no more pixels, and a larger overlay needs the file decoded again


@dataclass(frozen=True)
class Segmentation(Prediction):
    """What a segmenter found in one image. Only a model of one lesion has a `label`.

    Attributes:
        maps: Its output, over the model's input.
        vcdr: The vertical cup-to-disc ratio, if the model marks both and found a disc.
        vcdr_reason: Why such a model gave no ratio.
    """

    maps: StructureMaps
    vcdr: float | None = None
    vcdr_reason: str = ""

    @property
    def masks(self) -> dict[str, np.ndarray]:
        """Each structure's pixels at the photograph's own size, as bool."""
        return self.masks_at((self.sight.photograph.height, self.sight.photograph.width))

    @property
    def shares(self) -> dict[str, float]:
        """The fraction that each structure covers of the field of view, as far as the model's input shows it."""
        return {name: self.maps.share(name) for name in self.maps.target.structures}

    @property
    def colours(self) -> dict[str, tuple[int, int, int]]:
        """The colour of each structure in the `overlay`."""
        return colours_of(self.maps.target.structures)

    @property
    def mask(self) -> np.ndarray:
        """All that is marked, at the photograph's own size, as bool."""
        return np.logical_or.reduce(list(self.masks.values()))

    @property
    def lesions(self) -> np.ndarray:
        """All that is marked over the model's input, (size, size) bool."""
        return (self.maps.logits > 0).any(axis=0) & self.maps.inside

    @property
    def lesion_share(self) -> float:
        """The fraction of the field of view that `lesions` cover."""
        return float(self.lesions.sum() / max(self.maps.inside.sum(), 1))

    def masks_at(self, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        """Return each structure's pixels in a copy of the photograph that has this shape."""
        return {name: self.maps.mask(name, self.sight.view.window, shape) for name in self.maps.target.structures}


class MarkedArea(DecisionRule[Segmentation]):
    """A segmenter's rule. An image is positive for a single lesion when enough of its field of view is marked."""

    why_no_saliency = "a segmenter's mask, which `retinalab predict` draws, already shows what it sees"

    @property
    def target(self) -> Masks:
        return cast(Masks, self.ensemble.target)

    @property
    def pictures(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*(["mask"] if self.target.is_one_lesion else self.target.structures), "overlay")

    @property
    def has_prediction(self) -> bool:  # type: ignore[override]
        return self.target.is_one_lesion

    @property
    def columns(self) -> list[str]:
        return [*self._share_columns, *Ratio._fields * self.target.has_ratio]

    def decide(self, output: np.ndarray, sample: PreprocessedSample, threshold: Thresholds | None) -> Segmentation:
        target, label = self.target, ""
        maps = StructureMaps.of(target, torch.from_numpy(output).logit().numpy(), sample.images[0].levels)
        if target.is_one_lesion:
            label = self.ensemble.classes[maps.share(*target.structures) > least_area(self.ensemble)]
        ratio = maps.ratio(self.ensemble.recipe) if target.has_ratio else Ratio(None)
        return Segmentation(label, sample, {}, maps, *ratio)

    def cells(self, found: Segmentation) -> dict[str, Any]:
        cells = {column: found.maps.share(name) for column, name in self._share_columns.items()}
        ratio = {"vcdr": np.nan if found.vcdr is None else found.vcdr, "vcdr_reason": found.vcdr_reason}
        return cells | (ratio if self.target.has_ratio else {})

    def draw(self, found: Segmentation) -> dict[str, np.ndarray]:
        masks = (mask.view(np.uint8) * np.uint8(255) for mask in found.masks.values())
        longest = _LONGEST_OUTLINES if set(self.target.anatomy) & {DISC, CUP} else LONGEST
        picture = overlay(found, longest, key=not self.target.is_one_lesion)
        return dict(zip(self.pictures, (*masks, picture), strict=True))

    def check(self, threshold: Thresholds | None = None, masks: Path | None = None) -> None:
        if threshold is not None:
            raise InputError("A segmenter's threshold was chosen in training, and cannot be set here.")

    def describe(self) -> tuple[str, dict[str, Any]]:
        target = self.target
        if target.is_one_lesion:
            return "above 0.5 is lesion, within the field of view", {"least_area": least_area(self.ensemble)}
        meaning = "a channel for each of structures; above 0.5 is that structure, within the field of view"
        if {DISC, CUP} & set(target.anatomy):
            meaning += "; of a disc or a cup keep the largest connected region, filled"
        if target.has_ratio:
            meaning += ", and the cup inside the disc; vcdr is the ratio of their longest vertical chords"
        return meaning, {"classes": [], "structures": list(target.structures)}

    @property
    def _share_columns(self) -> dict[str, str]:
        """The structures by their headings. A disc's share of a crop that was fitted round it says nothing."""
        if self.target.is_one_lesion:
            return {"lesion_share": self.target.structures[0]}
        return {f"{name}_share": name for name in self.target.structures if name not in (DISC, CUP)}


def least_area(segmenter: Ensemble) -> float:
    """Return the fraction of the field of view that a segmenter must mark for an image to count as positive."""
    return float(torch.stack([model.steps[-1].least_area for model in segmenter.models]).mean())


def overlay(found: Segmentation, longest: int = LONGEST, key: bool = True) -> np.ndarray:
    """Draw a segmenter's structures over the photograph, with a `key` to their colours. Return uint8 RGB."""
    picture = found.sight.picture(longest)
    as_outlines = {DISC, CUP} & set(found.maps.target.anatomy)
    picture = outlined(drawn(picture, found.masks_at(picture.shape), as_outlines), found.sight)
    remark = "no vCDR" * bool(found.vcdr_reason) if found.vcdr is None else f"vCDR {found.vcdr:.2f}"
    return with_key(picture, found.colours, remark) if key else picture
