"""Ultra-widefield pairs: crop at the disc, mirror left eyes, and fuse colour with autofluorescence (FAF)."""

from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from retinalab.errors import InputError
from retinalab.imaging.capture import Opener, Photograph, View
from retinalab.imaging.contrast import clahe, grey
from retinalab.imaging.source import MAIN, PARTNER, ROLES, Point, Role, Source
from retinalab.imaging.window import Window, resize
from retinalab.settings import settings

_BORDER_MARGIN = 8
COLUMN_HEADINGS = {
    "image": "rg, pseudocolour, pseudocolor, colour, color, image",
    "faf": "faf, autofluorescence, af",
    "faf_disc_x": "faf disc x",
    "faf_disc_y": "faf disc y",
}


@settings
class Widefield:
    """How an ultra-widefield pair becomes one input image."""

    crop: PositiveInt | None = 1024  # raw pixels round the disc; None keeps the whole retina
    stride: PositiveInt = 4
    modalities: Literal["both", "colour", "faf"] = "both"
    faf_clahe: PositiveFloat | None = 2.0

    @property
    def roles(self) -> tuple[Role, ...]:
        """The files that the model sees."""
        return {"both": ROLES, "colour": (MAIN,), "faf": (PARTNER,)}[self.modalities]

    def view(self, source: Source, size: int, opened: Opener = Photograph) -> View:
        """Return the channels red, green and FAF. Luminance stands in for a missing FAF; FAF alone fills all three."""
        colour = opened(source.image) if source.image and self.modalities != "faf" else None
        faf = opened(source.faf) if source.faf and self.modalities != "colour" else None
        main = colour or faf
        if main is None:
            raise InputError(f"{source.files[0]} has no {self.modalities} image beside it, which this model needs.")
        if colour:
            disc = colour.disc(source.disc, widefield=True)
        else:
            disc = main.disc(source.faf_disc or source.disc, widefield=True, grey=True)
        mirrored = (source.eye or _eye_from_disc(main, disc)) == "left"
        view = self._crop(main, disc, mirrored, size)
        if faf is None:
            third = grey(view.pixels)
        elif colour is None:
            third = self._faf_channel(view)
        else:
            registered = (faf.width, faf.height) == (colour.width, colour.height)
            faf_disc = faf.disc(source.faf_disc or (disc if registered else None), widefield=True, grey=True)
            third = self._faf_channel(self._crop(faf, faf_disc, mirrored, size))
        channels = [view.pixels[..., :2], third] if colour else [third] * 3
        return View(np.dstack(channels), view.inside, view.window)

    def _crop(self, photograph: Photograph, disc: Point, mirrored: bool, size: int) -> View:
        if self.crop is None:
            retina = Window.around(photograph, photograph.inside, _BORDER_MARGIN)
            return photograph.view(retina.mirror(mirrored), size)
        window = Window.square(photograph, disc, self.crop).mirror(mirrored)
        # Every n-th pixel, with no interpolation, keeps the edges of lesions sharp.
        pixels = window.crop(photograph.pixels())[:: self.stride, :: self.stride]
        return View(resize(pixels, size), window.cut_mask(photograph.inside, size), window)

    def _faf_channel(self, view: View) -> np.ndarray:
        channel = grey(view.pixels)
        return clahe(channel, self.faf_clahe) if self.faf_clahe else channel


def _eye_from_disc(photograph: Photograph, disc: Point) -> str:
    """Tell the eye from the disc, which is nasal: to the right of the field's middle in a right eye."""
    retina = Window.around(photograph, photograph.inside)
    return "right" if disc[0] / photograph.width >= retina.left + retina.width / 2 else "left"
