"""The one way from a file to a model's input: the dataset's geometry, the transforms, then the IMF band."""

from functools import cache
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat

from retinalab.errors import InputError
from retinalab.imaging.bands import STEPS_PER_LEVEL, ImfFilter, Side
from retinalab.imaging.bscan import bscan_view
from retinalab.imaging.capture import OUTLINE_SIDE, Opener, Photograph, View
from retinalab.imaging.contrast import clahe, even_light, grey, stretch
from retinalab.imaging.source import MAIN, ROLES, Role, Source
from retinalab.imaging.widefield import Widefield
from retinalab.imaging.window import Window, resize
from retinalab.settings import settings

Modality = Literal["fundus", "oct", "other"]


@settings
class Geometry:
    """What a dataset's files show. By default, whole fundus photographs."""

    disc_crops: bool = False
    widefield: Widefield | None = None
    modality: Modality = "fundus"  # the others skip the steps that need a fundus

    @property
    def roles(self) -> tuple[Role, ...]:
        """The files that a sample can have."""
        return ROLES if self.widefield else (MAIN,)

    @property
    def used_roles(self) -> tuple[Role, ...]:
        """The files that a model sees."""
        return self.widefield.roles if self.widefield else (MAIN,)


@settings
class Transforms:
    """The deterministic steps of preprocessing, whose result is cached."""

    size: Side = 224
    input_size: Side | None = None  # where the model takes another size than is cached and augmented
    crop: Literal["field", "disc", "none"] = "field"
    disc_share: Annotated[float, Field(gt=0, le=1)] = 0.35  # a disc crop's side, over the field's width
    detect_crops: bool = False  # with crop=disc, an image that shows no aperture is a ready crop, and stays whole
    mark_disc: bool = False  # add a channel that marks the disc, for a model that cuts its own disc crop
    colour: Literal["rgb", "grey", "green"] = "rgb"
    even_light: bool = False
    stretch: bool = False
    clahe: PositiveFloat | None = None  # the clip limit


@settings
class Recipe:
    """All the preprocessing of a model, which is saved with it."""

    geometry: Geometry = Geometry()
    transforms: Transforms = Transforms()
    imf: ImfFilter = ImfFilter()

    def __post_init__(self) -> None:
        if self.geometry.modality != "fundus" and self.transforms.crop == "disc":
            raise InputError(
                f"This model crops at the optic disc, which data.modality={self.geometry.modality} does not show. "
                "Add transforms.crop=none."
            )

    @property
    def channels(self) -> int:
        return (3 if self.transforms.colour == "rgb" else 1) + self.transforms.mark_disc

    @property
    def input_size(self) -> int:
        return self.transforms.input_size or self.transforms.size

    @property
    def working_size(self) -> int:
        """The size of the picture that is decomposed. At the model's own size, small lesions fall in modes 1-2."""
        size = self.transforms.size
        return max(self.imf.working_size or (2 * size if self.imf.band else size), size)

    def prepare(self, source: Source) -> np.ndarray:
        """Return a sample's cached form, (size, size, channels). `grey_levels` turns it into a model's input."""
        return self.finish(self.view(source).pixels)

    def view(self, source: Source, opened: Opener = Photograph) -> View:
        """Apply the steps before the band, at the working size. Only pixels outside the field of view are 0."""
        opened = cache(opened)
        view = self._frame(source, opened)
        transforms, pixels = self.transforms, view.pixels
        if transforms.even_light:
            pixels = even_light(pixels, view.inside)
        if transforms.colour != "rgb":
            pixels = grey(pixels) if transforms.colour == "grey" else pixels[..., 1:2]
        if transforms.stretch:
            pixels = stretch(pixels, view.inside)
        # Masked first, so that a white surround or printed text does not steer the equalisation.
        pixels = _masked(pixels, view.inside)
        if transforms.clahe:
            pixels = _masked(clahe(pixels, transforms.clahe), view.inside)
        if transforms.mark_disc:
            pixels = np.dstack([pixels, self._disc_mark(source, opened, view.window)])
        return View(pixels, view.inside, view.window)

    def finish(self, pixels: np.ndarray) -> np.ndarray:
        """Turn a view's pixels into the array that is cached: uint8, or int16 for a band."""
        if self.imf.band is None:
            return resize(pixels, self.transforms.size)
        return self.imf.keep_band(pixels, pixels[..., 0] > 0, self.transforms.size)

    def _frame(self, source: Source, opened: Opener) -> View:
        size = self.working_size
        if self.geometry.widefield:
            return self.geometry.widefield.view(source, size, opened)
        if source.image is None:
            raise InputError(f"{source.files[0]} is an autofluorescence image; this model takes colour photographs.")
        photograph = opened(source.image)
        if self.geometry.modality == "oct":
            return bscan_view(photograph, size, self.transforms.crop != "none")
        if self.geometry.disc_crops or self.geometry.modality != "fundus":
            # A crop that was declared keeps its proportions if one that is detected would, so that both look alike.
            frame = np.ones(photograph.overview(OUTLINE_SIDE).shape[:2], bool)
            window = Window.around(photograph, frame) if self.transforms.detect_crops else Window()
            return View(window.read(photograph, size), window.cut_mask(frame, size), window)
        window = Window() if self.transforms.crop == "none" else Window.around(photograph, photograph.inside)
        if self.transforms.crop == "disc" and not (self.transforms.detect_crops and photograph.is_crop):
            side = self.transforms.disc_share * window.width * photograph.width
            window = Window.square(photograph, photograph.disc(source.disc), side)
        return photograph.view(window, size)

    def _disc_mark(self, source: Source, opened: Opener, window: Window) -> np.ndarray:
        """Return a channel that is 255 in the middle half of the disc crop, and 0 elsewhere."""
        size, x, y, share = self.working_size, 0.5, 0.5, 1.0
        if not self.geometry.disc_crops:
            photograph, share = opened(source.files[0]), self.transforms.disc_share
            x, y = photograph.disc(source.disc)
            x, y = (
                (x / photograph.width - window.left) / window.width,
                (y / photograph.height - window.top) / window.height,
            )
        side = max(round(share * size / 2), 1)
        left, top = round(x * size - side / 2), round(y * size - side / 2)
        mark = np.zeros((size, size), np.uint8)
        mark[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)] = 255
        return mark


def grey_levels(prepared: np.ndarray) -> np.ndarray:
    """Return a prepared array as models take it: uint8 as it is, a band as signed float32 grey levels."""
    return prepared * np.float32(1 / STEPS_PER_LEVEL) if prepared.dtype == np.int16 else prepared


def _masked(pixels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return cv2.copyTo(cv2.max(pixels, (1, 1, 1, 1)), inside.view(np.uint8)).reshape(pixels.shape)
