"""The outlines of the disc and cup in G1020's LabelMe files."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from retinalab.errors import InputError
from retinalab.imaging.reading import ImageFile


def read_outlines(path: Path) -> dict[str, list[np.ndarray]]:
    """Return a LabelMe file's polygons by their label, each as (points, 2) of x and y."""
    outlines: dict[str, list[np.ndarray]] = {}
    try:
        for shape in json.loads(path.read_bytes())["shapes"]:
            outlines.setdefault(shape["label"], []).append(np.array(shape["points"], float).reshape(-1, 2))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a LabelMe file ({error}). Replace it, or remove it.") from error
    return outlines


@dataclass(frozen=True)
class Outlined:
    """Marks the polygons with one label. The photograph beside the LabelMe file gives the mask its size."""

    label: str

    def marks(self, path: Path) -> np.ndarray:
        """Return the marked pixels of a LabelMe file, (height, width) bool."""
        lower = path.with_suffix(".jpg")
        image = ImageFile(lower if lower.exists() else path.with_suffix(".JPG"))
        mask = np.zeros((image.height, image.width), np.uint8)
        for outline in read_outlines(path).get(self.label, []):
            cv2.fillPoly(mask, [np.rint(outline).astype(np.int32)], (1,))
        return mask.view(bool)
