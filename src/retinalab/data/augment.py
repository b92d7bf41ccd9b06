"""The random steps of training. The only module that knows albumentations."""

import os
from functools import cache
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt

from retinalab.errors import InputError
from retinalab.settings import Dropout, Share, settings

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it makes a network request


@settings
class Augment:
    probability: Share = 1.0  # that an image is changed at all
    rotation: Annotated[float, Field(ge=0, le=180)] = 0  # degrees, either way
    scale: Dropout = 0  # this and the other shares go either way too
    shift: Share = 0
    flip_horizontal: Share = 0  # probabilities
    flip_vertical: Share = 0
    brightness: Share = 0
    contrast: Share = 0
    gamma: Dropout = 0
    jitter: Dropout = 0  # contrast about the mean, saturation and a little hue, as between cameras
    shift_crop: NonNegativeInt = 0  # pixels: the image shifts this far, and loses as much on each side

    def check(self, size: int) -> None:
        if 4 * self.shift_crop > size:
            raise InputError(f"augment.shift_crop={self.shift_crop} would lose most of a {size} px image. Lower it.")

    def __call__(self, image: np.ndarray, seed: int) -> np.ndarray:
        """A changed copy of a uint8 image or a signed float32 band, (size, size, channels), for this seed."""
        signed = image.dtype != np.uint8
        pipeline = _pipeline(self, len(image), signed)
        if not pipeline.transforms:
            return image
        # A pipeline has a generator of its own, which would repeat itself in every worker and epoch.
        pipeline.set_random_seed(seed)
        return pipeline(image=image)["image"]

    def with_mask(self, image: np.ndarray, mask: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        pipeline = _pipeline(self, len(image), False)
        pipeline.set_random_seed(seed)
        changed = pipeline(image=np.ascontiguousarray(image), mask=mask.astype(np.uint8))
        return changed["image"], changed["mask"] > 0


@cache
def _pipeline(augment: Augment, size: int, signed: bool) -> Any:
    import albumentations as A

    class Gain(A.ImageOnlyTransform):
        """Contrast for a band. It has no brightness, and the library's steps would clip its negative half."""

        def apply(self, image: np.ndarray, **params: Any) -> np.ndarray:
            return image * np.float32(1 + self.py_random.uniform(-augment.contrast, augment.contrast))

    steps = []
    if augment.flip_horizontal:
        steps.append(A.HorizontalFlip(p=augment.flip_horizontal))
    if augment.flip_vertical:
        steps.append(A.VerticalFlip(p=augment.flip_vertical))
    if augment.rotation or augment.scale or augment.shift:
        steps.append(
            A.Affine(
                rotate=(-augment.rotation, augment.rotation),
                scale=(1 - augment.scale, 1 + augment.scale),
                translate_percent=(-augment.shift, augment.shift),
                keep_ratio=True,
                border_mode=cv2.BORDER_CONSTANT,
                p=1,
            )
        )
    if signed and augment.contrast:
        steps.append(Gain(p=1))
    if not signed and (augment.brightness or augment.contrast):
        steps.append(A.RandomBrightnessContrast(augment.brightness, augment.contrast, p=1))
    if not signed and augment.gamma:
        steps.append(A.RandomGamma((100 * (1 - augment.gamma), 100 * (1 + augment.gamma)), p=1))
    if not signed and augment.jitter:
        steps.append(A.ColorJitter(0, augment.jitter, augment.jitter, augment.jitter / 10, p=1))
    pipeline = [A.Sequential(steps, p=augment.probability)] if steps else []
    if augment.shift_crop:
        side = size - 2 * augment.shift_crop
        pipeline.append(A.RandomCrop(side, side))
    return A.Compose(pipeline)
