"""Reading of image files as upright 8-bit RGB arrays, and of mask files as their stored values."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from retinalab.errors import InputError
from retinalab.imaging.dicom import DicomDecoder, dicom_tags, is_dicom, is_dicom_image
from retinalab.imaging.pillow_formats import PillowDecoder, UnusualTiff, mask_from_image
from retinalab.imaging.stored import MaskPixels, StoredPixels

__all__ = [
    "FORMAT_NAMES",
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "ImageFile",
    "MaskPixels",
    "dicom_tags",
    "is_image_file",
    "mask_pixels",
    "read_mask",
]

FORMAT_NAMES = "JPEG, PNG, TIFF, BMP, GIF, PPM, WebP, JPEG 2000 or DICOM"
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".dcm", ".dicom"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"}
)
MAX_PIXELS = 150_000_000
_REDUCTIONS = (8, 4, 2, 1)  # what a JPEG decoder can skip
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class _Decoder(Protocol):
    """Decodes a file whose header has been read."""

    format: str
    size: tuple[int, int]  # the upright image's width and height

    def lossy(self) -> bool: ...

    def decode(self) -> Image.Image | StoredPixels: ...


class ImageFile:
    """An image file, decoded lazily at the resolution needed. The format is detected from its content.

    Args:
        path: The file. Only its header is read at first.

    Attributes:
        format: JPEG, PNG, TIFF, BMP, GIF, PPM, WEBP, JP2 or DICOM.
        width, height: The size of the upright image, in pixels.

    Raises:
        InputError: If the file is damaged or too large, holds several images, or has an unclear bit depth.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._decoded: dict[int, np.ndarray] = {}
        self._decoder = _open(path)
        self.format = self._decoder.format
        self.width, self.height = self._decoder.size

    def pixels(self, scale: float = 1.0) -> np.ndarray:
        """Return the image, (height, width, 3) uint8, at `scale` times its size or the next power of two above."""
        reduction = next((r for r in _REDUCTIONS if r * scale <= 1), 1)
        if reduction not in self._decoded:
            with _as_input_error(self.path):
                self._decoded[reduction] = self._decode(reduction)
        return self._decoded[reduction]

    def overview(self, short_side: int) -> np.ndarray:
        """Return the smallest reduction of the image whose shorter side is at least `short_side`."""
        return self.pixels(short_side / min(self.width, self.height))

    def _decode(self, reduction: int) -> np.ndarray:
        if self.format != "JPEG":
            return np.asarray(self._full_image.reduce(reduction))
        with Image.open(self.path, formats=["JPEG"]) as image:
            image.draft("RGB", (max(image.width // reduction, 1), max(image.height // reduction, 1)))
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(_rgb(image))

    @cached_property
    def _full_image(self) -> Image.Image:
        decoded = self._decoder.decode()
        return _rgb(decoded.image() if isinstance(decoded, StoredPixels) else decoded)


def is_image_file(path: Path) -> bool:
    """Return whether a file has an image suffix, or is a DICOM image under any name, such as `IM000001`."""
    return path.suffix.lower() in IMAGE_SUFFIXES or is_dicom_image(path)


def mask_pixels(path: Path) -> MaskPixels:
    """Read a mask's values as they are stored, with its palette and transparency.

    Args:
        path: A file in any format that `ImageFile` reads.

    Raises:
        InputError: If the file is damaged or too large, or holds several images.
    """
    decoder = _open(path)
    with _as_input_error(path):
        decoded, lossy = decoder.decode(), decoder.lossy()
        return decoded.mask(lossy) if isinstance(decoded, StoredPixels) else mask_from_image(decoded, lossy)


def read_mask(path: Path) -> np.ndarray:
    """Read a mask as (height, width) values: palette indices as stored, colours as their maximum over black."""
    mask = mask_pixels(path)
    values = mask.values
    if values.ndim == 3:
        values = np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])
    if mask.alpha is None or mask.palette is not None:
        return values
    return np.rint(values * (mask.alpha / np.float32(255))).astype(values.dtype)


def _open(path: Path) -> _Decoder:
    with _as_input_error(path):
        decoder = _decoder(path)
    width, height = decoder.size
    if width * height > MAX_PIXELS:
        raise _too_large(path, MAX_PIXELS)
    return decoder


def _decoder(path: Path) -> _Decoder:
    if is_dicom(path):
        return DicomDecoder(path)
    try:
        return PillowDecoder(path)
    except UnusualTiff, OSError, ValueError:
        with path.open("rb") as file:
            if file.read(4) not in _TIFF_SIGNATURES:
                raise
    from retinalab.imaging.tiff import TiffDecoder  # slow to import, and ordinary files do without it

    return TiffDecoder(path)


@contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a {FORMAT_NAMES} image.") from None
    except Image.DecompressionBombError:  # Pillow refuses twice its own limit, which a host program may have lowered
        raise _too_large(path, min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))) from None
    except MemoryError:
        raise
    except Exception as error:  # decoders raise almost any type on a damaged file
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"{path} cannot be read: {reason}.") from error


def _too_large(path: Path, limit: int) -> InputError:
    return InputError(f"{path} is above the limit of {limit / 10**6:g} megapixels. Save a smaller copy.")


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
