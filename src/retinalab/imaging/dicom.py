"""Reading of a DICOM file's pixels, and of the patient and eye in its header."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from retinalab.imaging.stored import StoredPixels, multi_frame_error

if TYPE_CHECKING:
    from pydicom import Dataset

_EYES = {"L": "left", "R": "right"}


class DicomDecoder:
    """Reads a DICOM file of one frame."""

    format = "DICOM"

    def __init__(self, path: Path) -> None:
        self.path, header = path, _header(path)
        if "Rows" not in header:
            raise ValueError("it is a DICOM file without a picture")
        if (frames := int(header.get("NumberOfFrames") or 1)) > 1:
            raise multi_frame_error(frames)
        self.size = int(header.Columns), int(header.Rows)

    def lossy(self) -> bool:
        from pydicom import uid

        header = _header(self.path)
        syntaxes = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)
        return header.get("LossyImageCompression") == "01" or header.file_meta.TransferSyntaxUID in syntaxes

    def decode(self) -> StoredPixels:
        import pydicom
        from pydicom.pixels import apply_color_lut

        dataset = pydicom.dcmread(self.path)
        values, white = dataset.pixel_array, _declared_white(dataset)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, dataset)
            white = None if values.itemsize > 1 else 255
        return StoredPixels.from_channels(values, white, dataset.PhotometricInterpretation == "MONOCHROME1")


def is_dicom(path: Path) -> bool:
    """Return whether the file has the DICOM prefix."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_dicom_image(path: Path) -> bool:
    """Return whether this is a DICOM image, and not another file, a DICOMDIR or a report."""
    try:
        if path.name.upper() == "DICOMDIR" or not path.is_file() or not is_dicom(path):
            return False
    except OSError:
        return False
    with suppress(Exception):  # a damaged file counts as an image, so that reading it reports the damage
        return "Rows" in _header(path)
    return True


def dicom_tags(path: Path) -> tuple[str, str]:
    """Read the patient and the eye from a DICOM header.

    Args:
        path: Any file.

    Returns:
        The Patient ID, and "left" or "right" from Image Laterality or else Laterality. Each is "" if it is not given,
        and both are "" if the file is not DICOM or cannot be read.
    """
    with suppress(Exception):  # a missing or damaged file is reported when its pixels are read
        if is_dicom(path):
            header = _header(path)
            side = str(header.get("ImageLaterality") or header.get("Laterality") or "")
            return str(header.get("PatientID") or "").strip(), _EYES.get(side.strip().upper(), "")
    return "", ""


def _header(path: Path) -> Dataset:
    import pydicom  # slow to import, and most datasets have no DICOM

    return pydicom.dcmread(path, stop_before_pixels=True)


def _declared_white(dataset: Dataset) -> int | None:
    """Return the largest possible value, if declared. Many writers set Bits Stored to 16 whatever the depth."""
    bits = int(dataset.get("BitsStored") or 16)
    if bits < 16:
        return 2**bits - 1
    # A display window that spans the whole range of a depth does declare it.
    width = dataset.get("WindowWidth")
    spans = [2**depth for depth in (8, 10, 12, 14, 16) if width in (2**depth - 1, 2**depth)]
    if spans and not dataset.get("PixelRepresentation") and dataset.get("RescaleSlope") in (None, 1):
        return spans[0] - 1
    return None
