"""Image files, in whatever form a clinic exports them, as upright 8-bit RGB arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from retinalab.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".dcm", ".dicom"})
MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
_REDUCTIONS = (8, 4, 2, 1)  # what a JPEG decoder can skip

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS is checked instead, with a message that names the file


class ImageFile:
    """One file, decoded no finer than is asked for. `width` and `height` are of the upright picture."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._decoded: dict[int, np.ndarray] = {}
        with _reported(path):
            self.format, self.width, self.height = _header(path)
        if self.width * self.height > MAX_PIXELS:
            raise InputError(
                f"{path} has {self.width} x {self.height} pixels, above the limit of "
                f"{MAX_PIXELS // 10**6} megapixels. Save a smaller copy."
            )

    def pixels(self, scale: float = 1.0) -> np.ndarray:
        """The picture, (height, width, 3) uint8, at `scale` times its size or the next power of two above."""
        reduction = next((r for r in _REDUCTIONS if r * scale <= 1), 1)
        if reduction not in self._decoded:
            with _reported(self.path):
                self._decoded[reduction] = self._decode(reduction)
        return self._decoded[reduction]

    def overview(self, short_side: int) -> np.ndarray:
        return self.pixels(short_side / min(self.width, self.height))

    def _decode(self, reduction: int) -> np.ndarray:
        if self.format != "JPEG":
            return np.asarray(self._whole.reduce(reduction))
        with Image.open(self.path, formats=_FORMATS) as image:
            image.draft("RGB", (max(image.width // reduction, 1), max(image.height // reduction, 1)))
            return np.asarray(_upright_rgb(image))

    @cached_property
    def _whole(self) -> Image.Image:
        if self.format == "DICOM":
            return _upright_rgb(Image.fromarray(_dicom_pixels(self.path)))
        with Image.open(self.path, formats=_FORMATS) as image:
            if not _is_deep(image):
                return _upright_rgb(image)
            image.load()  # PIL reports a damaged file; OpenCV would only print
            if len(image.getbands()) == 1:
                return _upright_rgb(Image.fromarray(_eight_bits(np.asarray(ImageOps.exif_transpose(image)))))
        # PIL keeps just the high byte of deep colour, which blackens 12-bit data. OpenCV applies EXIF too.
        deep = cv2.imdecode(np.fromfile(self.path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        if deep is None:
            raise ValueError("its sample format is not supported")
        return Image.fromarray(_eight_bits(deep[..., ::-1]))


def read_mask(path: Path) -> np.ndarray:
    """A mask's values, (height, width): palette indices as they are, colours by their brightest channel."""
    ImageFile(path)  # applies the pixel limit
    with _reported(path), Image.open(path, formats=_FORMATS) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if len(image.getbands()) == 1:
            return np.asarray(image)
        red, green, blue = cv2.split(np.asarray(_upright_rgb(image)))
        return np.maximum(np.maximum(red, green), blue)


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a JPEG, PNG, TIFF, BMP or DICOM image.") from None
    except MemoryError:
        raise
    except Exception as error:  # decoders raise almost any type on a damaged file
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"{path} cannot be read: {reason}.") from error


def _header(path: Path) -> tuple[str, int, int]:
    with path.open("rb") as file:
        is_dicom = file.read(132)[128:] == b"DICM"
    if is_dicom:
        import pydicom

        header = pydicom.dcmread(path, stop_before_pixels=True)
        if int(header.get("NumberOfFrames") or 1) > 1:
            raise ValueError(f"it holds {header.NumberOfFrames} frames, where one picture is expected")
        return "DICOM", header.Columns, header.Rows
    with Image.open(path, formats=_FORMATS) as image:
        kind = "JPEG" if image.format == "MPO" else str(image.format)
        # PIL turns a TIFF's size itself. PNG's own getexif would decode the whole file.
        turned = kind != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) in range(5, 9)
        return (kind, image.height, image.width) if turned else (kind, image.width, image.height)


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_deep(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def _eight_bits(values: np.ndarray, bits: int = 16) -> np.ndarray:
    """The top eight of the bits in use: cameras store 8 or 12 bits in 16 without saying so."""
    top = float(values.max())
    if values.dtype.kind == "f" and top <= 1:
        values, top = values * 255, 255
    if values.dtype.kind != "u":
        values = np.rint(values).clip(0, 2**16 - 1).astype(np.uint16)
    used = next((depth for depth in (8, 12) if top < 2**depth and bits == 16), bits)
    return (values >> max(used - 8, 0)).astype(np.uint8)


def _dicom_pixels(path: Path) -> np.ndarray:
    import pydicom
    from pydicom.pixels import apply_color_lut

    dataset = pydicom.dcmread(path)
    values, bits = dataset.pixel_array, dataset.BitsStored
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)
        bits = 8 * values.itemsize
    pixels = _eight_bits(values, bits)
    return 255 - pixels if dataset.PhotometricInterpretation == "MONOCHROME1" else pixels
