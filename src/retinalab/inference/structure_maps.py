"""A segmenter's output for one image. Scores, masks and the cup-to-disc ratio all come from here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from retinalab.errors import InputError
from retinalab.imaging.disc_and_cup import cup_within, height_cut_off, one_region, solidity, vertical_ratio
from retinalab.imaging.recipe import Recipe
from retinalab.imaging.window import Window
from retinalab.inference.backend import REFERENCE, Backend
from retinalab.inference.scoring import outputs
from retinalab.targets.masks import Masks
from retinalab.targets.pixel_metrics import EDGES
from retinalab.targets.structures import CUP, DISC, layers_for

if TYPE_CHECKING:
    from retinalab.data.cache import PreparedImages

# Anything that covers less of the field of view is a speck. A disc covers over 5% of a crop round it, and about 2%
# of a 45 degree photograph.
_LEAST_DISC_IN_CROP, _LEAST_DISC = 0.01, 0.0005
_LEAST_SOLIDITY = 0.8  # a disc is convex, and what a model marks where there is none is often ragged
_MOST_CUT_OFF = 0.15  # of the disc's height, which changes a ratio by more than observers differ


class Ratio(NamedTuple):
    """A vertical cup-to-disc ratio, or None with the reason."""

    vcdr: float | None
    vcdr_reason: str = ""


@dataclass(frozen=True)
class StructureMaps:
    """What a segmenter sees in its input.

    Attributes:
        target: The structures.
        logits: (structures, size, size), above 0 on a structure. The disc and the cup are one filled region each.
        inside: The field of view, (size, size) bool. Nothing outside it counts as marked.
    """

    target: Masks
    logits: np.ndarray
    inside: np.ndarray

    @classmethod
    def of(cls, target: Masks, logits: np.ndarray, image: np.ndarray) -> Self:
        """Clean a model's logits for its input `image`, (size, size, channels)."""
        inside = image[..., 0] > 0
        # Probabilities cannot give back larger logits, and both must give the same outlines.
        maps = dict(zip(target.structures, logits.clip(EDGES[0], EDGES[-1]).astype(np.float32), strict=True))
        for name in {DISC, CUP} & set(target.anatomy):
            maps[name] = np.where(inside, maps[name], -np.abs(maps[name]))
        if DISC in target.anatomy:
            maps[DISC] = one_region(maps[DISC])
        if CUP in target.anatomy:
            maps[CUP] = cup_within(maps[CUP], maps[DISC]) if target.has_ratio else one_region(maps[CUP])
        return cls(target, np.stack(list(maps.values())), inside)

    def __getitem__(self, structure: str) -> np.ndarray:
        """Return the logits of a structure, which may be the union of several of the model's."""
        return self.logits[layers_for(structure, self.target.structures)].max(axis=0)

    def marks(self, structure: str) -> np.ndarray:
        """Return a structure's pixels in the model's input, (size, size) bool."""
        return (self[structure] > 0) & self.inside

    def share(self, structure: str) -> float:
        """Return the fraction of the field of view, as far as the input shows it, that a structure covers."""
        return float(self.marks(structure).sum() / max(self.inside.sum(), 1))

    def resized(self, structure: str, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a structure's logits and the field of view at another size. Outlines stay smooth."""
        inside = _resized(self.inside.view(np.uint8) * np.uint8(255), width, height) > 127
        return _resized(self[structure], width, height), inside

    def mask(self, structure: str, window: Window, shape: tuple[int, ...]) -> np.ndarray:
        """Return a structure's pixels in a copy of the photograph that has this shape, as bool."""
        left, top, width, height = window.box(shape)
        if structure in self.target.anatomy:
            logits, inside = self.resized(structure, width, height)
            part = (logits > 0) & inside
        else:  # lesions are scored on the model's own pixels
            part = _resized(self.marks(structure).astype(np.float32), width, height) > 0.5
        whole = Window(-left / width, -top / height, shape[1] / width, shape[0] / height)  # as seen from the part
        return whole.crop(part[:, ::-1] if window.mirrored else part)

    def ratio(self, recipe: Recipe) -> Ratio:
        """Return the vertical cup-to-disc ratio, for an input that was prepared by this recipe."""
        is_crop = recipe.transforms.crop == "disc" or recipe.geometry.disc_crops
        if not (share := self.share(DISC)):
            return Ratio(None, "no disc was found")
        if share < (_LEAST_DISC_IN_CROP if is_crop else _LEAST_DISC):
            return Ratio(None, "no disc was found, only a mark that is too small to be one")
        if solidity(self.marks(DISC)) < _LEAST_SOLIDITY:
            return Ratio(None, "no disc was found, only a mark that is too ragged to be one")
        if height_cut_off(self.marks(DISC), self.inside) > _MOST_CUT_OFF:
            return Ratio(None, "the disc is cut off by the edge of the picture or of the model's crop")
        return Ratio(vertical_ratio(self[CUP], self[DISC]))


def segment(
    model: nn.Module, target: Masks, images: PreparedImages, rows: Iterable[int], backend: Backend = REFERENCE
) -> Iterator[StructureMaps]:
    """Run a model that gives logits on one prepared image at a time, as they are large."""
    for row in tqdm(rows, "Segmenting", leave=False, unit="image", disable=None):
        image = images[row]
        logits = outputs(model, [torch.tensor(image).permute(2, 0, 1)[None]], backend)[0]
        if not np.isfinite(logits).all():
            raise InputError("Training diverged: the outputs are not finite. Lower model.lr.")
        yield StructureMaps.of(target, logits, image)


def _resized(values: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinks = min(width, height) < len(values)
    return cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
