"""Decoding of the formats that Pillow opens. Other libraries decode files above 8 bits, which it would truncate."""

import re
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from retinalab.imaging.stored import MaskPixels, StoredPixels, apply_orientation, multi_frame_error

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "PPM", "WEBP", "JPEG2000")
_NAMES = {"MPO": "JPEG", "JPEG2000": "JP2"}
_TIFF_JPEG = ("jpeg", "tiff_jpeg")
_TIFF_LOSSLESS = (
    "raw",
    "packbits",
    "tiff_lzw",
    "tiff_deflate",
    "tiff_adobe_deflate",
    "zstd",
    "lzma",
    "group3",
    "group4",
)
_CODESTREAM = b"\xff\x4f\xff\x51"  # JPEG 2000's start marker, and that of its SIZ segment


class UnusualTiff(Exception):
    """Raised for a TIFF that Pillow opens but might decode wrongly."""


class PillowDecoder:
    """Reads a JPEG, PNG, BMP, GIF, PPM, WebP or JPEG 2000 file, or a TIFF of one 8-bit page."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.open() as image:
            self.format = _NAMES.get(str(image.format), str(image.format))
            if self.format == "TIFF" and not _is_plain_tiff(image):
                raise UnusualTiff
            # PNG's own getexif would decode the whole file. Pillow itself orients a TIFF's size.
            exif = {} if self.format == "TIFF" else Image.Image.getexif(image)
            self._orientation = exif.get(ExifTags.Base.Orientation, 1)
            self.size = image.size[::-1] if self._orientation in range(5, 9) else image.size
            self._compression = image.info.get("compression")
            if (count := _count_frames(image)) > 1:
                raise multi_frame_error(count)

    def open(self) -> Image.Image:
        return Image.open(self.path, formats=_FORMATS)

    def lossy(self) -> bool:
        if self.format == "WEBP":
            return b"VP8 " in _webp_chunks(self.path.read_bytes())
        if self.format == "JP2":  # the COD segment names the wavelet, and 0 is the irreversible one
            content = self.path.read_bytes()
            return content[content.index(b"\xff\x52\x00", content.index(_CODESTREAM)) + 13] == 0
        return self.format == "JPEG" or self._compression in _TIFF_JPEG

    def decode(self) -> Image.Image | StoredPixels:
        with self.open() as image:
            if (deep := self._decode_high_depth(image)) is not None:
                return StoredPixels.from_channels(apply_orientation(deep[0], self._orientation), deep[1])
            ImageOps.exif_transpose(image, in_place=True)  # which also loads it
            return image

    def _decode_high_depth(self, image: Image.Image) -> tuple[np.ndarray, int | None] | None:
        """Return the values and the declared white level of a file above 8 bits, or None for other files."""
        if self.format not in ("PNG", "PPM", "JP2"):
            return None
        layout = image.tile[0].args  # type: ignore[attr-defined]
        if self.format == "PNG" and ";16" in str(layout):
            import imagecodecs

            content = self.path.read_bytes()
            significant = re.search(rb"\0\0\0[\x01-\x04]sBIT(.)", content[: content.find(b"IDAT")], re.DOTALL)
            return imagecodecs.png_decode(content), 2 ** significant[1][0] - 1 if significant else None
        if self.format == "PPM" and image.mode == "F":
            return np.asarray(image), None
        if self.format == "PPM":
            white = layout[-1] if isinstance(layout, tuple) else 2**16 - 1 if ";16" in layout else 255
            if not isinstance(white, int) or white <= 255:
                return None
            values = cv2.imdecode(np.fromfile(self.path, np.uint8), cv2.IMREAD_UNCHANGED)
            if values is None:
                raise ValueError("it is truncated")
            return np.atleast_3d(values)[..., ::-1], white
        if self.format == "JP2":
            content = self.path.read_bytes()
            bits = (content[content.index(_CODESTREAM) + 42] & 0x7F) + 1
            if bits > 8:
                import imagecodecs

                return imagecodecs.jpeg2k_decode(content), 2**bits - 1 if bits < 16 else None
        return None


def mask_from_image(image: Image.Image, lossy: bool) -> MaskPixels:
    """Return the values, palette and opacity of a Pillow image that has up to 8 bits per channel."""
    alpha = np.asarray(image.convert("RGBA").getchannel("A")) if image.has_transparency_data else None
    if image.mode in ("P", "PA"):
        indices = np.asarray(image.getchannel(0))
        palette = np.array(image.getpalette("RGB"), np.uint8).reshape(-1, 3)
        absent = max(int(indices.max()) + 1 - len(palette), 0)  # viewers show indices past the palette as black
        return MaskPixels(indices, np.pad(palette, ((0, absent), (0, 0))), alpha, lossy)
    if image.mode == "1":
        return MaskPixels(np.asarray(image.convert("L")) > 0, None, alpha, lossy)
    mode = "L" if image.mode in ("L", "LA") else "RGB"
    return MaskPixels(np.asarray(image if image.mode == mode else image.convert(mode)), None, alpha, lossy)


def _count_frames(image: Image.Image) -> int:
    if image.format != "MPO":
        return getattr(image, "n_frames", 1)
    # Cameras append previews and gain maps to a JPEG. A frame like the first is another image, as of a stereo pair.
    frames = []
    for index in range(image.n_frames):  # type: ignore[attr-defined]
        try:
            image.seek(index)
        except OSError, ValueError, SyntaxError:  # editors drop the previews but keep their index
            break
        frames.append((image.size, image.mode))
    return frames.count(frames[0])


def _is_plain_tiff(image: Image.Image) -> bool:
    tags, names = image.tag_v2, ExifTags.Base  # type: ignore[attr-defined]
    return (
        not image.is_animated  # type: ignore[attr-defined]
        and image.info.get("compression") in (*_TIFF_LOSSLESS, *_TIFF_JPEG)
        and max(tags.get(names.BitsPerSample, (1,))) <= 8
        and set(tags.get(names.SampleFormat, (1,))) == {1}
        and tags.get(names.SamplesPerPixel, 1) == len(image.getbands())
        and (tags.get(names.PlanarConfiguration, 1) == 1 or image.mode == "RGB")
        and not {names.SubIFDs, 32997} & tags.keys()  # 32997 is the depth of a volume
        and not re.search(r'images=|"truncated"', str(tags.get(names.ImageDescription)))  # a stack under one header
    )


def _webp_chunks(content: bytes) -> list[bytes]:
    names, start = [], 12
    while start + 8 <= len(content):
        names.append(content[start : start + 4])
        length = int.from_bytes(content[start + 4 : start + 8], "little")
        start += 8 + length + length % 2
    return names
