import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from skimage import data

from retinalab.errors import InputError
from retinalab.imaging.capture import Source
from retinalab.imaging.reading import ImageFile
from retinalab.imaging.recipe import Recipe

RGB = np.pad(cv2.resize(data.retina(), (520, 520), interpolation=cv2.INTER_AREA), ((0, 0), (30, 70), (0, 0)))
GREY = RGB[..., 1].copy()


def dicom(path, pixels, kind, bits):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    file.set_pixel_data(pixels, kind, bits)
    file.save_as(path, enforce_file_format=True)


def turned(path, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(path, exif=exif, **options)


def palette(path):
    image = Image.fromarray(255 - GREY)
    image.putpalette([255 - level for level in range(256) for _ in range(3)])
    image.save(path)


COLOUR_FORMS = {
    "a.tif": lambda path: Image.fromarray(RGB).save(path, compression="tiff_lzw"),
    "a.BMP": lambda path: Image.fromarray(RGB).save(path),
    "rgba.png": lambda path: Image.fromarray(RGB).convert("RGBA").save(path),
    "deep.png": lambda path: cv2.imwrite(path, RGB[..., ::-1] * np.uint16(257)),
    "deep.tif": lambda path: cv2.imwrite(path, RGB[..., ::-1] * np.uint16(257)),
    "twelve.tif": lambda path: cv2.imwrite(path, RGB[..., ::-1] * np.uint16(16)),
    "turned.png": turned,
    "turned.tif": turned,
    "a.dcm": lambda path: dicom(path, RGB, "RGB", 8),
    "png_named.jpg": lambda path: Image.fromarray(RGB).save(path, "PNG"),
}
GREY_FORMS = {
    "a.png": lambda path: Image.fromarray(GREY).save(path),
    "palette.png": palette,
    "deep.png": lambda path: Image.fromarray(GREY * np.uint16(257)).save(path),
    "deep.tif": lambda path: Image.fromarray(GREY * np.uint16(257)).save(path),
    "float.tif": lambda path: Image.fromarray(GREY / np.float32(255)).save(path),
    "twelve.dcm": lambda path: dicom(path, GREY * np.uint16(16), "MONOCHROME2", 12),
    "inverted.dcm": lambda path: dicom(path, 255 - GREY, "MONOCHROME1", 8),
}


@pytest.mark.parametrize(("name", "grey"), [(n, False) for n in COLOUR_FORMS] + [(n, True) for n in GREY_FORMS])
def test_every_lossless_form_gives_the_same_array(tmp_path, name, grey):
    expected = np.dstack([GREY] * 3) if grey else RGB
    Image.fromarray(expected).save(tmp_path / "plain.png")
    (GREY_FORMS if grey else COLOUR_FORMS)[name](tmp_path / name)
    file = ImageFile(tmp_path / name)
    assert (file.height, file.width) == RGB.shape[:2]
    np.testing.assert_array_equal(file.pixels(), expected)
    np.testing.assert_array_equal(*(Recipe().prepare(Source(tmp_path / each)) for each in (name, "plain.png")))


@pytest.mark.parametrize("write", [lambda path, **options: Image.fromarray(RGB).save(path, **options), turned])
def test_a_jpeg_is_within_a_few_grey_levels(tmp_path, write):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    write(tmp_path / "a.jpg", quality=92)
    png, jpeg = (Recipe().prepare(Source(tmp_path / name)).astype(int) for name in ("a.png", "a.jpg"))
    assert np.abs(png - jpeg).mean() < 2


def test_a_jpeg_is_decoded_no_finer_than_needed(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    assert ImageFile(tmp_path / "a.jpg").pixels(0.2).shape == (130, 155, 3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp", "a.dcm"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_refused_by_name(tmp_path, name, kept):
    path = tmp_path / name
    dicom(path, RGB, "RGB", 8) if name == "a.dcm" else Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        ImageFile(path).pixels(0.1)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match="150 megapixels"):
        ImageFile(path)
