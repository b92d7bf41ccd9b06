"""Files as cameras and scientific software write them give the 8-bit picture, or a refusal with the cause."""

import struct
import subprocess
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from skimage import data

from retinalab.errors import InputError
from retinalab.imaging.reading import ImageFile, dicom_tags, is_image_file, mask_pixels, read_mask

RGB = np.pad(cv2.resize(data.retina(), (150, 150), interpolation=cv2.INTER_AREA), ((0, 0), (10, 30), (0, 0)))
GREY = RGB[..., 0].copy()
PLANES = np.moveaxis(RGB, 2, 0)
DIM, DARK = (np.rint(RGB * factor).astype(np.uint8) for factor in (0.8, 0.2))
LABELS = np.pad(np.array([[1, 2], [0, 1]], np.uint8).repeat(8, 0).repeat(8, 1), ((3, 9), (5, 11)))


def deep(pixels, bits, noisy=False):
    """The picture at a greater depth, with a sensor's noise in the low bits or with those left empty."""
    noise = np.random.default_rng(0).integers(0, 2 ** (bits - 8), pixels.shape) * noisy
    return (pixels.astype(int) * 2 ** (bits - 8) + noise).astype(np.uint16)


def hot(values, value=65535, side=1):
    values = values.copy()
    values[70 : 70 + side, 80 : 80 + side] = value
    return values


