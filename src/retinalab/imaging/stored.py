"""Pixels as a file stores them, before they are turned into 8-bit RGB or read as a mask."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from retinalab.imaging.bit_depth import to_uint8


@dataclass(frozen=True)
class MaskPixels:
    """The upright values of a mask file, not yet interpreted.

    Attributes:
        values: (height, width) of bool, integers, floats or palette indices, or (height, width, 3) uint8 for colour.
            Min-is-white values are inverted, so that higher is brighter.
        palette: (colours, 3) uint8 if `values` are palette indices.
        alpha: (height, width) uint8 opacity, if the file has transparency.
        lossy: Whether the compression may have changed the values.
    """

    values: np.ndarray
    palette: np.ndarray | None = None
    alpha: np.ndarray | None = None
    lossy: bool = False


@dataclass(frozen=True)
class StoredPixels:
    """An upright image in its file's own sample type, with what the file declares about the values."""

    values: np.ndarray  # (height, width) or (height, width, 3)
    white: int | None = None  # the largest possible value
    inverted: bool = False  # min-is-white
    palette: np.ndarray | None = None  # (colours, 3) uint8
    alpha: np.ndarray | None = None  # (height, width) uint8

    @classmethod
    def from_channels(cls, values: np.ndarray, white: int | None = None, inverted: bool = False) -> StoredPixels:
        """Split (height, width) or (height, width, channels) values. The last of 2 or 4 channels is opacity."""
        values, alpha = np.atleast_3d(values), None
        if values.shape[2] in (2, 4):
            values, opacity = values[..., :-1], values[..., -1]
            alpha = np.rint(opacity * np.float32(255 / (float(opacity.max()) or 1))).astype(np.uint8)
        if values.shape[2] not in (1, 3):
            raise ValueError(f"it has {values.shape[2]} channels. Save it as one grey or RGB picture")
        return cls(values[..., 0] if values.shape[2] == 1 else values, white, inverted, alpha=alpha)

    def image(self) -> Image.Image:
        """Convert to a Pillow image with 8 bits per channel."""
        if self.palette is None:
            image = Image.fromarray(to_uint8(self.values, self.white, inverted=self.inverted))
        else:
            image = Image.fromarray(self.palette[self.values.astype(np.intp)])
        if self.alpha is not None:
            image.putalpha(Image.fromarray(self.alpha))
        return image

    def mask(self, lossy: bool) -> MaskPixels:
        """Return the values unscaled, except that colours are converted to 8 bits per channel."""
        values = self.values
        if self.inverted and values.dtype.kind == "f":
            values = max(values.max(), 1) - values
        elif self.inverted:
            values = self.white - values if self.white and values.dtype.kind == "u" else ~values
        if values.ndim == 3:
            values = to_uint8(values, self.white or (2**16 - 1 if values.max() > 255 else None))
        return MaskPixels(values, self.palette, self.alpha, lossy)


def apply_orientation(values: np.ndarray, orientation: int) -> np.ndarray:
    """Rotate and flip (height, width, ...) values by their EXIF or TIFF orientation, from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def multi_frame_error(count: int) -> ValueError:
    """Return the error for a stack, an animation or any other file that holds more than one image."""
    return ValueError(f"it holds {count} frames, where one picture is expected. Save each as a file of its own")
