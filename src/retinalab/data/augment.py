"""The random steps of training. The only module that knows albumentations."""

import random
from functools import lru_cache
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt

from retinalab.errors import InputError
from retinalab.imaging.camera import other_camera
from retinalab.imaging.cupping import resize_cup
from retinalab.process import offline_imports
from retinalab.settings import Dropout, Share, settings

_TRIALS = 16  # a transform with a probability may not act in each


@settings
class Augment:
    """The random changes to a training image. `extra` holds albumentations transforms, which come after the others."""

    probability: Share = 1.0  # that an image is changed at all
    rotation: Annotated[float, Field(ge=0, le=180)] = 0  # degrees, either way
    scale: Dropout = 0  # this and the other fractions go either way too
    shift: Share = 0
    flip_horizontal: Share = 0  # probabilities
    flip_vertical: Share = 0
    brightness: Share = 0
    contrast: Share = 0
    gamma: Dropout = 0
    jitter: Dropout = 0  # contrast about the mean, saturation and a little hue, as between cameras
    camera: Share = 0  # the probability of another camera's colours, focus and noise
    cupping: Share = 0  # the probability that the cup changes its size, with masks of the disc and the cup
    shift_crop: NonNegativeInt = 0  # pixels: the image shifts this far, and loses as much on each side
    extra: Annotated[
        tuple[Any, ...], BeforeValidator(lambda v: tuple(v.values()) if isinstance(v, dict) else v or ())
    ] = ()

    def check(self, size: int, channels: int, signed: bool) -> None:
        """Refuse settings that cannot work on images of this form."""
        if 4 * self.shift_crop > size:
            raise InputError(f"augment.shift_crop={self.shift_crop} would lose most of a {size} px image. Lower it.")
        image = np.ones((size, size, channels), np.float32 if signed else np.uint8)
        shapes = set()
        for seed in range(_TRIALS if self.extra else 0):
            try:
                changed = self(image, seed)
            except (ValueError, TypeError, cv2.error) as error:
                raise InputError(f"augment.extra cannot work on images of shape {image.shape}: {error}") from error
            if changed.dtype != image.dtype or changed.shape[2:] != image.shape[2:]:
                raise InputError(
                    "augment.extra must keep an image's type and channels. The model normalises it itself."
                )
            shapes.add(changed.shape)
        if len(shapes) > 1 or any(shape[0] != shape[1] for shape in shapes):
            raise InputError("augment.extra must give square images of one size. Give a crop or a resize p=1.")

    def __call__(self, image: np.ndarray, seed: int) -> np.ndarray:
        """Return a changed copy of a uint8 image or a signed float32 band, (size, size, channels), for this seed."""
        signed = image.dtype != np.uint8
        pipeline = _pipeline(self, len(image), signed)
        if not pipeline.transforms:
            return image
        return _seeded(pipeline, seed)(image=image)["image"]

    def with_masks(self, image: np.ndarray, masks: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return changed copies of an image and of its masks, (size, size, structures) from 0 to 255."""
        if (choices := np.random.default_rng([seed, 1])).random() < self.cupping:
            image, masks = resize_cup(image, masks, choices)
        changed = _seeded(_pipeline(self, len(image), False), seed)(image=np.ascontiguousarray(image), mask=masks)
        return changed["image"], changed["mask"]


def _seeded(pipeline: Any, seed: int) -> Any:
    """Let all steps draw from one stream. With `set_random_seed`, each would draw the same numbers as the others."""
    pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))
    return pipeline


@lru_cache(8)
def _pipeline(augment: Augment, size: int, signed: bool) -> Any:
    with offline_imports():
        import albumentations as A

    class Gain(A.ImageOnlyTransform):
        """Contrast for a band. It has no brightness, and the library's steps would clip its negative half."""

        def apply(self, image: np.ndarray, **params: Any) -> np.ndarray:
            return image * np.float32(1 + self.py_random.uniform(-augment.contrast, augment.contrast))

    class Camera(A.ImageOnlyTransform):
        def apply(self, image: np.ndarray, **params: Any) -> np.ndarray:
            return other_camera(image, self.random_generator)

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
                mask_interpolation=cv2.INTER_LINEAR,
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
    if not signed and augment.camera:
        steps.append(Camera(p=augment.camera))
    pipeline = [A.Sequential(steps, p=augment.probability)] if steps else []
    for step in augment.extra:
        if not isinstance(step, A.BasicTransform | A.BaseCompose):
            raise InputError(f"augment.extra takes albumentations transforms, and got {type(step).__name__}.")
        if signed and not isinstance(step, A.DualTransform):  # the library would clip a band's negative half
            step = A.Sequential([A.Lambda(image=_to_unit), step, A.Lambda(image=_from_unit)], p=1)
        pipeline.append(step)
    if augment.shift_crop:
        side = size - 2 * augment.shift_crop
        pipeline.append(A.RandomCrop(side, side))
    return A.Compose(pipeline)


def _to_unit(image: np.ndarray, **_: Any) -> np.ndarray:
    return image / np.float32(255) + np.float32(0.5)


def _from_unit(image: np.ndarray, **_: Any) -> np.ndarray:
    return (image - np.float32(0.5)) * np.float32(255)
