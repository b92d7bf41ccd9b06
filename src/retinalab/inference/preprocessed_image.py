"""What a model sees of one eye, and the way back from there to the photograph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from retinalab.errors import InputError
from retinalab.imaging.appearance import appearance
from retinalab.imaging.capture import Photograph, View
from retinalab.imaging.image_profile import ImageProfile
from retinalab.imaging.recipe import Recipe, grey_levels
from retinalab.imaging.retina_check import is_grey, why_no_retina
from retinalab.imaging.source import MAIN, PARTNER, Role, Source
from retinalab.imaging.window import Window


class NotARetina(InputError):
    """The file can be read, but a diagnosis of it would mean nothing."""

    status = "not_a_retina"


class UnlikeTraining(NotARetina):
    """The picture, or a covariate, is of another kind than the model learned from."""

    status = "unlike_training"


@dataclass(frozen=True)
class PreprocessedImage:
    """One eye as a model takes it, with the photograph that it was cut from."""

    photograph: Photograph  # of a pair, the one that `view.window` lies in
    view: View
    levels: np.ndarray  # the model's input, (size, size, channels)

    @classmethod
    def of(
        cls, source: Source, recipe: Recipe, profiles: Mapping[str, ImageProfile] | None = None
    ) -> PreprocessedImage:
        """Prepare one eye.

        Args:
            source: Its files.
            recipe: The model's preprocessing.
            profiles: What the model's files were like, by role. If this is empty, only the fixed rules
                check the files, and if it is None, nothing does.
        """
        opened = cache(Photograph)
        photographs = {role: opened(path) for role, path in _files_used(source, recipe).items()}
        for role, photograph in photographs.items() if profiles is not None else ():
            _check(photograph, (profiles or {}).get(role.name), bool(recipe.geometry.widefield) and role == MAIN)
        view = recipe.view(source, opened)
        return cls(next(iter(photographs.values())), view, grey_levels(recipe.finish(view.pixels)))

    @property
    def close_up(self) -> Window | None:
        """The part of the photograph that the model looked at, if that is only a small one."""
        window = self.view.window
        return window if max(window.width, window.height) < 0.8 else None

    def batch(self, device: torch.device | str = "cpu") -> Tensor:
        """Return the model's input, (1, channels, size, size) float32."""
        return torch.tensor(self.levels, dtype=torch.float32, device=device).permute(2, 0, 1)[None]

    def placed(self, values: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Move a map of the model's input to where it belongs in the photograph, or in a copy that has `shape`."""
        return placed(values, self.view.window, shape or (self.photograph.height, self.photograph.width))

    def picture(self, longest: int) -> np.ndarray:
        """Return the whole photograph, reduced if a side is longer than this."""
        width, height = self.photograph.width, self.photograph.height
        scale = min(longest / max(width, height), 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        return cv2.resize(self.photograph.pixels(0.9 * scale), size, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class PreprocessedSample:
    """All that a model takes of one sample.

    Attributes:
        images: One image, or any number of a patient's. A model of covariates alone takes none.
        covariates: The encoded covariates, (k,) float32, if the model takes any.
        imputed: The headings of the covariates that are unknown, and which the model therefore imputes.
    """

    images: tuple[PreprocessedImage, ...]
    covariates: np.ndarray | None = None
    imputed: tuple[str, ...] = ()


def collate(
    samples: Sequence[PreprocessedSample], device: torch.device | str = "cpu"
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Return the arguments of `Ensemble` for these samples: the images, the sample of each, and the covariates."""
    levels = [image.levels for sample in samples for image in sample.images]
    owners = [place for place, sample in enumerate(samples) for _ in sample.images]
    known = [sample.covariates for sample in samples if sample.covariates is not None]
    return (
        torch.from_numpy(np.stack(levels)).permute(0, 3, 1, 2).to(device, torch.float32) if levels else None,
        torch.tensor(owners, device=device) if len(levels) > len(samples) else None,
        torch.from_numpy(np.stack(known)).to(device) if known else None,
    )


def placed(values: np.ndarray, window: Window, shape: tuple[int, ...]) -> np.ndarray:
    """Return the reverse of `window.cut`, as float32. What the window does not cover is 0."""
    left, top, width, height = window.box(shape)
    upright = np.ascontiguousarray(values[:, ::-1] if window.mirrored else values, np.float32)
    shrinks = min(width, height) < len(values)
    part = cv2.resize(upright, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
    # Seen from the part, the photograph is itself a window.
    return Window(-left / width, -top / height, shape[1] / width, shape[0] / height).crop(part)


def _files_used(source: Source, recipe: Recipe) -> dict[Role, Path]:
    if not source.files:
        raise InputError("No image is named.")
    # With none of use, the recipe says what is missing.
    return {role: path for role, path in source.by_role.items() if role in recipe.geometry.used_roles} or source.by_role


def _check(photograph: Photograph, profile: ImageProfile | None, is_pseudocolour: bool) -> None:
    if (reason := why_no_retina(photograph)) and not (profile and profile.waives(reason)):
        raise NotARetina(f"{photograph.path} does not look like a retina: {reason}.")
    if is_pseudocolour and is_grey(photograph):
        raise InputError(
            f"{photograph.path} is grey, but stands in the place of the colour image. "
            f"If it is {PARTNER.modality}, give it as {PARTNER.name}."
        )
    if profile and (reason := profile.why_unlike(appearance(photograph))):
        raise UnlikeTraining(f"{photograph.path} is unlike the images that the model learned from: {reason}.")