def dicom(path, pixels=GREY, kind="MONOCHROME2", bits=8, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file.SOPClassUID, file.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    if pixels is not None:
        file.set_pixel_data(pixels, kind, bits)
    file.update(tags)
    file.save_as(path, enforce_file_format=True)
    return path


def tiff(values, **options):
    return lambda path: tifffile.imwrite(path, values, **options)


def pages(*pictures, flagged=None):
    def write(path):
        with tifffile.TiffWriter(path) as file:
            for number, picture in enumerate(pictures):
                file.write(picture, subfiletype=int(number == flagged), metadata=None)

    return write


def thumbnail_over_picture(path):
    with tifffile.TiffWriter(path) as file:
        file.write(RGB[::4, ::4], subfiletype=1, subifds=1, metadata=None)
        file.write(RGB, metadata=None)


def pillow(pixels, kind, **options):
    return lambda path: Image.fromarray(pixels).save(path, kind, **options)


def raw(content):
    return lambda path: path.write_bytes(content)


def png(values, significant=None):
    content = imagecodecs.png_encode(values)
    chunk = b"sBIT" + bytes([significant or 0] * 3)
    declared = struct.pack(">I", 3) + chunk + struct.pack(">I", zlib.crc32(chunk)) if significant else b""
    return raw(content[:33] + declared + content[33:])


def ppm(values, white):
    return raw(b"P6 %d %d %d\n" % (*values.shape[1::-1], white) + values.astype(">u2").tobytes())


def signed(values, bits, **tags):
    return lambda path: dicom(path, values.astype(np.int16), bits=bits, **tags)


def lookup_tables(*order):
    return [np.outer(np.eye(3)[colour], np.arange(256)).astype(np.uint8) for colour in order]


def largest(value):
    return [(281, "H", 1, value)]


FORMS = {
    **{f"{bits} bits in 16": (tiff(deep(DIM, bits)), DIM) for bits in (8, 10, 12, 14, 16)},
    **{f"{bits} noisy bits in 16": (png(deep(RGB, bits, True)), RGB) for bits in (10, 12, 14, 16)},
    **{f"{bits} dark bits in 16": (png(deep(DARK, bits)), DARK) for bits in (10, 12, 14, 16)},
    "14 bits, rounded": (tiff(np.rint(DIM / 255 * 16383).astype(np.uint16)), DIM),
    "dark, times 257": (tiff(DARK * np.uint16(257)), DARK),
    "nearly black, times 257": (tiff(DARK // 4 * np.uint16(257)), DARK // 4),
    "dark 12 bits at the top of 16": (tiff(deep(DARK, 12, True) * 16), DARK),
    "dark, declared by MaxSampleValue": (tiff(deep(DARK, 12, True), extratags=largest(4095)), DARK),
    "dark 16, declared by MaxSampleValue": (tiff(deep(DARK, 16, True), extratags=largest(65535)), DARK),
    "14, declared by OME": (tiff(deep(DIM, 14, True), ome=True, metadata={"SignificantBits": 14}), DIM),
    "dark, declared by sBIT": (png(deep(DARK, 12, True), 12), DARK),
    "dark, scaled as sBIT requires": (png(deep(DARK, 12, True) * 16, 12), DARK),
    "dark, declared by PPM": (ppm(deep(DARK, 12, True), 4095), DARK),
    "dark, declared by DICOM": (lambda path: dicom(path, deep(DARK, 12, True), "RGB", 12), DARK),
    "14, declared by a window": (lambda path: dicom(path, deep(DIM, 14, True), "RGB", 16, WindowWidth=16384), DIM),
    "dark, declared by JPEG 2000": (raw(imagecodecs.jpeg2k_encode(deep(DARK, 12, True), bitspersample=12)), DARK),
    "12 bits in a PPM of 16": (ppm(deep(RGB, 12, True), 65535), RGB),
    "a hot pixel": (tiff(hot(deep(DIM, 12, True))), hot(DIM, 255)),
    "a warm cluster": (png(hot(deep(DIM, 12, True), 4300, 3)), hot(DIM, 255, 3)),
    "white lettering": (png(hot(deep(DIM, 12, True), side=20)), hot(DIM, 255, 20)),
    "signed 16": (signed(deep(GREY, 16).astype(int) - 32768, 16), GREY),
    "signed 12": (signed(deep(GREY, 12).astype(int) - 2048, 12), GREY),
    "signed 12 in 16": (signed(deep(GREY, 12, True).astype(int) - 2048, 16), GREY),
    "signed, dark": (signed(deep(DARK[..., 0], 16).astype(int) - 32768, 16), DARK[..., 0]),
    "signed, from zero": (signed(deep(GREY, 15), 16), GREY),
    "signed, dark, from zero": (signed(deep(DARK[..., 0], 15), 16), DARK[..., 0]),
    "signed 12 in 16, from zero": (signed(deep(GREY, 12), 16), GREY),
    "signed, padded": (signed(np.where(GREY, deep(GREY, 12).astype(int), -2000), 16), GREY),
    "signed TIFF": (tiff((deep(GREY, 16).astype(int) - 32768).astype(np.int16)), GREY),
    "min-is-white": (tiff(255 - GREY, photometric="miniswhite"), GREY),
    "min-is-white 16": (tiff(~deep(GREY, 16), photometric="miniswhite"), GREY),
    "min-is-white 12 in 16": (tiff(4095 - deep(GREY, 12), photometric="miniswhite"), GREY),
    "min-is-white floats": (tiff(1 - GREY / np.float32(255), photometric="miniswhite"), GREY),
    "planar": (tiff(PLANES, photometric="rgb", planarconfig="separate"), RGB),
    "planar 16": (tiff(deep(PLANES, 16), photometric="rgb", planarconfig="separate", compression="lzw"), RGB),
    "big-endian, tiled": (tiff(deep(RGB, 12), byteorder=">", tile=(32, 32), bigtiff=True), RGB),
    "turned 16": (tiff(np.rot90(deep(RGB, 16)), extratags=[(274, "H", 1, 6)]), RGB),
    "opaque 16": (png(np.dstack([deep(RGB, 16), np.full_like(GREY, 65535, np.uint16)])), RGB),
    "ImageJ channels": (tiff(PLANES, imagej=True, metadata={"axes": "CYX"}), RGB),
    "ImageJ channels, reordered": (
        tiff(PLANES[[1, 2, 0]], imagej=True, metadata={"axes": "CYX", "LUTs": lookup_tables(1, 2, 0)}),
        RGB,
    ),
    "OME channels": (tiff(deep(PLANES, 16), ome=True, photometric="minisblack", metadata={"axes": "CYX"}), RGB),
    "thumbnail first": (pages(RGB[::4, ::4], RGB, flagged=0), RGB),
    "unmarked thumbnail first": (pages(RGB[::2, ::2], RGB), RGB),
    "thumbnail last": (pages(RGB, RGB[::2, ::2], flagged=1), RGB),
    "picture below a thumbnail": (thumbnail_over_picture, RGB),
    "floats to 1.01": (tiff(RGB / np.float32(255) * np.float32(1.01), photometric="rgb"), RGB),
    "floats to 256": (tiff(RGB * 1.005, photometric="rgb"), RGB),
    "floats with NaN": (tiff(np.where(GREY, GREY / 255, np.nan)), GREY),
    "GIF": (pillow(GREY, "GIF"), GREY),
    "PPM": (pillow(RGB, "PPM"), RGB),
    "deep PGM": (pillow(deep(GREY, 16), "PPM"), GREY),
    "WebP": (pillow(RGB, "WEBP", lossless=True), RGB),
    "JPEG 2000": (pillow(RGB, "JPEG2000"), RGB),
}
FRAMES = {"save_all": True, "append_images": [Image.fromarray(255 - RGB)]}
REFUSED = {
    "14 bits or dark 16": (tiff(deep(DARK, 16, True)), "14-bit picture or a dark 16-bit"),
    "10 bits or dark 12": (png(deep(DARK, 12, True)), "10-bit picture or a dark 12-bit"),
    "16 bits, darkened": (png(np.rint(RGB * 51.4).astype(np.uint16)), "dark 16-bit"),
    "12 bits, darkened": (png(np.rint(RGB * 3.2).astype(np.uint16)), "dark 12-bit"),
    "standardised floats": (tiff((GREY - GREY.mean()) / GREY.std()), "floating-point values"),
    "floats to 3": (tiff(GREY / 85), "floating-point values"),
    "32 bits": (tiff(GREY * np.uint32(4096)), "beyond 16 bits"),
    "an unknown black": (signed(deep(GREY, 12).astype(int) - 1400, 16), "which is black"),
    "z-stack": (tiff(PLANES, imagej=True, metadata={"axes": "ZYX"}), "3 frames"),
    "z-stack under one header": (tiff(PLANES, imagej=True, truncate=True, metadata={"axes": "ZYX"}), "3 frames"),
    "volume": (tiff(PLANES, photometric="minisblack", volumetric=True, tile=(16, 16)), "3 frames"),
    "three pages": (pages(*PLANES), "3 frames"),
    "two pages": (pages(RGB, 255 - RGB), "2 frames"),
    "pages of two sizes": (pages(RGB, RGB[:120]), "2 frames"),
    "five channels": (tiff(np.stack([GREY] * 5), imagej=True, metadata={"axes": "CYX"}), "5 channels"),
    "DICOM frames": (lambda path: dicom(path, PLANES.copy()), "3 frames"),
    "DICOM report": (lambda path: dicom(path, None), "without a picture"),
    **{f"two in {kind}": (pillow(RGB, kind, **FRAMES), "2 frames") for kind in ("GIF", "PNG", "WEBP", "MPO")},
}


@pytest.mark.parametrize("form", FORMS)
def test_the_eight_bit_picture_is_recovered(tmp_path, form):
    write, expected = FORMS[form]
    write(tmp_path / "picture")
    file = ImageFile(tmp_path / "picture")
    assert (file.height, file.width, 3) == (*expected.shape[:2], 3) == file.pixels().shape
    assert np.abs(file.pixels().astype(int) - np.atleast_3d(expected)).max() <= 3


@pytest.mark.parametrize("form", REFUSED)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, form):
    write, cause = REFUSED[form]
    write(tmp_path / "picture")
    with pytest.raises(InputError, match=f"picture cannot be read: .*{cause}"):
        ImageFile(tmp_path / "picture").pixels()


@pytest.mark.parametrize("form", ["planar 16", "16 bits in 16", "16 noisy bits in 16", "deep PGM", "WebP", "GIF"])
def test_a_truncated_file_is_refused(tmp_path, form):
    FORMS[form][0](path := tmp_path / "picture")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError):
        ImageFile(path).pixels()


def test_a_jpeg_may_carry_a_preview(tmp_path):
    pillow(RGB, "MPO", save_all=True, append_images=[Image.fromarray(RGB[::2, ::2])])(tmp_path / "a.jpg")
    assert ImageFile(tmp_path / "a.jpg").pixels().shape == RGB.shape


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_files_are_turned_as_ordinary_ones(tmp_path, orientation):
    for name, values in (("plain.tif", RGB), ("deep.tif", deep(RGB, 16))):
        tifffile.imwrite(tmp_path / name, values, extratags=[(274, "H", 1, orientation)], compression="lzw")
    np.testing.assert_array_equal(ImageFile(tmp_path / "deep.tif").pixels(), ImageFile(tmp_path / "plain.tif").pixels())


def test_dicom_is_known_by_its_content(tmp_path):
    for name in ("IM000001", "1.2.840.113.5", "DICOMDIR"):
        dicom(tmp_path / name)
    dicom(tmp_path / "SR000001", None)
    for name in ("README", "notes.txt", "a.GIF"):
        (tmp_path / name).write_text("text")
    (tmp_path / "folder").mkdir()
    assert {path.name for path in tmp_path.iterdir() if is_image_file(path)} == {"IM000001", "1.2.840.113.5", "a.GIF"}


def test_dicom_names_patient_and_eye(tmp_path):
    assert dicom_tags(dicom(tmp_path / "a", PatientID="P7", ImageLaterality="L", Laterality="R")) == ("P7", "left")
    assert dicom_tags(dicom(tmp_path / "b", Laterality="R")) == ("", "right")
    assert dicom_tags(dicom(tmp_path / "c", PatientID="P8", ImageLaterality="B")) == ("P8", "")
    pillow(RGB, "PNG")(tmp_path / "d.dcm")
    assert dicom_tags(tmp_path / "d.dcm") == dicom_tags(tmp_path / "absent") == ("", "")


COLOURED = np.dstack([LABELS * 100, LABELS, LABELS * 0])
MASKS = {
    "labels": (pillow(LABELS, "PNG"), LABELS),
    "deep labels": (png(LABELS * np.uint16(300)), LABELS * np.uint16(300)),
    "bits": (pillow(LABELS > 0, "PNG"), LABELS > 0),
    "boolean TIFF": (tiff(LABELS > 0, photometric="minisblack"), LABELS > 0),
    "min-is-white bits": (tiff(LABELS == 0, photometric="miniswhite"), LABELS > 0),
    "min-is-white 16": (tiff(~LABELS.astype(np.uint16), photometric="miniswhite"), LABELS.astype(np.uint16)),
    "floats": (tiff(LABELS * np.float32(0.375)), LABELS * np.float32(0.375)),
    "64-bit integers": (tiff(LABELS.astype(np.int64)), LABELS.astype(np.int64)),
    "colour": (pillow(COLOURED, "WEBP", lossless=True), COLOURED),
    "deep colour": (png(COLOURED * np.uint16(257)), COLOURED),
    "JPEG 2000": (pillow(LABELS, "JPEG2000"), LABELS),
    "DICOM": (lambda path: dicom(path, LABELS), LABELS),
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_keeps_its_values(tmp_path, form):
    write, expected = MASKS[form]
    write(tmp_path / "mask")
    mask = mask_pixels(tmp_path / "mask")
    np.testing.assert_array_equal(mask.values, expected, strict=True)
    assert (mask.palette, mask.alpha, mask.lossy) == (None, None, False)


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_mask_keeps_its_palette_and_transparency(tmp_path, kind):
    image, colours = Image.fromarray(LABELS), np.array([(255, 255, 255), (0, 0, 0), (200, 0, 0)])
    image.putpalette(colours.ravel().tolist())
    image.save(tmp_path / "mask", kind, transparency=0)
    mask = mask_pixels(tmp_path / "mask")
    np.testing.assert_array_equal(mask.palette[mask.values], colours[LABELS])
    np.testing.assert_array_equal(mask.alpha, 255 * (LABELS > 0))
    np.testing.assert_array_equal(read_mask(tmp_path / "mask"), LABELS)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {}), ("WEBP", {}), ("TIFF", {"compression": "jpeg"}), ("JPEG2000", {"irreversible": True})],
)
def test_lossy_compression_is_told_by_content(tmp_path, kind, options):
    pillow(COLOURED, kind, **options)(tmp_path / "mask.png")
    assert mask_pixels(tmp_path / "mask.png").lossy


def test_importing_leaves_the_pixel_limit_of_pillow():
    script = "from PIL import Image as I; n = I.MAX_IMAGE_PIXELS; import retinalab.imaging.reading; "
    subprocess.run([sys.executable, "-c", script + "assert I.MAX_IMAGE_PIXELS == n"], check=True)
