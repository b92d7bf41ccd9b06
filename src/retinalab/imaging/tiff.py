"""TIFF files that Pillow would misread: deep, planar, in several channels or pages, or with a thumbnail first."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from retinalab.imaging.stored import StoredPixels, apply_orientation, multi_frame_error

_THUMBNAIL_SIDE = 256
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG)
_LOSSY = (*_JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.JPEG_2000_LOSSY, COMPRESSION.WEBP)


class TiffDecoder:
    """Reads the single image of a TIFF file, and skips its thumbnails and reduced copies."""

    format = "TIFF"

    def __init__(self, path: Path) -> None:
        self.path = path
        with tifffile.TiffFile(path) as file:
            page = _main_series(file).keyframe
            self._orientation = int(page.tags.valueof("Orientation", 1))
            self._compression = page.compression
            size = page.imagewidth, page.imagelength
        self.size = size[::-1] if self._orientation in range(5, 9) else size

    def lossy(self) -> bool:
        return self._compression in _LOSSY

    def decode(self) -> StoredPixels:
        with tifffile.TiffFile(self.path) as file:
            series = _main_series(file)
            page = series.keyframe
            if any(
                sum(part) > file.filehandle.size for part in zip(page.dataoffsets, page.databytecounts, strict=True)
            ):
                raise ValueError("it is truncated")
            values = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
            values = apply_orientation(values.reshape(*values.shape[:2], -1), self._orientation)
            if page.photometric == PHOTOMETRIC.PALETTE and values.shape[2] == 1:
                colours = page.colormap.T
                palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
                return StoredPixels(values[..., 0], palette=palette)
            values = _grey_or_rgb(values, page, file.imagej_metadata or {})
            stored = StoredPixels.from_channels(
                values, _declared_white(page), page.photometric == PHOTOMETRIC.MINISWHITE
            )
            # Associated alpha is already multiplied in, which is the image over black.
            return replace(stored, alpha=None) if EXTRASAMPLE.ASSOCALPHA in page.extrasamples else stored


def _main_series(file: tifffile.TiffFile) -> Any:
    """Return the series that holds the image. Raises a ValueError if there are several images."""
    series = [each for each in file.series if not each.keyframe.is_mask]
    if not series:
        raise ValueError("it is truncated, or holds no picture")
    main = max(series, key=lambda each: each.keyframe.imagewidth * each.keyframe.imagelength)
    images = [each for each in series if not _is_preview(each.keyframe, main.keyframe)]
    count = sum(math.prod(n for axis, n in zip(p.axes, p.shape, strict=True) if axis not in "YXSC") for p in images)
    if count > 1:
        raise multi_frame_error(count)
    # ImageJ and OME metadata describe only their own pages, and more may have been appended.
    full = sum(page.shape == main.keyframe.shape and not page.aspage().is_mask for page in file.pages)
    if full > len(main):
        raise multi_frame_error(full)
    return main


def _is_preview(page: Any, main: Any) -> bool:
    across, down = page.imagewidth / main.imagewidth, page.imagelength / main.imagelength
    if page.is_reduced:
        return across * down < 1
    small = max(page.imagewidth, page.imagelength) <= _THUMBNAIL_SIDE
    return max(across, down) <= 0.51 and (small or math.isclose(across, down, rel_tol=0.05))


def _grey_or_rgb(values: np.ndarray, page: Any, imagej: dict[str, Any]) -> np.ndarray:
    """Return the channels as grey or RGB, with opacity after them if there is any."""
    channels = values.shape[2]
    has_alpha = page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    decoded_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
    if (page.photometric == PHOTOMETRIC.RGB or decoded_to_rgb) and channels == page.samplesperpixel:
        return values[..., : 3 + has_alpha]
    if page.photometric == PHOTOMETRIC.SEPARATED and channels == 4 and values.dtype.kind == "u":
        light = 1 - values / np.float32(np.iinfo(values.dtype).max)
        return light[..., :3] * light[..., 3:]
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB):
        raise ValueError(f"its colour space is {PHOTOMETRIC(page.photometric).name}. Save it as grey or RGB")
    if channels - has_alpha not in (1, 3):
        raise ValueError(f"it has {channels} channels. Save it as one grey or RGB picture")
    if channels != 3 or len(tables := imagej.get("LUTs", ())) != 3:
        return values
    # ImageJ names each channel's colour by a lookup table.
    colours = np.array([table[:, -1] > 0 for table in tables])
    if colours.all():
        return values
    if not ((colours.sum(0) == 1).all() and (colours.sum(1) == 1).all()):
        raise ValueError("its three channels are not red, green and blue. Save it as one grey or RGB picture")
    return values[..., colours.argmax(0)]


def _declared_white(page: Any) -> int | None:
    """Return the largest possible value, where the file declares one."""
    if page.dtype.kind != "u":
        return None
    bits = int(np.max(page.bitspersample))
    if bits < 16:
        return 2**bits - 1
    if (ome := re.search(r'SignificantBits="(\d+)"', page.description)) and int(ome[1]) < 16:
        return 2 ** int(ome[1]) - 1
    # Some writers put the image's own maximum in this tag, which says nothing about the depth.
    top = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    return top if 255 <= top < 2**16 and (top + 1).bit_count() == 1 else None
